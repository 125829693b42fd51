"""procplan as a service: on a pipe, over HTTP, and in a browser."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from procplan import TaskGraph, load_corpus
from procplan.front_ends.server import make_app

HOSTILE = "<img src=x onerror=document.title='owned'>"


@contextmanager
def running(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "procplan", *map(str, words)], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    "command, query, key",
    [("plan", {"start": "boil", "goal": "drink"}, "plans"), ("check", {"steps": ["drink", "boil"]}, "mistakes")],
)
def test_a_line_is_answered_while_the_input_is_still_open(tea, command, query, key):
    with running(command, "--data", tea.table, "--queries", "-") as process:
        for line, expected in [(json.dumps(query), key), ("{broken", "error"), (json.dumps(query), key)]:
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())[expected]


def test_the_command_listens_on_this_machine_and_answers_as_the_command_line_does(cli, tea, tmp_path):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    with running("serve", "--model", tmp_path / "m", "--port", 0) as process:
        address, port = re.search(r"(http://127\.0\.0\.1:(\d+))", process.stderr.readline()).groups()

        def ask(path, request):
            return json.load(build_opener(ProxyHandler({})).open(f"{address}/{path}", json.dumps(request).encode()))

        model = f"--model {tmp_path}/m --json"
        assert ask("plan", {"start": "boil", "goal": "drink"}) == json.loads(
            cli(f"plan {model} --start boil --goal drink").out
        )
        assert ask("check", {"steps": ["drink", "boil"]}) == json.loads(cli(f"check {model} drink boil").out)
        lines = cli(f"follow {model} {tea.features}/v9.npy").out.splitlines()
        assert ask("follow", {"rows": np.load(tea.features / "v9.npy").tolist()})["reports"] == list(
            map(json.loads, lines)
        )
        assert "Choose another" in cli(f"serve --model {tmp_path}/m --port {port}", status=2).err


@pytest.mark.parametrize(
    "path, request_",
    [
        ("plan", []),
        ("plan", {"start": "boil", "gaol": "drink"}),
        ("plan", {"start": [[1], [1, 2]], "goal": "drink"}),
        ("plan", {"start": [1, 2], "goal": "drink"}),
        ("plan", {"start": [None] * 7, "goal": "drink"}),
        ("plan", {"start": "data:image/png;base64,!!", "goal": "drink"}),
        ("plan", {"start": "data:image/png;base64,AAAA", "goal": "drink"}),
        ("plan", {"start": "FEATURES", "goal": "drink"}),
        ("plan", {"start": "boil", "goal": "drink", "top": 10**9}),
        ("check", {"steps": "boil"}),
        ("follow", {"rows": ["FEATURES"]}),
        ("follow", {"rows": [[0] * 7], "next": "many"}),
        ("follow", {"rows": [[0] * 7], "session": ["x"]}),
        ("follow", {"rows": [[0] * 7], "sesion": "x"}),
        ("follow", {"rows": [[0] * 7], "next": 100, "top": 1000}),
        ("check", {"steps": ["boil"], "onlin": True}),
    ],
)
def test_a_bad_request_gets_its_reason(tea, path, request_):
    from starlette.testclient import TestClient

    client = TestClient(make_app(TaskGraph().fit(load_corpus(tea.table, features=tea.features))), "http://localhost")
    response = client.post(f"/{path}", content=json.dumps(request_).replace("FEATURES", str(tea.features / "v0.npy")))
    assert response.status_code == 400 and response.json()["error"]


@pytest.fixture
def served(cli, tea, tmp_path):
    """The command, on a free port, with one other name and one other origin allowed."""
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    flags = ("--port", 0, "--allow-host", "Proxy.test", "--allow-origin", "https://site.test/")
    with running("serve", "--model", tmp_path / "m", *flags) as process:
        process.port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
        yield process


def send(process, path, request, **headers):
    connection = HTTPConnection("127.0.0.1", process.port, timeout=60)
    connection.request("POST", path, json.dumps(request), headers)
    return connection


def test_only_the_allowed_names_and_origins_are_answered(served):
    def ask(**headers):
        return send(served, "/check", {"steps": ["boil"]}, **headers).getresponse()

    assert ask(Host="proxy.test", Origin="https://proxy.test").status == 200
    assert ask(Origin="https://site.test").getheader("Access-Control-Allow-Origin") == "https://site.test"
    for headers in ({"Host": "other.test"}, {"Origin": "https://other.test"}, {"Origin": "http://localhost:1"}):
        response = ask(**headers)
        assert response.status == 403 and "--allow-" in json.load(response)["error"]


def test_idle_connections_and_long_work_hold_nobody_up(served, tea):
    rows = np.load(tea.features / "v9.npy").tolist()
    idle = [socket.create_connection(("127.0.0.1", served.port), timeout=60) for _ in range(40)]
    session = json.load(send(served, "/follow", {"rows": rows[:2], "next": 10}).getresponse())["session"]
    send(served, "/follow", {"session": session, "rows": rows * 180}).close()
    after = json.load(send(served, "/follow", {"session": session, "rows": rows[2:3]}).getresponse())
    assert after["reports"][0]["time"] == 2  # nothing is kept of a request whose client has gone
    assert idle[0].recv(1) == b""

    waiting = send(served, "/follow", {"session": session, "rows": rows * 180})
    assert send(served, "/check", {"steps": ["boil"]}).getresponse().status == 200
    served.terminate()
    served.wait(30)
    for connection in (*idle, waiting):
        connection.close()


def test_a_new_session_evicts_no_live_one(tea, monkeypatch):
    from starlette.testclient import TestClient

    client = TestClient(make_app(TaskGraph().fit(load_corpus(tea.table, features=tea.features))), "http://localhost")
    request = {"rows": np.load(tea.features / "v9.npy")[:1].tolist()}
    first, *_, refused = (client.post("/follow", json=request) for _ in range(65))
    assert refused.status_code == 503 and refused.headers["Retry-After"] and refused.json()["error"]
    assert client.post("/follow", json=request | {"session": first.json()["session"]}).status_code == 200
    monkeypatch.setattr("procplan.front_ends.service._IDLE_SECONDS", 0)
    assert client.post("/follow", json=request).status_code == 200


def test_serving_where_a_loop_runs_as_in_a_notebook(tea):
    program = f"""
import asyncio, procplan
from procplan.front_ends.server import serve
async def cell(): serve(procplan.TaskGraph().fit(procplan.load_corpus({str(tea.table)!r})), port=0)
asyncio.new_event_loop().run_until_complete(cell())"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as process:
        try:
            process.port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
            assert send(process, "/plan", {"start": "boil", "goal": "drink"}).getresponse().status == 200
        finally:
            process.kill()
