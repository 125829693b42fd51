"""The quick part of the scoreboard, measured again. A fall fails."""

import pytest

from procplan import load_folds
from procplan.scoring.cases import Case
from procplan.scoring.jobs.job import job_named
from procplan.scoring.result_files import read_rows
from tools.notebooks import ROOT

pytestmark = pytest.mark.usefixtures("public_data")
QUICK = [
    ("plan", "niv", 3, {}),
    ("plan", "crosstask", 4, {}),
    ("plan", "kitchens", 3, {}),
    ("next", "niv", 1, {}),
    ("segments", "50salads", 0, {}),
    ("follow", "50salads", 0, {}),
    ("mistakes", "captaincook4d-21", 0, {"marks": "hidden"}),
    ("mistakes", "assembly101-o", 0, {}),
    ("edges", "captaincook4d-21", 0, {"marks": "hidden"}),
]
ROUNDING = 0.5  # of a probe, on another processor


@pytest.mark.parametrize("job, source, horizon, protocol", QUICK)
def test_no_default_has_fallen(job, source, horizon, protocol):
    now = Case("task-graph", horizon, job=job).score(load_folds(source, **protocol)).to_dict()
    conditions = now["signature"].partition("|v:")[0]
    rows = read_rows(ROOT / "results/results.jsonl")
    [stored] = [row for row in rows if row["role"] == "default" and row["signature"].startswith(f"{conditions}|v:")]
    metric = job_named(job).headline(stored)
    assert now[metric] > stored[metric] - ROUNDING
    assert now[metric] < stored[metric] + ROUNDING, "It has risen. Run `procplan study results`."


@pytest.mark.parametrize(
    "source, case, figure",
    [
        ("assembly101", Case("every-step", job="mistakes"), 30.3),
        ("assembly101", Case("every-step", settings={"containing": "detach"}, job="mistakes"), 52.7),
        ("assembly101-o", Case("unseen-step", job="mistakes"), 76.0),
    ],
)
def test_references_that_have_no_constants_give_their_known_figures(source, case, figure):
    scores = case.score(load_folds(source)).to_dict()
    assert scores[job_named(case.job).headline(scores)] == pytest.approx(figure, abs=0.05)
