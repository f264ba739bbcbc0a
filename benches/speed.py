"""The speed layer on the jobs' models: python benches/speed.py [--peers DIR] [absorb erase workers]

Prints a JSON line for each case, with the median of each figure. Build the release binary first.
"""

import itertools
import os
import shutil
import signal
import statistics
import time
import urllib.request
from pathlib import Path

from harness import NO_GROWTH_BUILDS, UNSCORED, request, result, served
from jobs import ALS, BOOST, FOREST, KMEANS, Figures, Jobs, main


def head(path: Path, lines: int) -> bytes:
    with path.open("rb") as file:
        return b"".join(itertools.islice(file, lines))


def timed(url: str, body: bytes | None = None, method: str = "POST") -> float:
    """The seconds until the answers reflect a write."""
    started = time.monotonic()
    with urllib.request.urlopen(urllib.request.Request(f"{url}?wait=true", body, method=method)) as response:
        assert response.status == 204, response.status
    return time.monotonic() - started


class SpeedJobs(Jobs):
    def events(self, count: int) -> bytes:
        """Pairs that the model lacks, where the peers' split has made some."""
        held_out = self.pairs().with_name("test.csv")
        return head(held_out if held_out.exists() else self.pairs(), int(count * self.scale))

    def built(self, arguments: str) -> float:
        """Builds a model in a new folder, and returns the seconds that it took."""
        shutil.rmtree(self.state, ignore_errors=True)
        return float(result(f"{arguments} --dir {self.state}")["total_s"])

    def settle(self, url: str) -> None:
        """Waits until the file has moved from the input topic to history."""
        request(f"{url}/admin/batch?wait=true", b"")
        time.sleep(5)

    def absorb(self) -> Figures:
        """An upload of 400,000 events until the answers reflect it, beside a whole build."""
        build_s = self.built(f"als {self.pairs()} {ALS}")
        with served(f"als {ALS} {NO_GROWTH_BUILDS}", self.state) as (url, _):
            self.settle(url)
            absorb_s = timed(f"{url}/ingest", self.events(400_000))
        return {"build_s": build_s, "absorb_s": absorb_s, "ratio": absorb_s / build_s}

    def erase(self) -> Figures:
        """Erasures with no events since the build, and then with 490,000: in a row, and during their replays."""
        self.built(f"als {self.pairs()} {ALS}")
        events = self.events(490_000)
        users = iter(dict.fromkeys(line.split(b",")[0].decode() for line in events.splitlines()[::997]))
        with served(f"als {ALS} {NO_GROWTH_BUILDS}", self.state) as (url, _):

            def erasures(name: str, count: int, pause_s: float) -> Figures:
                times = []
                for user in itertools.islice(users, count):
                    times.append(timed(f"{url}/user/{user}", method="DELETE") * 1e3)
                    time.sleep(pause_s)
                return {f"{name}_p50_ms": statistics.median(times), f"{name}_max_ms": max(times)}

            self.settle(url)
            figures = erasures("no_events", 10, 1.3)
            timed(f"{url}/ingest", events)
            return figures | erasures("in_a_row", 100, 0) | erasures("in_replays", 20, 1.3)

    def rows_a_second(self, app: str, route: str, path: Path, settings: str) -> Figures:
        """The speed layer is paused during the upload, so that only its own work is timed."""
        self.built(f"{app} {path} {UNSCORED} {settings}")
        rows, figures = head(path, int(500_000 * self.scale)), Figures()
        for workers in (1, 2):
            with served(f"{app} -w {workers} {UNSCORED} {NO_GROWTH_BUILDS} {settings}", self.state) as (url, _):
                self.settle(url)
                pid = request(f"{url}/admin/status")["layers"]["speed"]["pid"]
                os.kill(pid, signal.SIGSTOP)
                request(f"{url}{route}", rows)
                os.kill(pid, signal.SIGCONT)
                figures[f"{app}_{workers}"] = rows.count(b"\n") / timed(f"{url}{route}", head(path, 1))
        return figures | {f"{app}_ratio": figures[f"{app}_2"] / figures[f"{app}_1"]}

    def workers(self) -> Figures:
        """Live rows a second, on 1 worker and on 2."""
        kmeans = self.rows_a_second("kmeans", "/add", self.blobs(), KMEANS)
        forest = self.rows_a_second("rdf", "/train", self.table(), FOREST)
        return kmeans | forest | self.rows_a_second("boost", "/train", self.table(), BOOST)


if __name__ == "__main__":
    main(SpeedJobs, ["absorb", "erase", "workers"], __doc__)
