"""Waits until a server that was just started answers from its data."""

import datetime
import re
import time
from typing import Any

from ._errors import StartError, Unreachable, warn
from ._process import Process
from ._transport import Transport

POLL_SECONDS = 0.05
STORED = re.compile(r": stored \d+ records$")


def await_address(process: Process) -> None:
    while (url := process.url()) is None:
        _pause(process)
    if url.startswith("https:"):
        raise StartError("`start` cannot use TLS; run the `gemsbok` command, and `connect` to it with a `ca_file`")


def await_model(process: Process, http: Transport, has_data: bool, started: datetime.datetime) -> None:
    """Returns once a model is served, unless there is nothing to build one from. New data must be in it."""
    # Files are stored before the server listens. One that the folder already holds is not stored again.
    has_new_data = any(STORED.search(entry.message) for entry in process.entries())
    while True:
        try:
            status = http.send("GET", "/admin/status", retry=False).json()
        except Unreachable:
            _pause(process)
            continue
        if status.get("awaits_file"):
            if not has_data:
                return
            # It has just taken its first file.
            _pause(process)
            continue
        models = http.get("/admin/models")
        if not models and not status.get("records"):
            if has_data:
                raise StartError("\n".join(_warnings(process)) or "the data holds no records")
            return
        if has_new_data or not models:
            _check_build(status["last_build"], started)
        if status["ready"] and (not has_new_data or _has_built_all(status, models)):
            return
        _pause(process)


def repeat_warnings(process: Process) -> None:
    for message in _warnings(process):
        warn(message)


def _warnings(process: Process) -> list[str]:
    return [entry.message for entry in process.entries() if entry.level == "WARN"]


def _check_build(build: dict[str, Any] | None, started: datetime.datetime) -> None:
    # The status has whole seconds, and may still be that of an earlier run.
    is_own = build and datetime.datetime.fromisoformat(build["finished"]) >= started.replace(microsecond=0)
    if build and is_own and (cause := build["error"] or build["kept_back"]):
        raise StartError(f"the build gave no model: {cause}")


def _has_built_all(status: dict[str, Any], models: list[dict[str, Any]]) -> bool:
    """After a rollback or during a trial, the generation to serve is not the newest."""
    newest = max((model["id"] for model in models), default=None)
    is_reported = status["last_build"] and status["last_build"]["generation"] == newest
    is_loaded = any(model["served"] and model["id"] == status["generation"] for model in models)
    return bool(status["layers"]["batch"]["lag"] == 0 and is_reported and is_loaded)


def _pause(process: Process) -> None:
    if ending := process.ending():
        raise StartError(ending)
    time.sleep(POLL_SECONDS)
