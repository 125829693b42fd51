"""Nothing is scored on what it was fitted on."""

import json
import random
import shutil
from collections import Counter, defaultdict

import pytest

from procplan import CountTable, InputError, TaskGraph, evaluate, load_corpus


def performance(number):
    """Each has its own order of steps and its own times, so a model that knows it has seen it."""
    rng = random.Random(number)
    ends = [0]
    for _ in range(7):
        ends.append(ends[-1] + rng.randint(3, 40))
    return list(zip(rng.sample([f"step {n}" for n in range(15)], 7), ends, ends[1:], strict=False))


def write(path, videos, timed=True, **columns):
    """`videos` are (name, performance, the camera's delay); each of `columns` is a function of name and performance."""
    rows = [["video", "task", "step", *(["start", "end"] if timed else []), *columns]]
    for name, number, delay in videos:
        for step, start, end in performance(number):
            times = [start + delay, end + delay] if timed else []
            rows.append([name, "t", step, *times, *(value(name, number) for value in columns.values())])
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


ONE_VIEW = [(f"r{n}", n, 0) for n in range(20)]


def scores_of(cli, line):
    return json.loads(cli(f"evaluate {line} --json").out)


def sides(corpus):
    return {procedure.video: procedure.split for procedure in corpus.procedures}


def counted_success(train, test):
    """The count table's success on windows of three, where training has the ends. Others count as either."""
    middles = defaultdict(Counter)
    for steps in train:
        for first, middle, last in zip(steps, steps[1:], steps[2:], strict=False):
            middles[first, last][middle] += 1
    windows = [window for steps in test for window in zip(steps, steps[1:], steps[2:], strict=False)]
    surely_wrong = sum((a, c) in middles and b not in middles[a, c] for a, b, c in windows)
    return len(windows), 100 * (1 - surely_wrong / len(windows))


@pytest.mark.parametrize("scored", ["", "--split validation", "--next 1"])
def test_a_model_of_all_the_videos_is_not_scored(cli, tmp_path, scored):
    cli(f"train task-graph --data {write(tmp_path / 'steps.csv', ONE_VIEW)} --out {tmp_path}/m")
    horizon = "" if "next" in scored else "--horizon 3"
    assert "trained on all" in cli(f"evaluate --model {tmp_path}/m {horizon} {scored}", status=2).err


def test_only_the_videos_that_came_later_are_scored(cli, tmp_path):
    table = write(tmp_path / "steps.csv", ONE_VIEW)
    cli(f"train count-table --data {table} --out {tmp_path}/m")
    write(table, [(f"r{n}", n, 0) for n in range(40)])
    in_test = [int(video[1:]) for video, split in sides(load_corpus(table)).items() if split == "test"]
    steps = [[step for step, *_ in performance(n)] for n in range(40)]
    windows, at_best = counted_success(steps[:20], [steps[n] for n in in_test if n >= 20])
    scores = scores_of(cli, f"--model {tmp_path}/m --horizon 3")
    assert (scores["n"], scores["training_videos_left_out"]) == (windows, sum(n < 20 for n in in_test))
    assert scores["sr"] <= at_best < 80


def test_a_video_keeps_its_side_as_others_are_added(tmp_path):
    earlier, held = {}, set()
    for count in range(12, 40):
        corpus = load_corpus(write(tmp_path / "steps.csv", [(f"r{n}", n, 0) for n in reversed(range(count))]))
        validation = {procedure.video for procedure in corpus.for_validation().test.procedures}
        assert earlier.items() <= sides(corpus).items() and (not held or validation & earlier.keys() == held)
        earlier, held = sides(corpus), validation


SEVERAL_NAMES = {
    "cameras": ([(f"r{n}_cam{k}", n, 0) for n in range(20) for k in range(3)], True),
    "cameras with no times": ([(f"r{n}_cam{k}", n, 0) for n in range(20) for k in range(3)], False),
    "other clocks and names": ([(f"clip {3 * n + k}", n, 2.3 * k) for n in range(20) for k in range(3)], True),
    "extensions": ([(f"r{n}{ending}", n, 0) for n in range(20) for ending in ("", ".mp4")], False),
}


@pytest.mark.parametrize("videos, timed", SEVERAL_NAMES.values(), ids=SEVERAL_NAMES)
def test_a_recording_is_on_one_side_whatever_its_names(cli, tmp_path, videos, timed):
    number_of = {name: number for name, number, _ in videos}
    corpus = load_corpus(write(tmp_path / "steps.csv", videos, timed))
    validating = corpus.for_validation()
    for parts in ([*corpus.train.carve_validation(), corpus.test], [validating.train, validating.test, corpus.test]):
        numbers = [{number_of[procedure.video] for procedure in part.procedures} for part in parts]
        assert all(numbers) and sum(map(len, numbers)) == 20
    assert evaluate(CountTable().fit(corpus.train), corpus.test, 4).sr < 15

    write(tmp_path / "given.csv", videos, timed, split=lambda name, _: "test" if name == videos[0][0] else "train")
    assert "One recording is divided" in cli(f"describe --data {tmp_path}/given.csv", status=2).err
    cli(f"describe --data {tmp_path}/given.csv --group-pattern '.*'")


def test_a_model_knows_its_videos_with_an_extension(cli, tmp_path):
    cli(f"train task-graph --data {write(tmp_path / 'a.csv', ONE_VIEW, timed=False)} --out {tmp_path}/m")
    renamed = write(tmp_path / "b.csv", [(f"{name}.MP4", n, 0) for name, n, _ in ONE_VIEW], timed=False)
    assert "trained on all" in cli(f"evaluate --model {tmp_path}/m --data {renamed} --horizon 3", status=2).err


def test_a_copy_of_a_file_is_one_recording_whatever_its_labels(cli, tea):
    shutil.copy(tea.features / "v0.npy", tea.features / "v10.npy")
    assert "'v0' is in train and 'v10' in test" in cli(f"describe {tea.flags}", status=2).err


@pytest.mark.parametrize("seed", range(12))
def test_no_scored_window_is_of_a_fitted_recording(tmp_path, seed):
    rng = random.Random(seed)

    def shuffled_views(numbers):
        """Each performance once to three times, under names and clocks that have nothing to do with it."""
        repeated = [number for number in numbers for _ in range(rng.randint(1, 3))]
        videos = [(f"{rng.random():.8f}", number, rng.choice([0, round(rng.uniform(0, 30), 1)])) for number in repeated]
        return rng.sample(videos, len(videos))

    first, later = shuffled_views(range(15)), shuffled_views(rng.sample(range(40), 30))
    later += rng.sample(first, 5)
    number_of = {name: number for name, number, _ in first + later}
    corpus = load_corpus(write(tmp_path / "first.csv", first), seed=seed)
    fitted_on = rng.choice([corpus, corpus.train, corpus.for_validation().train])
    planner = CountTable().fit(fitted_on)
    fitted = {number_of[procedure.video] for procedure in fitted_on.procedures}

    grown = load_corpus(write(tmp_path / "later.csv", later), seed=rng.randrange(3))
    for part in (grown, grown.test, grown.train):
        scored = {number_of[prediction.video] for prediction in evaluate(planner, part, 3).predictions}
        assert scored == {number_of[procedure.video] for procedure in part.procedures} - fitted


def state_by_column(folder):
    return write(folder / "steps.csv", ONE_VIEW, set=lambda _, n: "Test" if n >= 14 else "Train")


def state_by_flag(folder):
    return write(folder / "steps.csv", ONE_VIEW, is_test=lambda _, n: int(n >= 14))


def state_by_files(folder):
    write(folder / "steps_train.csv", ONE_VIEW[:14])
    return write(folder / "steps_test.csv", ONE_VIEW[14:]).parent


def state_by_lists(folder):
    for name, videos in {"train.txt": ONE_VIEW[:14], "test.txt": ONE_VIEW[14:]}.items():
        (folder / name).write_text("\n".join(video for video, *_ in videos))
    return write(folder / "steps.csv", ONE_VIEW)


@pytest.mark.parametrize("state", [state_by_column, state_by_flag, state_by_files, state_by_lists])
def test_a_split_that_the_data_states_is_used(tmp_path, state):
    assert sides(load_corpus(state(tmp_path))) == {f"r{n}": "test" if n >= 14 else "train" for n in range(20)}


def test_several_folds_are_pooled_or_one_is_chosen(cli, tmp_path):
    table = write(tmp_path / "steps.csv", ONE_VIEW)
    for fold in (1, 2):
        (tmp_path / f"fold{fold}.txt").write_text(f"r{fold}\nr1{fold}")
    line = f"--method chain --horizon 3 --data {table}"
    assert scores_of(cli, line)["n"] == 2 * scores_of(cli, f"{line} --test-list {tmp_path}/fold1.txt")["n"] == 20
    assert "20 procedures" in cli(f"train chain --data {table} --out {tmp_path}/m").out
    assert "belongs to one" in cli(f"evaluate --model {tmp_path}/m --horizon 3", status=2).err
    (tmp_path / "fold3.txt").write_text("r1\nr3")
    assert "'r1' is tested in several folds" in cli(f"evaluate {line}", status=2).err


def test_a_misspelt_test_video_is_not_trained_on(tmp_path):
    (tmp_path / "held").write_text("r14\nr_15")
    with pytest.raises(InputError, match="name no video of the data, such as 'r_15'"):
        load_corpus(write(tmp_path / "steps.csv", ONE_VIEW), test_list=tmp_path / "held")


@pytest.mark.parametrize("column, flags", [("group", {}), ("Participant ID", {}), ("who", {"group": "who"})])
def test_a_group_is_on_one_side(tmp_path, column, flags):
    table = write(tmp_path / "steps.csv", [(f"r{n}", n, 0) for n in range(60)], **{column: lambda _, n: f"P{n // 3}"})
    corpus = load_corpus(table, **flags)
    people = [
        {int(p.video[1:]) // 3 for p in part.procedures} for part in (*corpus.train.carve_validation(), corpus.test)
    ]
    assert all(people) and sum(map(len, people)) == 20


def test_a_group_cannot_be_promised_and_divided(cli, tmp_path):
    table = write(tmp_path / "steps.csv", ONE_VIEW, person=lambda _, n: f"P{n // 2}")
    (tmp_path / "held").write_text("r7")
    line = f"describe --data {table} --group person"
    assert "'P3' is divided" in cli(f"{line} --test-list {tmp_path}/held", status=2).err
    assert "by-window" in cli(f"{line} --split-by window", status=2).err
    assert "--group-pattern" in cli("describe --group person", status=2).err


def test_a_model_remembers_its_list(cli, tmp_path):
    (tmp_path / "held").write_text("./data/groundTruth/r0.txt\n")
    table = write(tmp_path / "steps.csv", ONE_VIEW)
    assert "19 procedures" in cli(f"train task-graph --data {table} --test-list {tmp_path}/held --out {tmp_path}/m").out
    scores = scores_of(cli, f"--model {tmp_path}/m --horizon 7")
    assert (scores["n"], scores["intervals"]) == (1, {})
    assert "trained on all 19" in cli(f"evaluate --model {tmp_path}/m --horizon 7 --train-list {tmp_path}/held", 2).err
    with pytest.raises(InputError, match="in both"):
        load_corpus(table, train_list=tmp_path / "held", test_list=tmp_path / "held")


@pytest.mark.parametrize("change", ["--horizon 3", "--horizon 5", "--split-seed 1", "--split-by video"])
def test_a_by_window_model_is_scored_only_on_its_own_test_windows(cli, tmp_path, change):
    cli(f"train task-graph --split-by window --horizon 4 --out {tmp_path}/m")
    assert "By window" in cli(f"evaluate --model {tmp_path}/m").out
    assert "this very --horizon" in cli(f"evaluate --model {tmp_path}/m {change}", status=2).err


def test_the_split_by_window_marks_every_table(cli, tmp_path):
    assert "By window" in cli(f"benchmark --method chain --horizon 3 --split-by window --out {tmp_path}/b").out
    for name in ("paper.md", "paper.tex", "tables.md", "tables.tex"):
        lines = (tmp_path / "b" / name).read_text().splitlines()
        assert any("By window" in line and not line.startswith("%") for line in lines)


def test_endpoints_of_training_videos_are_left_out(cli, tea, tmp_path):
    true = {"start": "boil", "goal": "steep", "true": ["boil", "pour", "steep"]}
    (tmp_path / "ends.jsonl").write_text("\n".join(json.dumps(true | {"video": name}) for name in ("V0.mp4", "v9")))
    scores = scores_of(cli, f"--method task-graph --data {tea.table} --endpoints {tmp_path}/ends.jsonl")
    assert (scores["n"], scores["training_videos_left_out"]) == (1, 1)


def test_a_few_videos_give_no_interval(cli, tea):
    corpus = load_corpus(tea.table, features=tea.features)
    assert evaluate(TaskGraph().fit(corpus.train), corpus.test, 3).intervals == {}
    for command in ("evaluate --method task-graph --segments", "benchmark --against chain --horizon 3"):
        assert "100.0 to" not in (printed := cli(f"{command} {tea.flags}").out) and "[" not in printed
