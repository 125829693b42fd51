"""The rendered site; `make site-test` builds it first."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from procplan import TaskGraph, load_corpus
from tools.notebooks import NOTEBOOKS, ROOT

SITE = ROOT / "_docs"
pytestmark = pytest.mark.skipif(not SITE.is_dir(), reason="run `make docs` first")


@pytest.fixture(scope="module")
def pages():
    return {path.name: BeautifulSoup(path.read_bytes(), "html.parser") for path in SITE.glob("*.html")}


def test_every_notebook_is_in_the_sidebar(pages):
    listed = {Path(link["href"]).name for link in pages["index.html"].select("#quarto-sidebar a[href]")}
    assert len(pages) == len(NOTEBOOKS) and set(pages) <= listed


def test_links_lead_somewhere(pages):
    broken = []
    for name, page in pages.items():
        for element in page.select("a[href], img[src], script[src], link[href]"):
            url = urlsplit(element.get("href") or element["src"])
            if url.scheme:
                continue
            target = unquote(url.path).removeprefix("./").lstrip("/") or name
            if not (SITE / target).exists() or (url.fragment and not pages[target].find(id=unquote(url.fragment))):
                broken.append((name, url.geturl()))
    assert not broken


def test_no_litter(pages):
    for name, page in pages.items():
        text = " ".join(output.get_text() for output in page.select(".cell-output"))
        assert not re.search(r"it/s|%\||Warning:|HBox\(|<Figure|Traceback|/tmp/|site-packages", text), name


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\((?!http|#)([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert all((ROOT / link).exists() for link in links), links


def test_try_it_shows_the_planners_answer(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((SITE / "try_it.html").as_uri())
    page.select_option("#try-task", "brew tea")
    page.select_option("#try-start", label="boil water")
    page.select_option("#try-goal", label="steep tea")
    [plan] = TaskGraph().fit(load_corpus().train).plan("boil water", "steep tea", task="brew tea", horizon=5)
    assert page.inner_text("#try-plans button") == f"{plan.probability:.1%}: {' → '.join(plan.steps)}"
    assert "steep tea (5)" in page.text_content("#try-graph")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
