"""A rebuild on one process and on 4 hosts that share a folder:

    python benches/sharding.py --work DIR --app als --rows 30000000 [--namespaces] [--slow 200mbit]

It builds a first generation once for each number of processes, and keeps it in DIR. Each run adds fresh
rows to a copy, and builds. A host's memory is the highest sum of its layers' anonymous memory, which
leaves mapped files out. With --namespaces, which needs root, each host has a network namespace.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import inputs
from harness import GEMSBOK, served

ROWS = {"kmeans": inputs.blobs, "rdf": inputs.table, "boost": inputs.table, "wordcount": inputs.text}
SLOW = "tbf burst 256kb latency 100ms rate"


def shell(command: str) -> str:
    return subprocess.check_output(command.split(), text=True)


@contextlib.contextmanager
def namespaces(hosts: int, slow: str | None) -> Iterator[list[str]]:
    """Yields a namespace for each host. A bridge in one more joins them, and they reach nothing else."""
    switch, *names = [f"gemsbok-{os.getpid()}-{name}" for name in ["switch", *range(hosts)]]
    with contextlib.ExitStack() as stack:
        for name in [switch, *names]:
            shell(f"ip netns add {name}")
            stack.callback(shell, f"ip netns delete {name}")
        shell(f"ip -n {switch} link add name hub up type bridge")
        for at, name in enumerate(names):
            shell(f"ip -n {switch} link add name port{at} up master hub type veth peer name eth0 netns {name}")
            for step in [f"address add 10.0.0.{at + 1}/24 dev eth0", "link set eth0 up", "link set lo up"]:
                shell(f"ip -n {name} {step}")
        if slow:
            shell(f"tc -n {names[-1]} qdisc add dev eth0 root {SLOW} {slow}")
            shell(f"tc -n {switch} qdisc add dev port{hosts - 1} root {SLOW} {slow}")
        yield names


def family_mb(pid: int) -> float:
    """The anonymous memory of a supervisor and its layers."""
    total = 0
    with contextlib.suppress(OSError, IndexError):
        children = [it for path in Path(f"/proc/{pid}/task").glob("*/children") for it in path.read_text().split()]
        for member in [str(pid), *children]:
            total += int(Path(f"/proc/{member}/status").read_text().split("RssAnon:")[1].split()[0])
    return total / 1024


def watch(commands: list[list[str]], work: Path) -> tuple[Any, list[dict[str, float]]]:
    """Runs the hosts, and returns the first one's result with each one's memory and processor time."""
    with (work / "out").open("w") as out, (work / "log").open("w") as log:
        running = {at: subprocess.Popen(it, stdout=out, stderr=log) for at, it in enumerate(commands)}
    hosts = [{"peak_mb": 0.0} for _ in commands]
    try:
        while running:
            time.sleep(0.05)
            for at, process in list(running.items()):
                hosts[at]["peak_mb"] = max(hosts[at]["peak_mb"], family_mb(process.pid))
                ended, status, usage = os.wait4(process.pid, os.WNOHANG)
                if ended:
                    del running[at]
                    hosts[at]["cpu_s"] = usage.ru_utime + usage.ru_stime
                    if status:
                        raise RuntimeError(f"host {at} failed; see {work / 'log'}")
    finally:
        for process in running.values():
            process.terminate()
    return json.loads((work / "out").read_text()), hosts


def build(given: argparse.Namespace, processes: int, rows: str, state: Path) -> None:
    """Adds the file `rows` to `state`, builds, and prints the figures."""
    work = given.work
    with contextlib.ExitStack() as stack:
        names = stack.enter_context(namespaces(processes, given.slow)) if given.namespaces and processes > 1 else []
        hosts = [f"10.0.0.{at + 1}:2101" if names else f"127.0.0.1:{2101 + at}" for at in range(processes)]
        (work / "hosts").write_text("\n".join(hosts))
        options = f"-w {given.workers or max(2 // processes, 1)} -h {work}/hosts -D oryx.cluster.secret=benchmark"
        command = f"{GEMSBOK} {given.app} {options} {given.settings}"
        storage = f"-D oryx.batch.storage.data-dir={state}/data -D oryx.batch.storage.model-dir={state}/model"
        commands = [f"{command} {work}/{rows} {given.first} --dir {state} --json"]
        commands += [f"{command} -p {at} {'' if given.apart else storage}" for at in range(1, processes)]
        commands = [f"ip netns exec {name} {it}" for name, it in zip(names, commands, strict=False)] or commands
        result, measured = watch([it.split() for it in commands], work)
        for host, name in zip(measured, names, strict=False):
            link = json.loads(shell(f"ip -n {name} -json -stats link show eth0"))[0]["stats64"]
            host["link_sent_mb"] = link["tx"]["bytes"] / 1e6
    for host, traffic in zip(measured, result.get("processes", []), strict=False):
        host.update({name.replace("bytes", "mb"): count / 1e6 for name, count in traffic.items()})
    times = {name: round(result[name], 1) for name in ("load_s", "fit_s", "total_s")}
    print(given.app, result["records"], f"rows on {processes}:", times, (result["evaluation"] or {}).get("score"))
    for at, host in enumerate(measured):
        print(f"  host {at}", {name: round(value, 1) for name, value in host.items()}, flush=True)


def first_generation(given: argparse.Namespace, processes: int) -> Path:
    work: Path = given.work
    state = work / f"first-{processes}"
    if state.exists():
        return state
    work.mkdir(parents=True, exist_ok=True)
    if given.app in ROWS:
        ROWS[given.app](work / "old", given.rows + given.fresh)
    else:
        inputs.events(work / "old", given.rows + given.fresh, given.users or given.rows // 72, given.items)
    fresh = subprocess.check_output(["tail", "-n", str(given.fresh), work / "old"])
    (work / "fresh").write_bytes(fresh)
    os.truncate(work / "old", (work / "old").stat().st_size - len(fresh))
    print("the first build, from a file:")
    build(given, processes, "old", state)
    (work / "old").unlink()
    # A server moves the input to history, as it would have long before a rebuild.
    with served(f"{given.app} {given.settings}", state):
        while not is_archived(state, given.rows):
            time.sleep(1)
    print("a rebuild:")
    return state


def is_archived(state: Path, rows: int) -> bool:
    with contextlib.suppress(OSError, ValueError):
        index = json.loads(max((state / "data/index").glob("*.json")).read_text())
        return sum(segment["records"] for segment in index["segments"]) >= rows
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--app", choices=["als", "recommend", *ROWS], default="als")
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--fresh", type=int, default=300_000, help="the rows that a rebuild adds")
    parser.add_argument("--once", action="store_true", help="keep no copy of the first generation")
    parser.add_argument("--users", type=int, help="one for each 72 events by default")
    parser.add_argument("--items", type=int, default=27_000)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--workers", type=int, help="2 for one process, and else 1")
    parser.add_argument("--settings", default="", help="options for every process")
    parser.add_argument("--first", default="", help="options for process 0, such as --target")
    parser.add_argument("--namespaces", action="store_true")
    parser.add_argument("--slow", help="the rate of the last host's link, such as 200mbit")
    parser.add_argument("--apart", action="store_true", help="share no storage")
    given = parser.parse_args()
    for processes in given.processes:
        first, state = first_generation(given, processes), given.work / "state"
        shutil.rmtree(state, ignore_errors=True)
        (shutil.move if given.once else shutil.copytree)(first, state)
        build(given, processes, "fresh", state)


if __name__ == "__main__":
    main()
