"""One procedure as each labelling tool writes it, alone and in folders."""

import csv
import io
import json
import math

import pytest
from pympi import Eaf

from procplan import InputError
from procplan.inputs.labels.readers import read_procedures

STEPS = [("boil water", 0.5, 90.0), ("sauté", 90.0, 95.5), ("pour", 96.0, 100.0)]
NAMES = tuple(name for name, _, _ in STEPS)
SPANS = tuple((start, end) for _, start, end in STEPS)
FPS = 24


def clock(seconds, mark="."):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", mark)


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def elan(video):
    eaf = Eaf()
    eaf.add_linked_file(f"file:///home/ana/{video}.mp4")
    eaf.add_tier("hands", part="Ana")
    for name, start, end in STEPS:
        eaf.add_annotation("hands", int(start * 1000), int(end * 1000), name)
    return eaf


def elan_text(video):
    return table([["hands", "", clock(s), s, clock(e), e, clock(e - s), e - s, name] for name, s, e in STEPS], "\t")


def elan_columns(video):
    header = ["Begin Time - msec", "End Time - msec", "Duration - msec", "hands"]
    return table([header, *([int(s * 1000), int(e * 1000), int((e - s) * 1000), name] for name, s, e in STEPS)], "\t")


VIA_ATTRIBUTES = {"1": {"aname": "Activity", "anchor_id": "FILE1_Z2_XY0", "type": 4, "options": dict(enumerate(NAMES))}}
VIA_TITLE = "# Exported using VGG Image Annotator (http://www.robots.ox.ac.uk/~vgg/software/via)\n"


def via_project(video):
    marks = {
        f"1_{key}": {"vid": "1", "flg": 0, "z": span, "xy": [], "av": {"1": str(key)}} for key, span in enumerate(SPANS)
    }
    return {
        "project": {"pid": "__VIA_PROJECT_ID__", "vid_list": ["1"]},
        "attribute": VIA_ATTRIBUTES,
        "file": {"1": {"fid": "1", "fname": f"{video}.mp4", "type": 4, "loc": 1, "src": ""}},
        "metadata": marks,
        "view": {"1": {"fid_list": ["1"]}},
    }


def via_csv(video):
    notes = f'# SHAPE_ID = {{"POINT":1,"RECTANGLE":2}}\n# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES)}\n'
    header = "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    rows = [[f"1_{n}", f'["{video}.mp4"]', 0, list(span), [], f'{{"1":"{n}"}}'] for n, span in enumerate(SPANS)]
    return VIA_TITLE + notes + header + table(rows)


def via_segments(video):
    header = "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    rows = [["1_a", f'["{video}.mp4"]', s, e, json.dumps({"TEMPORAL-SEGMENTS": name})] for name, s, e in STEPS]
    return VIA_TITLE + header + table(rows)


AUDIO = [{"start": start, "end": end, "channel": 0, "labels": [name]} for name, start, end in STEPS]
TIMELINE = [
    {"ranges": [{"start": int(s * FPS) + 1, "end": int(e * FPS)}], "timelinelabels": [name]} for name, s, e in STEPS
]


def studio(video, regions=AUDIO):
    results = [{"id": "a1", "from_name": "tricks", "to_name": "video", "value": region} for region in regions]
    annotation = {"id": 7, "completed_by": 1, "result": results, "was_cancelled": False, "ground_truth": False}
    return [{"id": 1, "annotations": [annotation], "data": {"video": f"/data/upload/2/0a1b2c3d-{video}.mp4"}}]


def studio_min(video, regions=AUDIO):
    location = f"/data/local-files/?d=clips%2F{video}.mp4"
    return [{"video": location, "id": 1, "tricks": regions, "annotator": 1, "annotation_id": 7, "lead_time": 9.5}]


def studio_csv(video):
    [record] = studio_min(video, json.dumps(AUDIO))
    return table([record, record.values()])


def boris(video):
    events = [[time, "Ana", name, "", ""] for name, *span in STEPS for time in span]
    observation = {"type": "MEDIA", "file": {"1": [f"C:/clips/{video}.mp4"], "2": []}, "time offset": 0.0}
    return {
        "project_format_version": "7.0",
        "behaviors_conf": {str(n): {"code": name, "type": "State event"} for n, name in enumerate(NAMES)},
        "observations": {"day 1": observation | {"events": events, "independent_variables": {"recipe": "soup"}}},
    }


EDGES = [(time, name, edge) for name, *span in STEPS for time, edge in zip(span, ("START", "STOP"), strict=True)]


def boris_7(video):
    above = [["Observation id", "day 1"], [], ["Player #1", f"{video}.mp4"], ["Time offset (s)", 0.0], []]
    header = [
        "Time",
        "Media file path",
        "Total length",
        "FPS",
        "Subject",
        "Behavior",
        "Behavioral category",
        "Comment",
        "Status",
    ]
    rows = [[f"{time:.3f}", f"{video}.mp4", 120, 25, "Ana", name, "", "", edge] for time, name, edge in EDGES]
    return table([*above, header, *rows], "\t")


def boris_tabular(video):
    header = [
        "Observation id",
        "Source",
        "Time offset (s)",
        "Subject",
        "Behavior",
        "Behavior type",
        "Time",
        "Media file name",
    ]
    rows = [["day 1", f"player #1:{video}.mp4", 0, "", name, edge, time, f"{video}.mp4"] for time, name, edge in EDGES]
    return table([header, *rows])


def boris_aggregated(video):
    header = [
        "Observation id",
        "Source",
        "Time offset (s)",
        "Subject",
        "Behavior",
        "Behavior type",
        "Start (s)",
        "Stop (s)",
    ]
    rows = [["day 1", f"player #1:{video}.mp4", 10, "Ana", name, "STATE", s + 10, e + 10] for name, s, e in STEPS]
    return table([header, *rows], "\t")


def srt(video):
    return "".join(f"{n}\n{clock(s, ',')} --> {clock(e, ',')}\n{name}\n\n" for n, (name, s, e) in enumerate(STEPS, 1))


def vtt(video):
    return "WEBVTT\n\n" + "".join(f"{clock(s)} --> {clock(e)}\n<v Ana>{name}\n\n" for name, s, e in STEPS)


def chapters(video):
    return "".join(f"{clock(s)} - {clock(e)} {name}\n" for name, s, e in STEPS)


FORMS = {
    "elan.eaf": elan,
    "elan.txt": elan_text,
    "elan_columns.txt": elan_columns,
    "via.json": via_project,
    "via.csv": via_csv,
    "via_segments.csv": via_segments,
    "studio.json": studio,
    "studio_timeline.json": lambda video: studio(video, TIMELINE),
    "studio_min.json": studio_min,
    "studio_min_timeline.json": lambda video: studio_min(video, TIMELINE),
    "studio.csv": studio_csv,
    "project.boris": boris,
    "boris_7.tsv": boris_7,
    "boris_tabular.csv": boris_tabular,
    "boris_aggregated.tsv": boris_aggregated,
    "subtitles.srt": srt,
    "subtitles.vtt": vtt,
    "chapters.txt": chapters,
}


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, Eaf):
        content.to_file(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


@pytest.mark.parametrize("form", FORMS)
def test_as_a_file_and_as_a_folder(tmp_path, form):
    paths = [write(tmp_path / "tea" / f"{video}.{form.split('.')[1]}", FORMS[form](video)) for video in ("v1", "v2")]
    write(tmp_path / "tea/to do.txt", "film the kettle\nbuy tea\n")
    [alone] = read_procedures(paths[0], FPS)
    assert (alone.video, alone.steps, alone.spans) == ("v1", NAMES, SPANS)
    found = [(p.video, p.task, p.steps, p.spans, p.frames) for p in read_procedures(tmp_path / "tea", FPS)]
    assert found == [(video, "tea", NAMES, SPANS, None) for video in ("v1", "v2")]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_is_cut_short_never_crashes(tmp_path, form):
    path = write(tmp_path / form, FORMS[form]("v1"))
    content = path.read_bytes()
    refused = 0
    for length in range(0, len(content), len(content) // 25):
        path.write_bytes(content[:length])
        try:
            read_procedures(path, FPS)
        except InputError:
            refused += 1
    assert refused


def test_subfolders_give_the_task_or_the_split(tmp_path):
    for name, attribute in (("tea", "task"), ("test", "split")):
        (root := tmp_path / attribute).mkdir()
        write(root / name / "v1.txt", "0:04 boil\n1:30 pour\n")
        write(root / "train" / "v2.txt" if attribute == "split" else root / "soup" / "v2.srt", srt("v2"))
        found = {p.video: p for p in read_procedures(root)}
        assert getattr(found["v1"], attribute) == name and found["v1"].spans == ((4, 90), (90, math.inf))


def test_a_video_labelled_twice_is_refused(tmp_path):
    for annotator in ("ana", "ben"):
        write(tmp_path / f"{annotator}.eaf", elan("v1"))
    with pytest.raises(InputError, match="'v1' is labelled twice.*ana.eaf.*ben.eaf"):
        read_procedures(tmp_path)
    assert [p.video for p in read_procedures(tmp_path, columns={"video": "file"})] == ["ana", "ben"]


@pytest.mark.parametrize("text", ["boil,0\npour,4\n", "0 4 boil\n4 9 pour\n", "1-30 SIL\n31-90 boil\n"])
def test_other_timed_lines_are_not_frames(tmp_path, text):
    write(tmp_path / "v1.txt", text)
    with pytest.raises(InputError, match="one label a line"):
        read_procedures(tmp_path)


@pytest.mark.parametrize(
    "text, steps",
    [
        ("My video\nabout tea\n0:04 boil\n", ("boil",)),
        ("CHAPTER01=00:00:04.000\nCHAPTER01NAME=boil\n", ("boil",)),
        ("label\nboil\nboil\npour\n", ("boil", "pour")),
        ("boil\nheat for 1:30\n", ("boil", "heat for 1:30")),
    ],
)
def test_a_text_file_among_others(tmp_path, text, steps):
    write(tmp_path / "LICENSE.labels.txt", "MIT License\n")
    write(tmp_path / "cooks.csv", "video,cook\nv1,Ana\n")
    write(tmp_path / "tea/v1.txt", text)
    assert [(p.task, p.steps) for p in read_procedures(tmp_path)] == [("tea", steps)]


def test_a_folder_of_tables(tmp_path, caplog):
    write(tmp_path / "v1.csv", "frame,what\n" + "".join(f"{frame},boil\n" for frame in range(30)))
    with pytest.raises(InputError, match=r"found: frame, what\).*--columns step=NAME"):
        read_procedures(tmp_path)
    [found] = read_procedures(tmp_path, columns={"step": "what"})
    assert (found.video, found.steps) == ("v1", ("boil",)) and "30 rows are frames" in caplog.text


@pytest.mark.parametrize(
    "name, text",
    [
        ("v1.csv", "boil,0,1.5\npour,4,9\n"),
        ("v1.csv", "boil;0;1,5;\r\n\r\npour;4;9;\r\n"),
        ("v1.txt", "pour,4,9\nboil,0,1.5\n"),
        ("v1.txt", "0.000000\t1.500000\tboil\n4.000000\t9.000000\tpour\n"),
    ],
)
def test_a_table_with_no_header(tmp_path, caplog, name, text):
    write(tmp_path / name, text)
    for path in (tmp_path, tmp_path / name):
        [found] = read_procedures(path)
        assert (found.video, found.steps, found.spans) == ("v1", ("boil", "pour"), ((0, 1.5), (4, 9)))
    assert "has no header, and is read as" in caplog.text


@pytest.mark.parametrize(
    "text, message",
    [
        ("boil,0,4\npour,4,9\nstir,9,soon\n", "line 3: 'soon' is no time"),
        ("boil,0,4\npour,4,9\nstir,9,12,Ana\n", "line 3 has more cells"),
        ("1,0,4\n2,4,9\n", "has no header, add one"),
        ("v1,boil,0,4\nv1,pour,4,9\n", "has no header, add one"),
    ],
)
def test_a_table_with_no_header_is_refused_with_the_cause(tmp_path, text, message):
    write(tmp_path / "v1.csv", text)
    with pytest.raises(InputError, match=message):
        read_procedures(tmp_path)


def two_times(path, *pairs):
    write(path, table([["steps", "", clock(first), clock(second), "boil"] for first, second in pairs], "\t"))
    return read_procedures(path)[0].spans


@pytest.mark.parametrize("pairs", [[(1, 4), (6, 2)], [(0, 4), (4, 5), (9, 1)], [(4, 3), (9, 4)]])
def test_elans_durations_are_not_taken_for_ends(tmp_path, pairs):
    with pytest.raises(InputError, match="one may be the duration"):
        two_times(tmp_path / "v1.txt", *pairs)


def test_elans_two_times_are_begin_and_end_where_they_can_be_nothing_else(tmp_path):
    assert two_times(tmp_path / "v1.txt", (2, 4), (5, 9)) == ((2, 4), (5, 9))
    with pytest.raises(InputError, match="could be the end or the duration"):
        two_times(tmp_path / "v1.txt", (1, 4), (5, 9))


def test_elans_header_names_a_duration(tmp_path):
    write(tmp_path / "v1.txt", "Begin Time - msec\tDuration - msec\tsteps\n1000\t4000\tboil\n6000\t500\tpour\n")
    assert read_procedures(tmp_path)[0].spans == ((1, 5), (6, 6.5))


def test_a_folders_warnings_are_few(tmp_path, caplog):
    for number in range(20):
        write(tmp_path / f"v{number}.txt", "How to make tea\n" + chapters(""))
    assert len(read_procedures(tmp_path)) == 20
    assert caplog.text.count("with no chapter") == 3 and "17 more warning(s)" in caplog.text


def test_elan_tiers_and_offset(tmp_path):
    eaf = elan("v1")
    eaf.media_descriptors[0]["TIME_ORIGIN"] = "2000"
    eaf.add_tier("recipe")
    eaf.add_annotation("recipe", 0, 100_000, "soup")
    eaf.tiers["hands"][2]["PARENT_REF"] = "recipe"
    eaf.add_tier("verbs", parent="hands")
    eaf.add_ref_annotation("verbs", "hands", 1000, "heat")
    path = write(tmp_path / "labels.eaf", eaf)
    with pytest.raises(InputError, match=r"several tiers \(hands, recipe, verbs\).*--columns step=NAME"):
        read_procedures(path)
    [found] = read_procedures(path, columns={"step": "verbs", "task": "recipe"}, group="participant")
    assert (found.task, found.steps, found.spans, found.group) == ("soup", ("heat",), ((2.5, 92),), "Ana")


def test_via_marks_that_are_no_steps(tmp_path, caplog):
    project = via_project("v1")
    project["attribute"] = VIA_ATTRIBUTES | {"2": {"aname": "Task", "type": 1}}
    project["metadata"] |= {
        "whole": {"vid": "1", "z": [], "xy": [], "av": {"2": "soup"}},
        "box": {"vid": "1", "z": [3], "xy": [2, 0, 0, 9, 9], "av": {"1": "0"}},
        "bare": {"vid": "1", "z": [3, 4], "xy": [], "av": {"1": "_DEFAULT"}},
    }
    [found] = read_procedures(write(tmp_path / "via.json", project))
    assert (found.task, found.steps) == ("soup", NAMES) and "mark box" in caplog.text and "mark bare" in caplog.text


def test_label_studio_with_two_annotators(tmp_path):
    [task] = studio("v1")
    first = task["annotations"][0]
    second = first | {"completed_by": {"id": 2, "email": "ben@example.org"}, "result": first["result"][:1]}
    task["annotations"] += [second, first | {"completed_by": 3, "was_cancelled": True}]
    path = write(tmp_path / "export.json", [task])
    with pytest.raises(InputError, match=r"\(found: 1, ben@example.org\).*--columns annotator=NAME"):
        read_procedures(path)
    assert read_procedures(path, columns={"annotator": "1"})[0].steps == NAMES
    second["ground_truth"] = True
    assert read_procedures(write(path, [task]))[0].steps == NAMES[:1]


def test_a_timeline_has_no_times_without_its_rate(tmp_path, caplog):
    [found] = read_procedures(write(tmp_path / "export.json", studio("v1", TIMELINE[::-1])))
    assert (found.steps, found.spans) == (NAMES, None) and "--fps" in caplog.text


def test_boris_subjects_modifiers_and_points(tmp_path):
    project = boris("v1")
    project["behaviors_conf"]["3"] = {"code": "take", "type": "Point event"}
    project["observations"]["day 1"]["events"] += [[2, "Ben", "take", "cup|None", ""], [8, "Ben", "take", "tea", ""]]
    path = write(tmp_path / "kitchen.boris", project)
    with pytest.raises(InputError, match="--columns subject=NAME"):
        read_procedures(path)
    [ben] = read_procedures(path, columns={"subject": "Ben", "task": "recipe"}, group="subject")
    assert (ben.task, ben.group, ben.steps) == ("soup", "Ben", ("take cup", "take tea"))
    assert ben.spans == ((2, 8), (8, math.inf))
    [both] = read_procedures(path, columns={"subject": "Ana+Ben", "step": "behavior"})
    assert both.steps == ("boil water", "take", "take", "sauté", "pour") and both.spans[1] == (2, 2)


@pytest.mark.parametrize("lost, message", [(1, "has not started"), (2, "never stops")])
def test_boris_unpaired_states(tmp_path, lost, message):
    lines = boris_tabular("v1").splitlines()
    del lines[lost]
    with pytest.raises(InputError, match=message):
        read_procedures(write(tmp_path / "events.csv", "\n".join(lines)))


@pytest.mark.parametrize(
    "form, old, new",
    [
        ("boris_7.tsv", "sauté", "Saute\u0301"),
        ("boris_aggregated.tsv", "Ana", "ANA"),
        ("chapters.txt", "00:01:36", "\x1b[32m00:01:36"),
        ("subtitles.srt", "\n\n", "\n"),
        ("via_segments.csv", "CSV_HEADER", "Csv Header"),
    ],
)
def test_a_retyped_value_changes_nothing(tmp_path, form, old, new):
    [found] = read_procedures(write(tmp_path / form, FORMS[form]("v1").replace(old, new, 1)))
    assert (tuple(step.lower() for step in found.steps), found.spans) == (NAMES, SPANS)


@pytest.mark.parametrize("separator", [",", ";"])
def test_elan_text_saved_by_a_spreadsheet(tmp_path, separator):
    text = elan_text("v1").replace(".", "," if separator == ";" else ".").replace("\t", separator)
    assert read_procedures(write(tmp_path / "v1.csv", text))[0].spans == SPANS


@pytest.mark.parametrize(
    "form, old, new, message",
    [
        ("project.boris", '"code": "pour"', '"code": "tip"', "'pour' is not in the ethogram"),
        ("project.boris", '"time offset": 0.0', '"time offset": NaN', "time offset: 'nan' is no time"),
        ("studio.json", '"start": 0.5', '"start": null', "some steps"),
        ("studio.json", '"from_name": "tricks", ', "", "region 1 has no from_name"),
        ("via_segments.csv", ",0.5,", ",,", "some steps"),
        ("elan_columns.txt", "95500", "95.500", "ambiguous"),
        ("chapters.txt", "\n00:01:30", "\nat 00:01:30", "line 2.*not a time and a step"),
        ("subtitles.vtt", "00:01:35.500", "later", "line 6: can't read the cue"),
    ],
)
def test_a_damaged_step_is_refused(tmp_path, form, old, new, message):
    path = write(tmp_path / form, FORMS[form]("v1"))
    write(path, path.read_text(encoding="utf-8").replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_procedures(path)
