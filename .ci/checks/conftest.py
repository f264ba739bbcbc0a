"""A scratch folder in which each check runs the binary, and whatever else it starts."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

GEMSBOK = os.environ["GEMSBOK"]
SHARED = Path(os.environ["SHARED"]).resolve()
DATA = SHARED / "data"
ROOT = Path(__file__).resolve().parents[2]
SAMPLES = {app: ROOT / "apps/src" / app / "sample.csv" for app in ("recommend", "als", "kmeans", "rdf", "boost")}
UNSCORED = "-D oryx.ml.eval.test-fraction=0"
STILL = "-D oryx.batch.build-on-growth=false"


def until(poll, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if outcome := poll():
                return outcome
        time.sleep(0.05)
    raise TimeoutError


def free_port():
    """A port below the system's own range, which is also free 100 and 10,000 higher."""
    while True:
        port = random.randrange(12_000, 20_000)
        with contextlib.suppress(OSError):
            for offset in (0, 100, 10_000):
                socket.create_server(("127.0.0.1", port + offset)).close()
            return port


class Process:
    def __init__(self, command, folder, url_file=None):
        self.log_file = folder / f"log-{time.monotonic_ns()}"
        self.url_file = url_file
        with self.log_file.open("w") as log:
            self.child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)

    @property
    def url(self):
        return until(lambda: self.url_file.read_text().strip())

    def log(self):
        return self.log_file.read_text()

    def ready(self, seconds=90):
        until(lambda: requests.get(f"{self.url}/ready").ok, seconds)
        return self

    def json(self, path):
        response = requests.get(self.url + path, headers={"accept": "application/json"})
        assert response.ok, response.text
        return response.json()

    def post(self, path, body="", **options):
        return requests.post(self.url + path, data=body, **options)

    def kill(self):
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def shell(self, command, **options):
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False, timeout=300, **options
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def run(self, arguments):
        return self.shell([GEMSBOK, *arguments.split()])

    def peer(self, arguments):
        """Runs one of the peers' scripts, and returns the JSON that it prints."""
        script, *rest = arguments.split()
        lines = self.shell(["python", "-B", SHARED / "peers" / script, *rest]).splitlines()
        return json.loads(lines[-1]) if lines and lines[-1].startswith("{") else None

    def spawn(self, command, url_file=None):
        self.processes.append(Process(command, self.folder, url_file))
        return self.processes[-1]

    def start(self, arguments, folder="d", prefix=()):
        url_file = self.folder / folder / "serving.url"
        url_file.unlink(missing_ok=True)
        return self.spawn([*prefix, GEMSBOK, *arguments.split(), "--dir", folder, "--port", "0"], url_file)

    def serve(self, arguments):
        return self.start(f"{arguments} --serve").ready()

    def train(self, app, own, shared, shape):
        """Runs an app command on the workers or processes that `shape` names."""
        if shape == "-n 2":
            (self.folder / "hosts").write_text(f"127.0.0.1:{free_port()}\n127.0.0.1:{free_port()}\n")
            shape = "-n 2 -w 1 -h hosts"
            self.start(f"{app} {shared} {shape} -p 1", "unused")
        return json.loads(self.run(f"{app} {own} {shared} {shape} --json"))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    for process in site.processes:
        process.kill()
        print(process.child.args, process.log()[-2000:])
