"""Files as people save them."""

import datetime
import json

import pytest
from openpyxl import Workbook

from procplan import InputError, Procedure
from procplan.readers import read_procedures

ROWS = [["video", "task", "step", "start", "end"], ["v1", "tea", "boil", 0.5, 90], ["v1", "tea", "sauté", 90, 95]]
EXPECTED = (Procedure("v1", "tea", ("boil", "sauté"), ((0.5, 90), (90, 95))),)
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def read(path, text):
    path.write_bytes(text.encode())
    return read_procedures(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", " , ").replace("\n", ",\n,,,,\n"),
        "Tea, by me\n\n" + CLEAN.replace("video,task,step,start", "Video ID,TASK,Step Name,Start (s)"),
        CLEAN.replace("90", "1:30").replace("é", "e\u0301"),
        "\n".join(CLEAN.splitlines()[at] for at in (0, 2, 0, 1)),
    ],
)
def test_same_as_clean(tmp_path, text):
    assert read(tmp_path / "steps.CSV", text) == EXPECTED


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no steps"),
        (CLEAN.replace("boil", ""), "line 2: the step is missing"),
        (CLEAN.replace("boil", '"boil'), "line 2.*quotation"),
        (CLEAN.replace("0.5", ""), "line 3: some steps"),
        (CLEAN.replace("95", "5"), "line 3: the step ends"),
        (CLEAN.replace("95", '"1,095"'), "ambiguous"),
        (CLEAN.replace("end", "action"), "could each be the step"),
        (CLEAN + "Total,,,,185\n", "line 4: the step is missing"),
    ],
)
def test_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "steps.csv", text)


def test_workbook(tmp_path, caplog):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Steps")
    for row in (["My steps"], [], *ROWS):
        sheet.append(row)
    sheet["E4"] = datetime.time(0, 1, 30)
    book.save(path := tmp_path / "steps.xlsx")
    assert read_procedures(path) == EXPECTED and "passed over 1 more" in caplog.text
    sheet["E4"].number_format = "h:mm"
    book.save(path)
    with pytest.raises(InputError, match="hours and minutes"):
        read_procedures(path)


def test_youcook2_layout(tmp_path, caplog):
    steps = [{"segment": [9, 12], "id": 1, "sentence": "fry"}, {"segment": [1, 4], "id": 0, "sentence": "chop"}]
    videos = {name: {"subset": name, "recipe_type": "113", "annotations": steps} for name in ("training", "validation")}
    found = read(tmp_path / "yc2.json", json.dumps({"database": videos | {"hidden": {"subset": "testing"}}}))
    assert [(p.task, p.steps, p.split) for p in found] == [("113", ("chop", "fry"), s) for s in ("train", "test")]
    assert "1 procedure(s) with no steps" in caplog.text


def test_breakfast_layout(tmp_path):
    (labels := tmp_path / "groundTruth").mkdir()
    (labels / "P03_cam01_P03_cereals.txt").write_text("SIL\ntake_bowl\ntake_bowl\nSIL\ntake_bowl\npour_milk\n")
    [found] = read_procedures(tmp_path)
    assert (found.task, found.steps, found.spans) == ("cereals", ("take_bowl", "take_bowl", "pour_milk"), None)
    assert (found.frames.spans, found.frames.count) == (((1, 3), (4, 5), (5, 6)), 6)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(InputError, match="the limit is 200"):
        read_procedures(path)
