"""Downloads, against a server on this machine."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from procplan import load_corpus
from procplan.foundations.contents import file_digest
from procplan.inputs.downloads import SOURCES, Source, benchmark_folder, content_digest

FILES = {
    "crosstask/train_list.json": '[{"vid": "a", "task": "7"}]',
    "crosstask/test_list.json": "[]",
    "crosstask/crosstask_release/tasks_primary.txt": "7\nMake Tea\nlink\n2\nboil,pour\n\n",
    "crosstask/crosstask_release/annotations/7_a.csv": "1,0,4\n2,5,9\n",
    "niv/train70.json": json.dumps([{"feature": "/x/a.npy", "task_id": 0}]),
    "niv/test30.json": "[]",
    "niv/niv_task.json": '{"tea": []}',
    "niv/csvs/a.csv": "BOIL,0,4\nPOUR,5,9\n",
}


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, out):
        self.server.served.append(self.path)
        out.write(source.read(20 if self.server.cut and self.path.endswith(".zip") else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.make_archive(tmp_path / "release", "zip", tmp_path / "crosstask", "crosstask_release")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.served, server.cut, url = [], False, f"http://127.0.0.1:{server.server_port}"
        for name, annotations in {"crosstask": "release.zip", "niv": "niv"}.items():
            splits = {file: file_digest(tmp_path / name / file) for file in SOURCES[name].splits}
            source = Source(f"{url}/{name}", splits, f"{url}/{annotations}", content_digest(name, tmp_path / name))
            monkeypatch.setitem(SOURCES, name, source)
        monkeypatch.delenv("PROCPLAN_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["crosstask", "niv"])
def test_downloads_once(server, cli, name):
    assert "%|" in cli(f"download {name}").err
    requests = len(server.served)
    assert load_corpus(name).procedures[0].steps == ("boil", "pour") and len(server.served) == requests


def test_a_cut_off_download_goes_on_later(server, cli):
    server.cut = True
    assert "Can't download crosstask" in cli("download crosstask", status=2).err
    server.cut, server.served = False, []
    assert len(load_corpus("crosstask")) == 1 and server.served == ["/release.zip"]


@pytest.mark.parametrize("file", ["niv/train70.json", "niv/csvs/a.csv"])
def test_a_changed_file_is_refused_and_not_kept(server, cli, tmp_path, file):
    (tmp_path / file).write_text(FILES[file].replace("0", "1"))
    assert "match" in cli("download niv", status=2).err
    (tmp_path / file).write_text(FILES[file])
    assert len(load_corpus("niv")) == 1


def test_offline_says_which_files_go_where(server, cli):
    server.shutdown()
    server.server_close()
    message = cli("describe --data crosstask", status=2).err
    assert all(word in message for word in ("$PROCPLAN_DATA/crosstask", "train_list.json", "crosstask_release/"))


def test_a_mistyped_data_folder_starts_no_download(server, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PROCPLAN_DATA", str(tmp_path / "dat"))
    assert "no such folder" in cli("describe --data niv", status=2).err and not server.served


def test_pinned_files_in_subfolders(server, tmp_path, monkeypatch):
    step = {"description": "boil", "start_time": 0, "end_time": 4}
    recording = {"activity_name": "Tea", "person_id": 3, "steps": [step, step | {"start_time": -1, "end_time": -1}]}
    contents = [{"1_1": recording}, {"train": [], "val": ["1_1"], "test": []}, []]
    folder = tmp_path / "published"
    for name, content in zip(SOURCES["captaincook4d"].splits, contents, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    pinned = {name: file_digest(folder / name) for name in SOURCES["captaincook4d"].splits}
    url = f"http://127.0.0.1:{server.server_port}/published"
    (folder / "task_graphs").mkdir()
    (folder / "task_graphs/tea.json").write_text('{"steps": {"1": "boil"}, "edges": []}')
    source = Source(url, pinned, f"{url}/task_graphs", content_digest("captaincook4d", folder))
    monkeypatch.setitem(SOURCES, "captaincook4d", source)
    [tea] = load_corpus("captaincook4d").procedures
    assert (tea.steps, tea.group, tea.split) == (("boil",), "3", "train")
    assert (benchmark_folder("captaincook4d") / "task_graphs/tea.json").is_file()
