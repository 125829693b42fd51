"""The rendered site; `make site-test` builds it first."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import procplan
from procplan import TaskGraph, load_corpus
from procplan.scoring.result_files import read_rows
from tools.notebooks import NOTEBOOKS, ROOT, is_tutorial, name_of, runs
from tools.record_release import command_parsers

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


def page_of(notebook):
    return SITE / name_of(notebook).replace(".ipynb", ".html")


@pytest.fixture(scope="module")
def served():
    """Search and Back need a server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_next_walks_the_whole_book_in_order(pages):
    walked = [SITE / "index.html"]
    while link := pages[walked[-1]].select_one(".nav-page-next a[href]"):
        walked.append(target_of(urlsplit(link["href"]), walked[-1]))
        assert len(walked) <= len(pages)
    assert sorted(walked) == sorted(page_of(path) for path in NOTEBOOKS if path.stem != "main")
    parts = [pages[path].select_one(".quarto-page-breadcrumbs li").get_text() for path in walked]
    assert [part for part, _ in groupby(parts)] == [
        "Start",
        "The task, the data and the metrics",
        "Skip-Plan",
        "Language-First",
        "Beyond the papers",
        "How-to",
        "Results",
        "Reference",
        "Internals",
    ]


def test_home_leads_to_the_papers_and_folds_the_internals(pages):
    home = pages[SITE / "index.html"]
    opening = {link["href"].removeprefix("./") for link in home.select("main > p a[href]")}
    assert {"4_methods/skip_plan/index.html", "4_methods/language_first/index.html", "tutorials/try_it.html"} <= opening
    assert len(home.select("#quarto-sidebar .sidebar-section.show")) == 1


def test_each_page_that_runs_can_be_downloaded(pages):
    for path in filter(runs, NOTEBOOKS):
        link = pages[page_of(path)].select_one(".run-it a[download]")
        downloaded = target_of(urlsplit(link["href"]), page_of(path))
        assert downloaded.name == path.name and downloaded.read_text(encoding="utf-8").count("# Set-up.") == 1


def raw_markdown(page):
    prose = "".join(
        text for text in page.main.strings if not text.find_parent(["pre", "code", "math", "script", "style"])
    )
    return re.findall(r"\]\(\S+|\]\{\S+|\*\*\S+|`\S*|\|-{3}|\$\$|\$\\\w+|^(?:#{1,4} |:::|#\|).*", prose, re.M)


def test_no_raw_markdown(pages):
    page = BeautifulSoup("<main><p>[<a>Plan</a>](plans.ipynb) <code>**kept**</code></p></main>", "html.parser")
    assert raw_markdown(page) == ["](plans.ipynb)"]
    assert not {path.name: found for path, page in pages.items() if (found := raw_markdown(page))}


def test_every_picture_has_alt_text(pages):
    pictures = [(path.name, picture) for path, page in pages.items() for picture in page.select("main img")]
    assert pictures and not [name for name, picture in pictures if not picture.get("alt", "").strip()]


@pytest.fixture(scope="module")
def entries(pages):
    """Each entry of the reference, by its anchor."""
    reference = [page for path, page in pages.items() if path.parent.name == "reference"]
    sections = [section for page in reference for section in page.select("main section.level2")]
    assert len({section["id"] for section in sections}) == len(sections)
    return {section["id"]: section for section in sections}


def names_in_the_tutorials():
    for path in filter(is_tutorial, NOTEBOOKS):
        code = "\n".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
        for names in re.findall(r"^from procplan\S* import (\([^)]*|.*)", code, re.M):
            yield from re.findall(r"\w+", names)


def test_every_public_name_has_an_entry(entries):
    releases = [json.loads(path.read_bytes()) for path in ROOT.glob("tests/releases/*.json")]
    promised = {re.split("[:.]", place.partition(":")[2])[0] for release in releases for place in release["names"]}
    commands = {f"procplan-{name}" for name in command_parsers()}
    assert not {*procplan.__all__, *promised, *names_in_the_tutorials(), *commands} - set(entries)
    assert not [name for name, entry in entries.items() if re.search(r"\\x00|<factory>| at 0x", entry.get_text())]


def test_search_puts_each_entry_first(entries, page, served):
    page.goto(served)
    page.click("#quarto-search button")
    behind = {}
    for anchor, entry in entries.items():
        name = entry.h2.get_text()
        page.fill(".aa-Input", "")
        expect(page.locator(".search-result-link")).to_have_count(0)
        page.fill(".aa-Input", name)
        first = page.locator(".search-result-link").first.get_attribute("href")
        if urlsplit(first).fragment != anchor:
            behind[name] = first
    assert not behind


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
    sheets = list(SITE.rglob("*.css"))
    assert sheets and not [
        sheet for sheet in sheets if re.search(r"(@import|url\()[ \"']*http", sheet.read_text("utf-8"))
    ]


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


@pytest.mark.parametrize(
    "name, control, shown", [("try_it", "#try-horizon", "#try-plans"), ("watch_a_run", "#watch-time", "#watch-clock")]
)
def test_after_back_the_answer_is_that_of_the_controls(page, served, name, control, shown):
    page.goto(f"{served}/tutorials/{name}.html")
    page.fill(control, "7")
    page.goto(served)
    page.go_back()
    page.wait_for_timeout(300)  # a browser restores controls after the page's script has run
    answer = page.inner_text(shown)
    page.dispatch_event(control, "input")
    assert page.inner_text(shown) == answer


def test_the_recorded_run_plays(page):
    changes = [row for row in read_rows(ROOT / "results/following.jsonl") if row["experiment"] == "recorded"]
    later = next(row for row in changes if row["time"] > 100 and row["step"])
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((SITE / "tutorials/watch_a_run.html").as_uri())
    page.fill("#watch-time", str(later["time"]))
    assert page.inner_text("#watch-step") == later["step"]
    page.click("#watch-play")
    page.wait_for_function(f"document.getElementById('watch-time').value > {later['time']}")
    page.click("#watch-play")
    page.fill("#watch-time", str(changes[-1]["time"]))
    assert page.inner_text("#watch-next").startswith("the end")
    assert not [row for row in changes if row["step"] and row["step"] in dict(row["next"])]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
