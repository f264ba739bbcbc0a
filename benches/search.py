"""What filters and `sample-rate` do to top-N: python benches/search.py STATE

STATE is the --dir of an ALS model, which is left as it is. Answers are checked against a plain scan.
"""

import gzip
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import memory_mb, request, run, served

USERS = 200
FILTERS = {
    "half of the items": "tag=even",
    "all but one tag": "notTag=t7",
    "any of 100 tags": "&".join(f"anyTag=t{number}" for number in range(100)),
    "one tag": "tag=t7",
}


def vectors(folder: Path, most: int | None = None) -> tuple[list[str], np.ndarray]:
    ids, rows = [], []
    for part in sorted(folder.glob("part-*")):
        with gzip.open(part) as lines:
            for line in lines:
                name, vector = json.loads(line)[:2]
                ids.append(name)
                rows.append(np.array(vector, np.float32))
                if len(ids) == most:
                    return ids, np.array(rows, np.float64)
    return ids, np.array(rows, np.float64)


def ask(url: str, users: list[str], query: str = "") -> tuple[float, list[set[str]]]:
    """The median milliseconds of a query, and the lists."""
    times, lists = [], []
    for user in users:
        started = time.perf_counter()
        answer = request(f"{url}/recommend/{user}?considerKnownItems=true&{query}")
        times.append(time.perf_counter() - started)
        lists.append({entry["id"] for entry in answer})
    return round(1e3 * statistics.median(times), 2), lists


def main(original: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(shutil.copytree(original, f"{scratch}/state"))
        run(f"models export {scratch}/model --dir {state}")
        (users, x), (items, y) = vectors(Path(scratch, "model/X"), USERS), vectors(Path(scratch, "model/Y"))
        best = [{items[at] for at in np.argpartition(y @ -vector, 10)[:10]} for vector in x]
        for rate in (0.03, 0.1, 0.3, 1):
            with served(f"als -w 2 -D oryx.als.sample-rate={rate}", state) as (url, _):
                ask(url, users)
                p50_ms, lists = ask(url, users)
            recall = statistics.mean(len(found & due) / 10 for found, due in zip(lists, best, strict=True))
            print(f"sample-rate {rate}: p50 {p50_ms} ms, recall {recall:.3f}")

        tags = np.random.default_rng(1).integers(10_000, size=(len(items), 3))
        rows = (
            f"{item},Title,t{a}|t{b}|t{c}{'|even' * (at % 2)}\n"
            for at, (item, (a, b, c)) in enumerate(zip(items, tags))
        )
        with served("als -w 2", state) as (url, _):
            pid = request(f"{url}/admin/status")["layers"]["serving"]["pid"]
            before = memory_mb(pid, "RssAnon")
            request(f"{url}/items?wait=true", "".join(rows).encode())
            for name, query in ({"no filter": ""} | FILTERS).items():
                ask(url, users, query)
                print(f"{name}: p50 {ask(url, users, query)[0]} ms")
            print(f"the catalogue takes {memory_mb(pid, 'RssAnon') - before} MB")


if __name__ == "__main__":
    main(sys.argv[1])
