"""ALS on several processes of one machine: python benches/cluster.py RATINGS [RUNS]

Prints, for each shape, the medians of the times, of process 0's peak memory, of the highest peak
among the others, and of the bytes that process 0 broadcast. A peak counts all layers of a process.
"""

import json
import statistics
import subprocess
import sys
import time

from harness import GEMSBOK, UNSCORED, family_mb

SHAPES = [(1, 2, "torrent"), (2, 1, "torrent"), (2, 1, "http"), (2, 1, "direct"), (4, 1, "torrent")]


def measure(ratings: str, processes: int, workers: int, transport: str) -> dict[str, float]:
    settings = f"{UNSCORED} -D oryx.als.hyperparams.features=64 -D oryx.broadcast.factory={transport}"
    command = [GEMSBOK, "als", "-n", str(processes), "-w", str(workers), *settings.split()]
    others = [subprocess.Popen([*command, "-p", str(at)], stderr=subprocess.DEVNULL) for at in range(1, processes)]
    first = subprocess.Popen([*command, ratings, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    others_mb = 0.0
    while first.poll() is None:
        others_mb = max([others_mb, *(family_mb(other.pid, "smaps_rollup", "Pss") for other in others)])
        time.sleep(0.1)
    outcome = json.loads(first.communicate()[0])
    for other in others:
        other.wait()
    figures = {name: outcome[name] for name in ("fit_s", "total_s", "peak_rss_mb")}
    return figures | {"others_mb": others_mb, "sent_mb": outcome["broadcast"]["bytes_sent"] / 1e6}


def main(ratings: str, runs: str = "3") -> None:
    rounds = [[measure(ratings, *shape) for shape in SHAPES] for _ in range(int(runs))]
    for shape, results in zip(SHAPES, zip(*rounds, strict=True), strict=True):
        print(shape, {name: round(statistics.median(it[name] for it in results), 1) for name in results[0]})


if __name__ == "__main__":
    main(*sys.argv[1:])
