"""Runs a server until told to stop or until its owner dies, and then removes its temporary folder.

It is a process of its own, since a kernel that is killed can clean nothing up.
Usage: _guard.py OWNER_PID FOLDER COMMAND...
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

POLL_SECONDS = 0.05
# A server ends within 5 s of SIGTERM.
STOP_SECONDS = 6


def guard(owner: int, folder: str, command: list[str]) -> int:
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        server = subprocess.Popen(command, process_group=0)
        cleanup.callback(stop, server)
        while not signals and os.getppid() == owner:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return server.wait(POLL_SECONDS)
    return 0


def stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.wait(STOP_SECONDS)
    # The layers of a server that was killed may still be writing.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
