"""Hand the metadata in settings.ini to setuptools."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
parser = ConfigParser()
parser.read(here / "settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    version=settings["version"],
    description=settings["description"],
    long_description=(here / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    url=settings["repository"] or None,
    keywords=settings["keywords"].split(),
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=settings["requirements"].split(),
    extras_require={extra: settings[f"{extra}_requirements"].split() for extra in ("vision", "serve", "dev")},
    # The stored results travel within the package, so that a downloaded chapter or study runs anywhere.
    packages=[*find_packages(include=["procplan", "procplan.*"]), "procplan.results"],
    package_dir={"procplan.results": "results"},
    package_data={"procplan": ["py.typed"], "procplan.results": ["*.jsonl"]},
    entry_points={
        "console_scripts": ["procplan = procplan.front_ends.cli:main"],
        "nbdev": ["procplan = procplan._modidx:d"],
    },
)
