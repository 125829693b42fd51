import gc
import os
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from procplan.front_ends.cli import main
from procplan.inputs.pictures.frames import write_video

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

WAYS = ["boil pour steep stir drink", "boil steep pour drink", "boil pour steep steep drink"]
STEPS = ["boil", "pour", "steep", "stir", "drink"]
COLOURS = dict(zip(STEPS, [(220, 30, 30), (30, 200, 30), (30, 30, 220), (230, 230, 40), (20, 20, 20)], strict=True))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PROCPLAN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def quick_collections():
    """Accelerate collects garbage after each fit, which takes longer than the fit unless old objects are skipped."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("PROCPLAN_DATA", "missing"))
    if not all(
        (folder / name).is_dir() for name in ("crosstask", "coin", "niv", "50salads", "kitchens", "assembly101")
    ):
        pytest.skip("needs the public data: set PROCPLAN_DATA")
    return folder


@pytest.fixture
def cli(capsys, caplog):
    """Run a command line in this process; check its status and return what it wrote."""

    def run(line, status=0):
        capsys.readouterr()
        caplog.clear()
        returned = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err + caplog.text)

    return run


@pytest.fixture
def tea(tmp_path):
    """Twelve videos of four-second steps, with features that show the step plainly."""
    rng, rows = np.random.default_rng(0), ["video,task,step,start,end,split"]
    (features := tmp_path / "features").mkdir()
    for n in range(12):
        steps = WAYS[n % 3].split()
        split, delay = "train" if n < 9 else "test", n / 100  # the same times twice would be taken for one recording
        rows += [f"v{n},tea,{step},{4 * at + 1 + delay},{4 * at + 3},{split}" for at, step in enumerate(steps)]
        seconds = np.eye(7)[[STEPS.index(step) for step in steps]].repeat(4, 0)
        np.save(features / f"v{n}.npy", seconds + 0.05 * rng.standard_normal(seconds.shape))
    (table := tmp_path / "steps.csv").write_text("\n".join(rows))
    return SimpleNamespace(table=table, features=features, flags=f"--data {table} --features {features}")


@pytest.fixture
def videos(tmp_path):
    """Each step has its colour, for the four seconds that the `tea` table gives it."""
    (folder := tmp_path / "videos").mkdir()
    for n in range(12):
        colours = np.repeat([COLOURS[step] for step in WAYS[n % 3].split()], 4, 0)
        write_video(folder / f"v{n}.mp4", enumerate(np.full((32, 48, 3), c + n, np.uint8) for c in colours))
    for step in ("boil", "drink"):
        Image.new("RGB", (90, 120), COLOURS[step]).save(tmp_path / f"{step}.JPG")
    return folder


def miniature_siglip(folder, tokenizer, width):
    import transformers

    from procplan.learning.training import seeded

    sizes = {"hidden_size": width, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 32, "patch_size": 16})
    with seeded(0):
        model = transformers.SiglipModel(config)
    for part in (model, tokenizer, transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})):
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    from procplan.learning.miniatures import miniature_bart

    return miniature_bart(STEPS, tmp_path_factory.mktemp("bart"))


@pytest.fixture
def page():
    """A page in the Chromium that is on the PATH. It may reach only files and this machine."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page
        browser.close()
