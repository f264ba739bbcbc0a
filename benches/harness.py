"""Runs the release binary and the peers' scripts for the benchmarks."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

GEMSBOK = os.environ.get("GEMSBOK", str(Path(__file__).resolve().parents[1] / "target/release/gemsbok"))
UNSCORED = "-D oryx.ml.eval.test-fraction=0"
NO_GROWTH_BUILDS = "-D oryx.batch.build-on-growth=false"


def run(arguments: str) -> str:
    command = [GEMSBOK, *arguments.split()]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, check=True).stdout


def result(arguments: str) -> Any:
    return json.loads(run(f"{arguments} --json"))


def peer(folder: Path, arguments: str) -> Any:
    """The JSON that one of the peers' scripts prints last, if any."""
    script, *rest = arguments.split()
    lines = subprocess.check_output([sys.executable, "-B", folder / script, *rest], text=True).splitlines()
    return json.loads(lines[-1]) if lines and lines[-1].startswith("{") else None


def request(url: str, body: bytes | None = None) -> Any:
    with urllib.request.urlopen(urllib.request.Request(url, body, {"accept": "application/json"})) as response:
        return json.load(response) if response.headers.get_content_type() == "application/json" else None


@contextlib.contextmanager
def served(arguments: str, folder: Path, probe: str = "ready") -> Iterator[tuple[str, float]]:
    """Yields a server's address, and the seconds from its start until it was ready."""
    url_file = folder / "serving.url"
    url_file.unlink(missing_ok=True)
    started = time.monotonic()
    command = [GEMSBOK, *arguments.split(), "--port", "0", "--dir", str(folder)]
    command += [] if arguments.startswith("serving") else ["--serve"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            try:
                url = url_file.read_text().strip()
                request(f"{url}/{probe}")
                break
            except (OSError, ValueError):
                time.sleep(0.01)
        else:
            raise RuntimeError(f"{command} ended")
        yield url, time.monotonic() - started
    finally:
        server.terminate()
        server.wait()


def memory_mb(pid: int, field: str = "VmRSS") -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024
