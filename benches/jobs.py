"""Whole jobs on 2 workers, each beside its peer: python benches/jobs.py --peers DIR [JOB...]

Prints a JSON line for each job, with the median of each figure. Build the release binary first.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inputs
from harness import NO_GROWTH_BUILDS, UNSCORED, memory_mb, peer, request, result, run, served

Figures = dict[str, Any]
TIMES = ("load_s", "fit_s", "total_s", "peak_rss_mb")
ALS = f"-w 2 {UNSCORED} -D oryx.als.hyperparams.features=64 -D oryx.als.hyperparams.lambda=0.1"
KMEANS = "-D oryx.kmeans.hyperparams.k=100 -D oryx.kmeans.iterations=20"
SCHEMA = "--target 30 --categorical 24-30"
FOREST = f"{SCHEMA} -D oryx.rdf={{num-trees=20,max-leaves=null,hyperparams{{max-depth=12,max-split-candidates=100}}}}"
BOOST = f"{SCHEMA} -D oryx.boost={{rounds=100,hyperparams{{leaves=31,learning-rate=0.1}}}}"


class Jobs:
    def __init__(self, work: Path, peers: Path | None, scale: float, seed: int | None) -> None:
        self.work, self.peers, self.scale, self.state = work, peers, scale, work / "state"
        self.seed = seed

    def ask(self, arguments: str) -> Any:
        if self.seed is not None and arguments.startswith("generate.py"):
            arguments += f" --seed {self.seed}"
        return peer(self.peers, arguments) if self.peers else None

    def input(self, name: str, own: Callable[[Path, int], None], rows: int, *commands: str) -> Path:
        """A file that the peers' `commands` make, or without peers `own`."""
        path, rows = self.work / name, int(rows * self.scale)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            for command in commands:
                self.ask(command.format(work=self.work, rows=rows))
            if not self.peers:
                own(path, rows)
        return path

    def train(self, arguments: str, rival: str) -> Figures:
        shutil.rmtree(self.state, ignore_errors=True)
        ours, theirs = result(f"{arguments} --dir {self.state}"), self.ask(rival) or {}
        figures = {name: ours[name] for name in TIMES}
        figures |= {f"peer_{name}": theirs[name] for name in TIMES if name in theirs}
        return figures | {f"peer_{name}": value for name, value in theirs.get("quality", {}).items()}

    def score(self, arguments: str) -> Figures:
        scores = self.ask(arguments) or {}
        return dict(scores.get("quality", scores))

    def pairs(self) -> Path:
        make = "generate.py interactions {work}/pairs.csv --rows {rows}"
        return self.input(
            "als/train.csv",
            inputs.pairs,
            10_526_000,
            make,
            "als.py split {work}/pairs.csv {work}/als --test-fraction 0.05",
        )

    def blobs(self) -> Path:
        return self.input("blobs.csv", inputs.blobs, 1_000_000, "generate.py blobs {work}/blobs.csv --rows {rows}")

    def table(self) -> Path:
        make = "generate.py table {work}/table.csv --rows {rows}"
        split = "forest.py split {work}/table.csv {work}/table --test-fraction 0.1"
        return self.input("table/train.csv", inputs.table, 1_111_111, make, split)

    def als(self) -> Figures:
        files = f"{self.pairs()} {self.work}/als/test.csv"
        figures = self.train(
            f"als {self.pairs()} {ALS}",
            f"als.py fit {files} --features 64 --lambda 0.1 --score-users 2000 --peers implicit-cg",
        )
        run(f"models export {self.work}/model --dir {self.state}")
        return figures | self.score(f"als.py score {files} {self.work}/model --score-users 2000")

    def kmeans(self, seeding: str = "random") -> Figures:
        path = self.blobs()
        figures = self.train(
            f"kmeans {path} -w 2 {UNSCORED} {KMEANS} -D oryx.kmeans.initialization-strategy={seeding}",
            f"kmeans.py fit {path} --k 100 --iterations 20 --random-init --peers faiss",
        )
        run(f"models export {self.work}/model --dir {self.state}")
        return figures | self.score(f"kmeans.py score {path} {self.work}/model/model.pmml")

    def kmeans_parallel(self) -> Figures:
        """The default seeding, beside the peer's random one."""
        return self.kmeans('"k-means||"')

    def forest(self) -> Figures:
        path, test = self.table(), self.work / "table/test.csv"
        arguments = f"rdf {path} -w 2 {UNSCORED} {FOREST}"
        figures = self.train(arguments, f"forest.py fit {path} {test} {SCHEMA} --depth 12 --peers lightgbm-rf")
        if self.peers:
            (self.work / "predicted").write_text(run(f"predict {test} --dir {self.state}").split("\n", 1)[1])
        return figures | self.score(f"forest.py score {test} {self.work}/predicted {SCHEMA}")

    def boost(self, rival: str = "lightgbm") -> Figures:
        path, test = self.table(), self.work / "table/test.csv"
        arguments = f"boost {path} -w 2 {UNSCORED} {BOOST}"
        figures = self.train(arguments, f"boost.py fit {path} {test} {SCHEMA} --peers {rival}")
        if self.peers:
            (self.work / "predicted").write_text(run(f"predict {test} --dir {self.state} --probabilities"))
        return figures | self.score(f"boost.py score {test} {self.work}/predicted {SCHEMA}")

    def xgboost(self) -> Figures:
        """Boosting again, beside its other peer."""
        return self.boost("xgboost")

    def wordcount(self, rival: str = "duckdb") -> Figures:
        path = self.input("text.txt", inputs.text, 200_000, "generate.py text {work}/text.txt --lines {rows}")
        return self.train(f"wordcount {path} -w 2", f"wordcount.py fit {path} --peers {rival}")

    def spark(self) -> Figures:
        """Wordcount again. It is not among the default jobs, since it needs Java."""
        return self.wordcount("spark")

    def bench(self, url: str, options: str) -> Any:
        return result(f"bench --url {url} {options} --log {self.work}/bench.hlog --plot {self.work}/bench.svg")

    def search(self, features: int, users: int) -> Figures:
        folder, state = self.work / f"f{features}", self.work / f"served{features}"
        if not state.exists():
            users, items = int(users * self.scale), int(1_000_000 * self.scale)
            self.ask(f"generate.py factors {folder} --features {features} --users {users} --items {items}")
            if not self.peers:
                inputs.factors(folder, features, users, items)
            inputs.as_oryx(folder)
            run(f"models import {folder} --dir {state} -D oryx.app=als")
        with served("als -w 2", state) as (url, ready_s):
            figures = {
                "ready_s": ready_s,
                "per_second": self.bench(url, "--rate 0 --connections 32 --duration 4")["per_second"],
                "p50_ms": self.bench(url, "--rate 0 --connections 1 --duration 2")["latency"]["request"]["p50_ms"],
                "serving_mb": memory_mb(request(f"{url}/admin/status")["layers"]["serving"]["pid"]),
            }
        for name in ("faiss-flat", "faiss-flat-batch"):
            theirs = (
                self.ask(f"topn.py fit {folder} --peers {name} --queries {60 if name == 'faiss-flat' else 1000}") or {}
            )
            figures |= {f"{name}_{key}": value for key, value in (theirs | theirs.get("quality", {})).items()}
        if self.peers:
            forced = peer(Path(__file__).parent, f"exact_search.py {folder}")
            figures["faiss-avx512_queries_per_s"] = forced["queries_per_s"]
        return figures

    def top50(self) -> Figures:
        return self.search(50, 1_000_000)

    def top250(self) -> Figures:
        return self.search(250, 10_000)

    def live(self) -> Figures:
        """Event to answer at 5,000 events a second: while the file moves to history, at rest, and through a build."""
        shutil.rmtree(self.state, ignore_errors=True)
        with served(f"als {self.pairs()} {ALS} {NO_GROWTH_BUILDS}", self.state) as (url, _):
            figures = Figures()
            for phase, seconds in (("archiving", 20), ("resting", 20), ("building", 40)):
                if phase == "building":
                    request(f"{url}/admin/batch", b"")
                latency = self.bench(url, f"--rate 5000 --writes 1 --duration {seconds}")["latency"]["event to answer"]
                figures |= {f"{phase}_{name}": latency[name] for name in ("p50_ms", "p99_ms", "max_ms")}
            # 2 if the build was served within its phase.
            return figures | {"generation": request(f"{url}/admin/status")["generation"]}

    def ingest(self) -> Figures:
        shutil.rmtree(self.state, ignore_errors=True)
        body = self.pairs().read_bytes()
        with (self.work / "synced").open("wb", buffering=0) as file:
            started = time.monotonic()
            for start in range(0, len(body), 8 << 20):
                file.write(body[start : start + (8 << 20)])
                os.fsync(file.fileno())
            disk_s = time.monotonic() - started
        with served("serving -D oryx.app=als", self.state, "health") as (url, _):
            started = time.monotonic()
            request(f"{url}/ingest", body)
            return {
                "events_per_second": body.count(b"\n") / (time.monotonic() - started),
                "disk_mb_per_second": len(body) / 1e6 / disk_s,
            }


def main(kind: type[Jobs], names: list[str], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("jobs", nargs="*", default=names, help=f"by default {' '.join(names)}")
    parser.add_argument("--peers", type=Path, help="the peers' folder, whose generators then make the inputs")
    parser.add_argument("--work", type=Path, help="where inputs are kept between runs of one scale and seed")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the size of every input")
    parser.add_argument("--seed", type=int, help="for the peers' generators")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs = kind(options.work or Path(scratch), options.peers, options.scale, options.seed)
        for name in options.jobs:
            runs = [getattr(jobs, name)() for _ in range(options.runs)]
            numeric = [key for key, value in runs[0].items() if isinstance(value, int | float)]
            print(
                json.dumps(
                    {"job": name} | {key: round(statistics.median(it[key] for it in runs), 4) for key in numeric}
                ),
                flush=True,
            )


if __name__ == "__main__":
    BUILDS = ["als", "kmeans", "kmeans_parallel", "forest", "boost", "xgboost", "wordcount"]
    main(Jobs, [*BUILDS, "top50", "top250", "live", "ingest"], __doc__)
