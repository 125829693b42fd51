"""The widgets, in JupyterLab in a real browser."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import numpy as np
import pytest
from conftest import COLOURS
from PIL import Image
from playwright.sync_api import expect

from procplan.learning.miniatures import miniature_encoder

WIDGET = ".jp-OutputArea-output > .widget-vbox"
CELL = """
from procplan import TaskGraph, evaluate, load_corpus
from procplan.front_ends.explorer import ErrorBrowser, Explorer
from procplan.front_ends.scrubber import Scrubber

graph = TaskGraph().fit(load_corpus("steps.csv", videos="videos", encoder="./encoder").train)
starter = load_corpus()
errors = ErrorBrowser(evaluate(TaskGraph().fit(starter.train), starter.test, 4))
display(Explorer(graph), errors, Scrubber(graph, "videos/v9.mp4", task="tea"))
"""


@pytest.fixture
def lab(tea, videos, tmp_path):
    miniature_encoder(tmp_path / "encoder")
    tea.table.write_text(re.sub(r"^(v[0-2]),tea", r"\1,tisane", tea.table.read_text(), flags=re.M))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel), tmp_path / "n.ipynb"
    )
    homes = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("RUNTIME", "CONFIG")}
    flags = "--no-browser --allow-root --ip 127.0.0.1 --port 0 --LabApp.news_url= --LabApp.extension_manager=readonly"
    offline = "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
    command = [sys.executable, "-m", "jupyterlab", *flags.split(), offline]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | homes, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                if list(tmp_path.glob("RUNTIME/jpserver-*-open.html")):
                    break
                time.sleep(0.1)
            info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_bytes())
            yield f"http://127.0.0.1:{info['port']}/lab/tree/n.ipynb?token={info['token']}"
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)  # it is stopping its kernel
            server.kill()


def upload(page, end, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=f"{end} file", exact=True).click()
    chooser.value.set_files(path)
    expect(page.get_by_text(path.name, exact=True)).to_be_visible()


def plans_on(page):
    return page.locator(WIDGET).first.locator("tbody tr")


def marks_are_taken_back_singly(page):
    best = plans_on(page).first
    expect(best).to_contain_text("boil → pour → steep → stir")
    for step, button in [("steep", "Mark done"), ("drink", "Forbid")]:
        page.get_by_label("Step", exact=True).select_option(label=step)
        page.get_by_role("button", name=button, exact=True).click()
    expect(best).to_contain_text("boil → steep →")
    page.get_by_role("button", name="Done: steep").click()
    expect(best).to_contain_text("boil → pour → steep → stir")
    page.get_by_role("button", name="Forbidden: drink").click()


def uploads_are_never_lost(page, folder):
    grain = np.random.default_rng(0).integers(-3, 4, (3000, 4000, 3))
    Image.fromarray((COLOURS["boil"] + grain + 4).astype(np.uint8)).save(
        large := folder / "large.png", compress_level=1
    )
    assert large.stat().st_size > 12e6
    upload(page, "Start", large)
    upload(page, "Goal", folder / "drink.JPG")
    best = plans_on(page).first
    expect(best).to_contain_text("boil → steep → pour → drink")
    pictures = page.locator(WIDGET).first.locator("img.widget-image:visible")
    expect(pictures).to_have_count(4)  # two thumbnails, the heat map and the graph

    page.get_by_label("Task", exact=True).first.select_option(label="tisane")
    expect(best).to_contain_text("tisane")
    expect(best).to_contain_text("→ drink")
    page.get_by_role("button", name="Remove goal file").click()
    expect(pictures).to_have_count(3)
    upload(page, "Goal", folder / "drink.JPG")  # the same file again
    expect(pictures).to_have_count(4)


def a_wrong_file_gets_no_plan(page, folder):
    Image.new("RGB", (90, 120), (250, 10, 250)).save(folder / "strange.jpg")
    (folder / "notes.jpg").write_text("no picture")
    for name, words in [("strange.jpg", "I don't recognise this goal"), ("notes.jpg", "notes.jpg: Can't read")]:
        upload(page, "Goal", folder / name)
        expect(page.get_by_text(words)).to_be_visible()
        expect(plans_on(page)).to_have_count(0)


def errors_are_paged(page):
    browser = page.locator(WIDGET).nth(1)
    expect(browser.get_by_text(re.compile(r"^of \d\d+$"))).to_be_visible()
    number = browser.get_by_label("Page")
    number.fill("2")
    number.press("Enter")
    browser.get_by_label("Task").select_option(index=1)
    expect(number).to_have_value("1")
    expect(browser.locator("mark").first).to_be_visible()


def the_scrubber_moves(page):
    scrubber = page.locator(WIDGET).nth(2)
    words = scrubber.locator(".widget-html-content")
    expect(words).to_contain_text(re.compile("^boil"))
    scrubber.locator(".widget-readout").fill("18")
    scrubber.locator(".widget-readout").press("Enter")
    expect(words).to_contain_text(re.compile("^drink.*the end"))


def test_the_widgets(page, lab, tmp_path):
    """One test, since JupyterLab takes long to start."""
    expect.set_options(timeout=60_000)
    page.set_default_timeout(90_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-CodeCell .cm-content").click()
    page.keyboard.press("Control+Enter")

    page.get_by_label("Task", exact=True).first.select_option(label="tea")
    marks_are_taken_back_singly(page)
    uploads_are_never_lost(page, tmp_path)
    page.screenshot(path=tmp_path / "explorer.png")
    a_wrong_file_gets_no_plan(page, tmp_path)
    errors_are_paged(page)
    the_scrubber_moves(page)
