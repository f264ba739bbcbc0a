"""A server's process, its temporary folder and its log."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO, NamedTuple

from ._errors import StartError

SERVING = re.compile(r"serving at (http\S+)/(;|$)")


class Entry(NamedTuple):
    level: str
    message: str


def installed_binary() -> Path:
    """The binary that was installed with this package. PATH may lack it, or have another version."""
    try:
        files = importlib.metadata.files("gemsbok") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == "gemsbok" and (path := Path(file.locate())).is_file():
            return path.resolve()
    raise StartError("the gemsbok binary is not installed; install the package with pip, or pass `binary`")


class Process:
    """Has a temporary folder from the start, and a server once it is run."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gemsbok-"))
        # It has no name, so it outlasts the folder and goes with this process.
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._guards: list[subprocess.Popen[bytes]] = []
        self._entries: list[Entry] = []
        self._read_bytes = 0
        self._url: str | None = None
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, _release, os.getpid(), self._guards, self.folder, self._log)

    def run(self, command: list[str]) -> None:
        guard = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_guard.py"))]
        # In a session of its own, it is spared when Ctrl-C interrupts a cell.
        started = subprocess.Popen(
            [*guard, str(os.getpid()), str(self.folder), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            env=os.environ | {"TMPDIR": str(self.folder)},
            start_new_session=True,
        )
        self._guards.append(started)

    def stop(self) -> None:
        self.entries()
        with self._lock:
            self._finalizer()

    def ending(self) -> str | None:
        """Why the server has ended, in its own words; None while it runs."""
        if not self._finalizer.alive:
            return "the server was closed"
        if (code := self._guards[0].poll()) is None:
            return None
        errors = [entry.message for entry in self.entries() if entry.level == "ERROR"]
        return "\n".join(errors) or f"the server ended with exit code {code}"

    def url(self) -> str | None:
        """The latest address. A serving layer that is restarted on port 0 gets another."""
        self.entries()
        return self._url

    def entries(self) -> list[Entry]:
        """The log so far."""
        with self._lock:
            if not self._log.closed:
                unread = os.fstat(self._log.fileno()).st_size - self._read_bytes
                lines, end, _ = os.pread(self._log.fileno(), unread, self._read_bytes).rpartition(b"\n")
                self._read_bytes += len(lines + end)
                for entry in map(_parse, lines.splitlines()):
                    self._entries.append(entry)
                    if entry.level == "INFO" and (serving := SERVING.match(entry.message)):
                        self._url = serving[1]
            return self._entries


def _parse(line: bytes) -> Entry:
    try:
        fields = json.loads(line)
        return Entry(fields["level"], fields["message"])
    except (ValueError, LookupError, TypeError):
        # A wrong option or a panic is reported in plain text.
        return Entry("ERROR", line.decode(errors="replace"))


def _release(owner: int, guards: list[subprocess.Popen[bytes]], folder: Path, log: IO[bytes]) -> None:
    # A forked worker that ends must leave its parent's server alone.
    if os.getpid() != owner:
        return
    for guard in guards:
        guard.terminate()
        guard.wait()
    shutil.rmtree(folder, ignore_errors=True)
    log.close()
