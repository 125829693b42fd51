"""Run the papers' tutorials in a new environment that has Colab's packages, from the wheel in dist/.

The environment has no procplan, so each page's own set-up cell must install it. `google.colab` is a stand-in whose
upload brings the wheel, and Pillow is loaded beforehand, as it is there. The pins are from Colab's GPU image of
February 2026 (`pip-freeze.gpu.txt` of github.com/googlecolab/backend-info), which has Python 3.12.
"""

import json
import os
import subprocess
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("skip_plan_gpu", "language_first_gpu")
PINS = """
    pip==24.1.2 setuptools==75.2.0 torch==2.10.0 torchvision==0.25.0 transformers==5.0.0 accelerate==1.12.0
    huggingface_hub==1.4.1 tokenizers==0.22.2 safetensors==0.7.0 sentencepiece==0.2.1 protobuf==5.29.6
    numpy==2.0.2 scipy==1.16.3 scikit-learn==1.6.1 pandas==2.2.2 matplotlib==3.10.0 seaborn==0.13.2 pillow==11.3.0
    ipython==7.34.0 ipykernel==6.17.1 ipywidgets==7.7.1 jupyter_client==7.4.9 nbclient==0.10.4 traitlets==5.7.1
    filelock==3.24.3 platformdirs==4.9.2 pooch==1.9.0 psutil==5.9.5 openpyxl==3.1.5 tqdm==4.67.3
"""
BEFORE = """
import importlib.util, shutil, sys, types
import matplotlib.pyplot, PIL.Image
stand_in = importlib.util.module_from_spec(importlib.util.spec_from_loader("google.colab", loader=None))
stand_in.files = types.SimpleNamespace(upload=lambda: shutil.copy({wheel!r}, "."))
sys.modules["google.colab"] = stand_in
"""
AFTER = """
import PIL.ImageDraw
assert metadata.version("pillow") == PIL.__version__ == "11.3.0" and metadata.version("torch").startswith("2.10.0")
PIL.ImageDraw.Draw(PIL.Image.new("RGB", (40, 20))).text((0, 0), "tea")
"""


def cell(source: str) -> dict:
    return {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": source}


with TemporaryDirectory() as scratch:
    venv.create(Path(scratch, "env"), with_pip=True)
    programs = Path(scratch, "env/bin")
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([programs / "pip", "install", "-q", *PINS.split()], check=True)
    wheel = str(max(ROOT.glob("dist/procplan-*.whl"), key=os.path.getmtime))
    for page in PAGES:
        notebook = json.loads((ROOT / f"nbs/tutorials/{page}.ipynb").read_bytes())
        notebook["cells"] = [cell(BEFORE.format(wheel=wheel)), *notebook["cells"], cell(AFTER)]
        Path(scratch, f"{page}.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
        subprocess.run([programs / "jupyter", "execute", f"{page}.ipynb"], cwd=scratch, env=environment, check=True)
        print(f"{page}: ran")
