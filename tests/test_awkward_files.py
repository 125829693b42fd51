"""Files that could be misread are read right, or refused with the cause."""

import json

import pytest

from procplan import InputError, load_corpus

TEA = ("boil water", "add tea", "pour water", "add milk")


@pytest.fixture
def read(tmp_path):
    def first_procedure(text, name="steps.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_corpus(tmp_path / name, **options).procedures[0]

    return first_procedure


def backwards(column, values):
    rows = [f"v{n},tea,{step},{value}" for n in range(3) for step, value in zip(TEA, values, strict=True)]
    return "\n".join([f"video,task,step,{column}", *reversed(rows)])


DATES = [f"2024-03-01 09:{minute}:00+01:00" for minute in (10, 20, 30, 40)]


@pytest.mark.parametrize(
    "column, values",
    [("step_number", [1, 2, 3, 10]), ("Timestamp", [0, 9, 20, 31]), ("end", [9, 20, 31, 100]), ("start", DATES)],
)
def test_a_column_orders_the_rows(read, column, values):
    assert read(backwards(column, values)).steps == TEA


@pytest.mark.parametrize("values", [[1, 2, 3, 4], [0, 9, 20, 31], DATES])
def test_an_unknown_column_with_another_order_must_be_settled(read, values):
    text = backwards("Nr", values)
    with pytest.raises(InputError, match="--columns order=Nr"):
        read(text)
    assert read(text, columns={"order": "Nr"}).steps == read(text, columns={"order": "rows"}).steps[::-1] == TEA


@pytest.mark.parametrize(
    "column, values", [("duration", [4, 3, 2, 1]), ("score", [0.2, 0.9, 0.4, 0.7]), ("step_id", [1, 3, 0, 2])]
)
def test_other_numbers_are_no_order(read, column, values):
    assert read(backwards(column, values)).steps == TEA[::-1]


@pytest.mark.parametrize("column", ["step_number", "timestamp"])
def test_one_bad_cell_does_not_switch_the_order_off(read, column):
    with pytest.raises(InputError, match="'n/a' is no time"):
        read(backwards(column, [1, 2, "n/a", 4]))


def test_two_annotators_do_not_double_the_steps(read):
    rows = [
        f"v,{step},{10 * at + late},{10 * at + 9},{who}"
        for at, step in enumerate(TEA)
        for who, late in [("ann", 0), ("bob", 0.5)]
    ]
    text = "\n".join(["video,step,start,end,annotator", *rows])
    with pytest.raises(InputError, match="--columns annotator=NAME"):
        read(text)
    assert read(text, columns={"annotator": "Bob"}).spans == ((0.5, 9), (10.5, 19), (20.5, 29), (30.5, 39))
    with pytest.raises(InputError, match="each step twice"):
        read(text.replace("annotator", "x"))


def test_frames_are_not_steps(read):
    labels = [step for step in TEA for _ in range(10)]
    procedure = read("video,frame,label\n" + "\n".join(f"v,{at},{step}" for at, step in enumerate(labels)), fps=5)
    assert procedure.steps == TEA and [start for start, _ in procedure.spans] == [0, 2, 4, 6]
    with pytest.raises(InputError, match="If they are frames"):
        read("video,label\n" + "\n".join(f"v,{step}" for step in labels))


def test_a_step_that_is_really_repeated_stays(read):
    starts = [0, 4, 11, 13, 22, 25, 33, 34, 41, 50, 52, 60, 71]
    assert len(read("video,step,start\n" + "\n".join(f"v,drive screw,{start}" for start in starts)).steps) == 13


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a1.srt", "1\n00:00:01,000 --> 00:00:03,000\nhello", "several kinds"),
        ("a9.csv", "stepp,start,end\nboil,0,9", "no column is named step"),
        ("more/a9.csv", "step,start,end\nboil,0,9", "so does its subfolder more"),
        ("a9.xlsx", "damaged", "is no xlsx workbook"),
    ],
)
def test_no_file_of_labels_is_passed_over(tmp_path, name, text, message):
    (tmp_path / "more").mkdir()
    for n in range(4):
        (tmp_path / f"a{n}.csv").write_text("step,start,end\nboil,0,9\npour,10,19")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_corpus(tmp_path)


def test_signs_and_units_tell_steps_apart(read):
    steps = ("store at -20 C", "store at 20 C", "connect V-", "connect V", "add 1 ML", "add 1 mL")
    assert read("video,step\n" + "\n".join(f"v,{step}" for step in steps)).steps == steps


def test_an_event_log_asks_for_its_columns_and_is_ordered_by_date(read):
    steps = ("pick", "pack", "label", "ship")
    text = "case:concept:name,concept:name,time:timestamp\n"
    text += "\n".join(f"c0,{step},{date}" for step, date in reversed(list(zip(steps, DATES, strict=True))))
    with pytest.raises(InputError, match=r"line 1: .*found: case:concept:name.*--columns"):
        read(text)
    procedure = read(text, columns={"video": "case:concept:name", "step": "concept:name", "start": "time:timestamp"})
    assert (procedure.steps, procedure.spans) == (steps, None)


def test_rows_that_are_no_steps(read, caplog):
    procedure = read("video,step,start\nv,boil,0\nv,SIL,5\nv,pour,7\nv,Background,12")
    assert (procedure.steps, procedure.spans) == (("boil", "pour"), ((0, 5), (7, 12)))
    assert "left out 2 background" in caplog.text
    with pytest.raises(InputError, match="one row for its start and another"):
        read("video,step,lifecycle:transition,start\nv,pick,start,0\nv,pick,complete,15")


def cues(*timed_texts):
    return "\n\n".join(
        f"{n}\n00:00:{start} --> 00:00:{end}\n{text}" for n, (start, end, text) in enumerate(timed_texts, 1)
    )


def test_rolling_captions_give_each_line_once(read):
    automatic = cues(
        ("01.000", "03.990", " \nboil<00:00:01.500><c> water</c>"),
        ("03.990", "04.000", "boil water\n "),
        ("04.000", "07.990", "boil water\nadd<00:00:04.500><c> tea</c>"),
        ("07.990", "08.000", "add tea\n "),
        ("08.000", "12.000", "add tea\npour water"),
    )
    assert read(f"WEBVTT\n\n{automatic}", "tea.en.vtt").steps == TEA[:3]
    assert read(cues(("01,000", "04,000", "stir"), ("04,000", "08,000", "stir")), "tea.srt").steps == ("stir", "stir")


def test_a_cue_keeps_its_text_and_its_time(read, caplog):
    procedure = read(
        cues(("01,5", "04,25", "gap < 2 mm and > 1 mm"), ("05,0", "06,0", ""), ("08,000", "09,000", "x")), "a.srt"
    )
    assert (procedure.steps, procedure.spans) == (("gap < 2 mm and > 1 mm", "x"), ((1.5, 4.25), (8, 9)))
    assert "line 6: left out a cue with no text" in caplog.text


def test_two_languages_are_one_video(tmp_path):
    for language in ("es", "es-419"):
        (tmp_path / f"tyre.{language}.srt").write_text(cues(("01,000", "04,000", "subir el coche")))
    with pytest.raises(InputError, match="'tyre' is labelled twice"):
        load_corpus(tmp_path)


def test_times_in_another_unit(read, tmp_path):
    (tmp_path / "v.tsv").write_text("start\tend\ttext\n0\t4000\tboil\n4000\t9000\tpour")
    assert load_corpus(tmp_path, columns={"step": "text"}).procedures[0].spans == ((0, 4), (4, 9))
    with pytest.raises(InputError, match="likely milliseconds"):
        read("video,step,start,end\nv,boil,0,4000\nv,pour,4000,9000")
    assert read("video,step,start_s,end_s\nv,prove,0,4000\nv,bake,4000,9000").spans[1] == (4000, 9000)
    with pytest.raises(InputError, match="taken 1:59 for hours and minutes"):
        read("video,step,start,end\nv,boil,0:04:00,1:59:00\nv,pour,1:59:00,2:30:00")


def test_a_recipe_below_the_chapters(read):
    assert read("0:04 boil water\n1:10 add tea\n\nYou need\n1.5 cups flour\n2.25 g yeast", "tea.txt").steps == TEA[:2]


@pytest.mark.parametrize(
    "location", ["upload/8/3d3ad63e-tea.mp4", "/storage-data/uploaded/?filepath=upload/8/3d3ad63e-tea.mp4"]
)
def test_label_studio_s_video_and_rate(read, caplog, location):
    def export(*more):
        steps = {"from_name": "steps", "value": {"ranges": [{"start": 1, "end": 48}], "timelinelabels": ["boil"]}}
        return json.dumps([{"data": {"video": location}, "annotations": [{"result": [steps, *more]}]}])

    procedure = read(export(), "export.json")
    assert (procedure.video, procedure.spans) == ("tea", None) and "24 a second" in caplog.text
    box = {"from_name": "box", "value": {"framesCount": 240, "duration": 10, "sequence": []}}
    assert read(export(box), "export.json").spans == ((0, 2),)


def test_via_s_numbered_options_are_refused(read):
    text = "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    with pytest.raises(InputError, match="drop-down.*saved project"):
        read(text + '"1_a","[""tea.mp4""]",0,1.5,"{""step"":""0""}"')


def test_elan_s_subdivisions_are_refused(tmp_path):
    from pympi import Eaf

    eaf = Eaf()
    eaf.add_annotation("default", 0, 4000, "make tea")
    eaf.add_tier("steps")
    first, between, last = eaf.generate_ts_id(0), eaf.generate_ts_id(None), eaf.generate_ts_id(4000)
    eaf.tiers["steps"][0].update(a8=(first, between, "boil", None), a9=(between, last, "pour", None))
    eaf.to_file(tmp_path / "tea.eaf")
    with pytest.raises(InputError, match="subdivisions.*parent tier"):
        load_corpus(tmp_path / "tea.eaf")
    assert load_corpus(tmp_path / "tea.eaf", columns={"step": "default"}).procedures[0].steps == ("make tea",)
