"""Both explorer views, in JupyterLab in a real browser."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
from playwright.sync_api import expect

from procplan.inputs.pictures.videos import extract_features
from procplan.learning.miniatures import miniature_encoder

CELL = """
from procplan import TaskGraph, evaluate, load_corpus
from procplan.front_ends.explorer import ErrorBrowser, Explorer

corpus = load_corpus("steps.csv", features="seen")
graph = TaskGraph().fit(corpus.train)
starter = load_corpus()
display(Explorer(graph), ErrorBrowser(evaluate(TaskGraph().fit(starter.train), starter.test, 4)))
"""


@pytest.fixture
def lab(tea, videos, tmp_path):
    extract_features(videos, tmp_path / "seen", miniature_encoder(tmp_path / "encoder"))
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


def test_planning_uploading_and_browsing(page, lab, tmp_path):
    expect.set_options(timeout=90_000)
    page.set_default_timeout(90_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-CodeCell .cm-content").click()
    page.keyboard.press("Control+Enter")

    best = page.locator(".widget-html-content tbody tr").first
    expect(best).to_contain_text("boil → pour → steep → stir")
    page.get_by_label("Step", exact=True).select_option(label="steep")
    page.get_by_role("button", name="Mark done").click()
    expect(best).to_contain_text("boil → steep →")

    for end, picture in {"Start": "boil.JPG", "Goal": "drink.JPG"}.items():
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name=f"{end} file").click()
        chooser.value.set_files(tmp_path / picture)
        expect(page.get_by_text(f"The {end.lower()} is the uploaded file.")).to_be_visible()
    expect(best).to_contain_text("boil → steep → pour → drink")
    expect(page.locator("img.widget-image:visible")).to_have_count(2)

    page.get_by_label("Task", exact=True).nth(1).select_option(index=1)
    expect(page.locator(".widget-html-content mark").first).to_be_visible()
    page.screenshot(path=tmp_path / "explorer.png")
