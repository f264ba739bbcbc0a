"""What idling, keys and greedy clients cost: python benches/strain.py [idle keys heavy robot]

Prints one line of JSON for each. It needs Linux, for the processes' times.
"""

import http.client
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from harness import NO_GROWTH_BUILDS, UNSCORED, memory_mb, request, served

ITEMS = 200_000
KEYS = int(os.environ.get("KEYS", "64000"))

Figures = dict[str, object]


class Connection:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def timed(self, method: str, path: str, body: str = "", key: str | None = None) -> float:
        """The milliseconds that a request took."""
        started = time.monotonic()
        self.connection.request(method, path, body.encode(), {"idempotency-key": key} if key else {})
        response = self.connection.getresponse()
        response.read()
        assert response.status < 300, response.status
        return (time.monotonic() - started) * 1e3


def layers(url: str) -> dict[str, int]:
    return {name: layer["pid"] for name, layer in request(f"{url}/admin/status")["layers"].items()}


def usage(pids: list[int]) -> tuple[float, int]:
    """The seconds that the processes' threads have run, and how often they were woken."""
    threads = [(task / "schedstat").read_text().split() for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int(it[0]) for it in threads) / 1e9, sum(int(it[2]) for it in threads)


def at_rest(url: str) -> Figures:
    pids = list(layers(url).values())
    pids.append(int(Path(f"/proc/{pids[0]}/stat").read_text().split()[3]))
    # Threads that have nothing to do end after 10 s.
    time.sleep(15)
    before = usage(pids)
    time.sleep(20)
    after = usage(pids)
    return {"percent_of_a_core": round((after[0] - before[0]) * 5, 2), "wakes_a_second": (after[1] - before[1]) // 20}


def idle(folder: Path) -> Figures:
    with served("wordcount", folder) as (url, _):
        request(f"{url}/add?wait=true", b"a b")
        return at_rest(url)


def keys(folder: Path) -> Figures:
    with served(f"wordcount {NO_GROWTH_BUILDS}", folder) as (url, _), ThreadPoolExecutor(16) as pool:

        def write(first: int) -> None:
            connection = Connection(url)
            for key in range(first, KEYS, 16):
                connection.timed("POST", "/add", "a b", str(key))

        list(pool.map(write, range(16)))
        request(f"{url}/admin/batch?wait=true", b"")
        figures = {"keys": KEYS, **at_rest(url), "batch_mb": memory_mb(layers(url)["batch"])}
        size = sum(file.stat().st_size for file in folder.glob("data/keys/*"))
        return {**figures, "index_bytes": max(folder.glob("data/index/*.json")).stat().st_size, "key_bytes": size}


def beside(folder: Path, clients: int, greedy: Callable[[Connection, int], float]) -> Figures:
    """Times one client's writes until they are reflected, alone and beside `clients` greedy ones."""
    rows = (f"u{(item * 7 + n * 13) % 20_000},i{item}\n" for item in range(ITEMS) for n in range(3))
    (folder / "pairs.csv").write_text("".join(rows) + "".join(f"robot,i{item}\n" for item in range(ITEMS)))
    arguments = f"als {folder}/pairs.csv {UNSCORED} {NO_GROWTH_BUILDS} -D oryx.als.iterations=2"
    with served(arguments, folder / "state") as (url, _), ThreadPoolExecutor(clients) as pool:

        def writes() -> dict[str, float]:
            connection = Connection(url)
            times: list[float] = []
            end = time.monotonic() + 10
            while time.monotonic() < end:
                times.append(connection.timed("POST", f"/pref/u{len(times)}/i{len(times)}?wait=true"))
                time.sleep(0.013)
            cuts = statistics.quantiles(times, n=20, method="inclusive")
            return {"p50_ms": round(cuts[9], 1), "p95_ms": round(cuts[18], 1)}

        def strain(_: int) -> int:
            connection, count = Connection(url), 0
            while not done.is_set():
                greedy(connection, count := count + 1)
            return count

        writes()
        alone, done, started = writes(), threading.Event(), time.monotonic()
        counts = pool.map(strain, range(clients))
        strained = writes()
        done.set()
        rate = sum(counts) / (time.monotonic() - started)
        return {"alone": alone, "strained": strained, "greedy_a_second": round(rate, 1)}


def heavy(folder: Path) -> Figures:
    return beside(folder, 16, lambda connection, n: connection.timed("GET", f"/recommend/u{n}?howMany=100000"))


def robot(folder: Path) -> Figures:
    return beside(folder, 1, lambda connection, n: connection.timed("POST", f"/pref/robot/i{n}?wait=true"))


def main(names: list[str]) -> None:
    cases = {case.__name__: case for case in (idle, keys, heavy, robot)}
    for name in names or list(cases):
        with tempfile.TemporaryDirectory() as scratch:
            print(name, json.dumps(cases[name](Path(scratch))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
