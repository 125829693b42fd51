"""The rendered site; `make site-test` builds it first."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from procplan import TaskGraph, load_corpus
from procplan.scoring.result_files import read_rows
from tools.notebooks import NOTEBOOKS, ROOT

SITE = ROOT / "_docs"
pytestmark = pytest.mark.skipif(not SITE.is_dir(), reason="run `make docs` first")


@pytest.fixture(scope="module")
def pages():
    return {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in SITE.rglob("*.html")}


def target_of(url, page):
    path = unquote(url.path)
    if not path:
        return page
    return (SITE / path[1:] if path.startswith("/") else page.parent / path).resolve()


def test_every_notebook_is_in_the_sidebar(pages):
    home = SITE / "index.html"
    listed = {target_of(urlsplit(link["href"]), home) for link in pages[home].select("#quarto-sidebar a[href]")}
    assert len(pages) == len(NOTEBOOKS) and set(pages) <= listed


def test_links_lead_somewhere(pages):
    anchors = {path: {element["id"] for element in page.select("[id]")} for path, page in pages.items()}
    broken = []
    for path, page in pages.items():
        for element in page.select("a[href], img[src], script[src], link[href]"):
            url = urlsplit(element.get("href") or element["src"])
            if url.scheme:
                continue
            target = target_of(url, path)
            if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors[target]):
                broken.append((path.name, url.geturl()))
    assert not broken


def test_no_page_loads_anything_from_elsewhere(pages):
    loaded = "script[src], img[src], link[rel=stylesheet]"
    urls = {element.get("src") or element["href"] for page in pages.values() for element in page.select(loaded)}
    assert urls and not [url for url in urls if urlsplit(url).netloc]


def test_no_litter(pages):
    for name, page in pages.items():
        text = " ".join(output.get_text() for output in page.select(".cell-output"))
        assert not re.search(r"it/s|%\||Warning:|HBox\(|<Figure|Traceback|/tmp/|site-packages", text), name


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\((?!http|#)([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert all((ROOT / link).exists() for link in links), links


def test_try_it_shows_the_planners_answer(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((SITE / "tutorials/try_it.html").as_uri())
    page.select_option("#try-task", "brew tea")
    page.select_option("#try-start", label="boil water")
    page.select_option("#try-goal", label="steep tea")
    [plan] = TaskGraph().fit(load_corpus().train).plan("boil water", "steep tea", task="brew tea", horizon=5)
    assert page.inner_text("#try-plans button") == f"{plan.probability:.1%}: {' → '.join(plan.steps)}"
    assert "steep tea (5)" in page.text_content("#try-graph")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_recorded_run_plays(page):
    changes = [row for row in read_rows(ROOT / "results/following.jsonl") if row["experiment"] == "recorded"]
    later = next(row for row in changes if row["time"] > 100 and row["step"])
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((SITE / "tutorials/watch_a_run.html").as_uri())
    page.fill("#watch-time", str(later["time"]))
    assert page.inner_text("#watch-step") == later["step"]
    page.click("#watch-play")
    page.wait_for_function(f"document.getElementById('watch-time').value > {later['time']}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
