"""Files as people save them."""

import datetime
import io
import json
import math
from pathlib import Path

import pytest
from openpyxl import Workbook

from procplan import InputError, Procedure, load_corpus
from procplan.foundations.errors import LIMITS
from procplan.inputs.labels import tables
from procplan.inputs.labels.columns import parse_columns
from procplan.inputs.labels.readers import read_procedures
from procplan.inputs.labels.records import read_text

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
        CLEAN.replace("95", '"95"  '),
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


@pytest.mark.parametrize(
    "names, cells",
    [
        ("first_frame", "img_001.jpg"),
        ("annotation_id,lead_time", "1,2.5"),
        ("behavior,behavior type,time", "calm,POINT,1"),
    ],
)
def test_further_columns_that_look_like_another_form(tmp_path, names, cells):
    found = read(tmp_path / "steps.csv", f"video,task,step,{names}\nv1,tea,boil,{cells}\n")
    assert found == (Procedure("v1", "tea", ("boil",)),)


def test_columns_name_any_header(tmp_path):
    text = CLEAN.replace("video,task,step,start,end", "clip,recipe,what,from,to,cook").replace("5,90", "5,90,Ana")
    (path := tmp_path / "steps.csv").write_text(text, encoding="utf-8")
    with pytest.raises(
        InputError, match=r"found: clip, recipe, what, from, to, cook\).*--columns video=NAME,step=NAME"
    ):
        read_procedures(path)
    columns = parse_columns("video=clip,task=recipe,step=what,start=from,end=to")
    found = read_procedures(path, columns=columns, group="cook")
    assert found == EXPECTED and found[0].group == "Ana"
    with pytest.raises(InputError, match="no column is named chef.*--group NAME"):
        read_procedures(path, columns=columns, group="chef")


def test_one_task_with_merged_cells_and_starts_only(tmp_path):
    found = read(tmp_path / "tea.csv", "video,step,start\nv1,boil,0:04\n,pour,1:30\nv2,pour,7\n")
    assert found == (
        Procedure("v1", "tea", ("boil", "pour"), ((4, 90), (90, math.inf))),
        Procedure("v2", "tea", ("pour",), ((7, math.inf),)),
    )


@pytest.mark.parametrize(
    "header, fps, spans",
    [
        ("start,end", 10, ((2, 8),)),
        ("start_frame,stop_frame", 10, ((2, 8),)),
        ("start_frame,stop_frame", None, None),
        ("Start (s),End (s)", 10, ((20, 80),)),
    ],
)
def test_frame_numbers(tmp_path, header, fps, spans):
    (path := tmp_path / "tea.csv").write_text(f"video,step,{header}\nv1,boil,20,80\n")
    assert read_procedures(path, fps)[0].spans == spans


@pytest.mark.parametrize("error", ["#NAME?", "#DIV/0!", "#N/A", "#WERT!", "Err:502"])
@pytest.mark.parametrize("name, field", [("v1", "video"), ("tea", "task"), ("boil", "step")])
def test_a_spreadsheets_error_is_no_name(tmp_path, name, field, error):
    with pytest.raises(InputError, match=f"line 2: the {field} is missing.*spreadsheet's error"):
        read(tmp_path / "steps.csv", CLEAN.replace(name, error))


def workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_an_error_cell_in_a_workbook(tmp_path):
    workbook([ROWS[0], ["#NAME?", *ROWS[1][1:]]]).save(path := tmp_path / "steps.xlsx")
    with pytest.raises(InputError, match="line 2: the video is missing: #NAME"):
        read_procedures(path)


def test_a_sheet_about_the_videos_is_no_second_table(tmp_path):
    book = workbook(ROWS)
    book.create_sheet("Videos").append(["video", "task", "split"])
    book.save(path := tmp_path / "steps.xlsx")
    assert read_procedures(path) == EXPECTED


def test_formatted_empty_cells_cost_nothing(tmp_path, monkeypatch):
    book = workbook(ROWS)
    for line in range(1, 200):
        book.active[f"XFD{line}"].number_format = "0.00"
    book.save(path := tmp_path / "steps.xlsx")
    seen = []
    is_blank = tables.is_blank
    monkeypatch.setattr(tables, "is_blank", lambda cell: seen.append(cell) or is_blank(cell))
    assert read_procedures(path) == EXPECTED and len(seen) < 1000


@pytest.mark.parametrize("cell", ["\x1b[2Jsoon", "9" * 100_000, "so long " * 12_000], ids=["escape", "digits", "words"])
def test_a_bad_time_is_quoted_safely(tmp_path, cell):
    with pytest.raises(InputError, match="line 3.*is no time") as caught:
        read(tmp_path / "steps.csv", CLEAN.replace("95", cell))
    assert str(caught.value).isprintable() and len(str(caught.value)) < 1000


def test_standard_input_has_the_limit_of_files(monkeypatch):
    monkeypatch.setitem(LIMITS, "size of an annotation file in MB", 1)
    stream = io.BytesIO(b" " * 3_000_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    with pytest.raises(InputError, match="Standard input.*the limit is 1"):
        read_text(Path("-"))
    assert stream.tell() < 1_100_000


@pytest.mark.parametrize("labels", ["0\n1\n0\n2\n", "0.0\n1.0\n0.0\n2.0\n"])
@pytest.mark.parametrize("place", ["mapping.txt", "groundTruth/mapping.txt"])
def test_class_numbers_take_their_names(tmp_path, labels, place):
    (tmp_path / "groundTruth").mkdir()
    (tmp_path / "groundTruth/v1.txt").write_text(labels)
    (tmp_path / place).write_text("0 background\n1 boil water\n2 pour\n")
    [found] = read_procedures(tmp_path, fps=1)
    assert (found.steps, found.spans) == (("boil water", "pour"), ((1, 2), (3, 4)))


def test_a_folder_named_like_a_benchmark_is_not_taken_for_it(tmp_path, monkeypatch, public_data):
    (tmp_path / "niv").mkdir()
    (tmp_path / "niv/v1.csv").write_text("boil,0,4\n")
    monkeypatch.setenv("PROCPLAN_DATA", str(public_data.resolve()))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Write ./niv"):
        load_corpus("niv")
    assert len(load_corpus("./niv")) == 1
