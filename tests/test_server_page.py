"""The served page, in Chromium."""

import shutil
import socket
import threading

import av
import numpy as np
import pytest
import uvicorn
from conftest import COLOURS
from PIL import Image
from playwright.sync_api import expect

from procplan import Constrained, Prerequisites, StepGraph, TaskGraph, load_corpus
from procplan.front_ends.server import make_app
from procplan.inputs.pictures.encoders import Encoder
from procplan.learning.miniatures import miniature_encoder

HOSTILE = "<img src=x onerror=document.title='owned'>"
PHONE = {"width": 390, "height": 800}


@pytest.fixture
def address(tea, videos, tmp_path):
    """A model that was trained on videos of coloured steps, served from a thread."""
    tea.table.write_text(tea.table.read_text().replace("steep", HOSTILE))
    learned = TaskGraph(encoder=miniature_encoder(tmp_path / "encoder")).fit(
        load_corpus(tea.table, videos=videos).train
    )
    steps = ["boil", "pour", HOSTILE, "stir", "drink"]
    edges = [("boil", "pour"), ("boil", HOSTILE), ("pour", "drink"), (HOSTILE, "drink")]
    planner = Constrained(learned, Prerequisites.of([StepGraph("tea", steps, edges, optional=["stir"])]))
    server = uvicorn.Server(uvicorn.Config(make_app(planner), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = server.force_exit = True  # else it waits for every connection that a browser keeps open
        thread.join()


def test_the_page_in_a_browser(address, page, tmp_path):
    def photo(name, colour):
        Image.new("RGB", (48, 32), tuple(value + 4 for value in colour)).save(path := tmp_path / f"{name}.png")
        return path

    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.set_viewport_size(PHONE)
    page.goto(address)
    page.select_option("#task", "tea")
    page.set_input_files("#start-photo", photo("start", COLOURS["boil"]))
    page.set_input_files("#goal-photo", photo("goal", COLOURS["drink"]))
    page.fill("#horizon", "4")
    page.click("#plan button")
    expect(page.locator("#plan li")).to_have_text(["boil", HOSTILE, "pour", "drink"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    for colour, words in [((250, 10, 250), "I don't recognise this goal"), (COLOURS["boil"], "already at the goal")]:
        page.set_input_files("#goal-photo", photo(str(colour), colour))
        page.click("#plan button")
        expect(page.locator("#plan output")).to_contain_text(words)
        expect(page.locator("#plan li")).to_have_count(0)

    page.fill("#done", "drink\nboil")
    page.click("#check button")
    expect(page.locator("#check output")).to_contain_text("drink")

    for steps, heading in [(["boil"] * 4, "0:03"), (["pour"] * 3, "0:06 pour")]:
        page.set_input_files("#frames", [photo(f"frame{n}", COLOURS[step]) for n, step in enumerate(steps)])
        expect(page.locator("#follow h3")).to_contain_text(heading)
    assert page.title() == "procplan" and not faults


def test_what_the_plan_form_shows(address, page, tmp_path):
    page.goto(address)
    page.wait_for_selector("#follow")
    output = page.locator("#plan output")
    held = []
    page.route("**/plan", lambda route: held.append(route))
    page.dblclick("#plan button")
    expect(output).to_have_text("Working…")
    page.wait_for_timeout(200)
    [request] = held
    request.fulfill(json={"plans": [{"task": "tea", "steps": ["boil", "drink"], "probability": 0.002}]})
    expect(output.locator("h3")).to_have_text("tea")  # and not "0%"

    page.select_option("#task", "tea")
    expect(output).to_be_empty()

    page.unroute("**/plan")
    (tmp_path / "notes.jpg").write_text("no picture")
    page.set_input_files("#start-photo", tmp_path / "notes.jpg")
    page.click("#plan button")
    expect(output).to_contain_text("notes.jpg: ")


def film(path, steps, codec):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=5, width=96, height=64, pix_fmt="yuv420p")
        for step in np.repeat(steps, 4 * 5):
            pixels = np.full((64, 96, 3), np.add(COLOURS[step], 4), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", ["played.webm", "uploaded.avi", "rows.npy"])
def test_a_file_is_followed_to_its_end(address, page, tmp_path, name):
    steps = ["boil", "steep", "drink"]
    if name == "rows.npy":
        pictures = [Image.new("RGB", (48, 32), tuple(np.add(COLOURS[step], 4))) for step in np.repeat(steps, 4)]
        np.save(tmp_path / name, Encoder(tmp_path / "encoder").encode_pictures(pictures))
    else:
        film(tmp_path / name, steps, "libvpx" if name == "played.webm" else "mpeg4")
    uploads = []
    page.on("request", lambda request: uploads.append('"file"' in (request.post_data or "")))
    page.set_viewport_size(PHONE)
    page.goto(address)
    page.wait_for_selector("#follow")
    page.set_input_files("#frames", tmp_path / name)
    expect(page.locator("#now")).to_have_text("0:11 Complete", timeout=30_000)
    expect(page.locator("#checklist .done")).to_have_text(["boil", HOSTILE, "drink"])
    expect(page.locator("#alerts")).to_contain_text("pour")
    assert any(uploads) == (name != "played.webm") and page.title() == "procplan"
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert all(button.bounding_box()["height"] >= 44 for button in page.locator("button:visible").all())

    (tmp_path / "broken.mp4").write_text("no video")
    page.set_input_files("#frames", tmp_path / "broken.mp4")
    expect(page.locator("#trouble")).to_contain_text("broken.mp4: Can't read the file as a video")
    expect(page.locator("#checklist li")).to_have_count(0)


def test_the_camera(address, page, tmp_path):
    fake = film(tmp_path / "camera.y4m", ["boil", "steep", *["pour"] * 10], "wrapped_avframe")
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    program = shutil.which("chromium") or shutil.which("google-chrome")
    launch = page.context.browser.browser_type.launch
    with launch(executable_path=program, args=[*flags, f"--use-file-for-fake-video-capture={fake}"]) as browser:
        page = browser.new_page(viewport=PHONE)
        page.goto(address)
        page.click("#camera")
        expect(page.locator("#checklist .current")).to_have_text("pour", timeout=30_000)
        expect(page.locator("#checklist .done").first).to_have_text("boil")
        expect(page.locator("#next")).to_contain_text("Next: ")
        page.click("#checklist button:text-is('stir')")
        expect(page.locator("#checklist .current")).to_have_text("stir")
        page.click("#finish")
        expect(page.locator("#alerts")).to_contain_text("drink")
        assert page.evaluate("document.getElementById('view').srcObject") is None
        page.click("#again")
        expect(page.locator("#alerts li")).to_have_count(0)
