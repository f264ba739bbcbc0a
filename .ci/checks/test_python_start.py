"""However a server that Python started comes to its end, it leaves no process and no folder."""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

import gemsbok
import pandas as pd
import pytest
from conftest import GEMSBOK, ROOT, until

pytestmark = pytest.mark.filterwarnings("ignore::gemsbok.ServerWarning")
EVENTS = [{"user": f"u{user}", "item": f"i{(user + step) % 9}"} for user in range(20) for step in range(4)]


class Traces:
    def __init__(self, folder):
        self.folder = folder

    def processes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.folder}/gemsbok-".encode() in (process / "environ").read_bytes():
                    found.append(int(process.name))
        return found

    def all(self):
        return [*self.processes(), *self.folder.iterdir()]


@pytest.fixture
def traces(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return Traces(folder)


def start(app="wordcount", data=("a b",), **options):
    return gemsbok.start(app, data, workers=1, binary=GEMSBOK, **options)


def kernel(site, code):
    """A Python process of its own, in a session of its own, as a notebook's kernel is."""
    head = f"import sys; sys.path.insert(0, {str(ROOT / 'python')!r}); import gemsbok, os, time; BINARY = {GEMSBOK!r}\n"
    return site.spawn([sys.executable, "-u", "-c", head + code])


def test_two_servers_keep_apart_and_a_with_block_leaves_nothing(traces):
    with pytest.raises(ZeroDivisionError), start() as one, start(data=None, sample=True) as other:
        assert one.word_counts() == {"a": 1, "b": 1} != other.word_counts()
        # A guard, a supervisor and three layers each.
        assert len(traces.processes()) == 10
        raise ZeroDivisionError
    assert traces.all() == []
    with pytest.raises(gemsbok.Unreachable, match="closed"):
        one.word_counts()


def test_a_server_that_is_forgotten_ends(traces):
    server = start()
    assert traces.processes()
    del server
    assert traces.all() == []


@pytest.mark.parametrize(
    ("app", "data", "options", "message"),
    [
        ("als", "no such file.csv", {}, "no such file.csv"),
        ("als", [], {}, "holds no records"),
        ("als", EVENTS, {"settings": {"als.iteration": 3}}, "oryx.als.iteration"),
        ("alz", EVENTS, {}, "unrecognized subcommand 'alz'"),
        ("boost", [{"a": 1, "b": 2}], {"target": "-c"}, '"-c"'),
        ("als", None, {"sample": True, "settings": {"ml.eval.threshold": 2}}, "threshold"),
    ],
)
def test_a_start_that_fails_raises_the_servers_message(traces, app, data, options, message):
    with pytest.raises(gemsbok.StartError, match=message):
        start(app, data, **options)
    assert traces.all() == []


def test_a_directory_keeps_the_state_and_a_start_waits_for_new_data(traces, tmp_path):
    generations = []
    for data in (["a b"], ["a b"], None, ["a c"]):
        with start(data=data, directory=tmp_path / "my state") as server:
            generations.append((server.status()["generation"], server.word_count("a")))
    assert generations == [(1, 1), (1, 1), (1, 1), (2, 2)] and traces.all() == []


def test_a_server_with_no_data_starts_and_the_client_follows_a_restart():
    with start(data=None) as server:
        server.add_line("a b", wait=False)
        until(server.is_ready)
        os.kill(server.status()["layers"]["serving"]["pid"], signal.SIGKILL)
        assert server.word_count("a") == 1


def test_a_table_may_come_after_the_start():
    rows = pd.DataFrame({"x": x, "zip": x % 2, "a, b": x % 3, "y": "high" if x > 50 else "low"} for x in range(100))
    with start("rdf", None, target="y", categorical="zip") as server:
        with pytest.raises(gemsbok.Refused, match='"y"'):
            server.train(rows.drop(columns="y"))
        assert not server.is_ready() and server.train(rows.astype({"a, b": "category"})) == 100 and server.is_ready()
        kinds = [column["kind"] for column in server.summary()["fields"]["schema"]]
        assert kinds == ["numeric", "categorical", "categorical", "categorical"]
        assert server.predict(rows.iloc[[3, 97]]).tolist() == ["low", "high"]
        assert server.train(rows.head(2)) == 2


def test_a_killed_kernel_leaves_nothing_but_an_interrupt_or_a_fork_spares_the_server(site, traces):
    code = """
server = gemsbok.start("wordcount", ["a b"], workers=1, binary=BINARY)
if os.fork() == 0:
    sys.exit()
os.wait()
try:
    print("started")
    time.sleep(90)
except KeyboardInterrupt:
    server.build()
    print("counted", server.word_count("a"))
    time.sleep(90)
"""
    process = kernel(site, code)
    until(lambda: "started" in process.log())
    os.killpg(process.child.pid, signal.SIGINT)
    until(lambda: "counted 1" in process.log())
    assert traces.processes()
    process.kill()
    until(lambda: traces.all() == [])


def test_ctrl_c_during_a_start_leaves_nothing(site, traces):
    # The server waits for this file's end for ever.
    os.mkfifo(site.folder / "endless")
    code = """
try:
    gemsbok.start("wordcount", "endless", binary=BINARY)
except KeyboardInterrupt:
    print("interrupted")
    time.sleep(90)
"""
    process = kernel(site, code)
    with open(site.folder / "endless", "w"):
        os.killpg(process.child.pid, signal.SIGINT)
        until(lambda: "interrupted" in process.log())
    assert traces.all() == []
