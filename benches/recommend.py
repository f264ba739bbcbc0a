"""The quality and speed of `recommend`: python benches/recommend.py --peers DIR [JOB...]

Prints a JSON line for each job, with the median of each figure. Build the release binary first. The jobs on public
data read it from DIR/../data. `sources` and `sizes` are no default jobs, since each takes many minutes.
"""

import shutil
from pathlib import Path

from harness import NO_GROWTH_BUILDS, memory_mb, request, result, served
from jobs import Figures, Jobs, main

# Each set's events, how they are split, and its catalogue.
SETS = {
    "beauty": ("amazon-beauty.events.csv.gz", "--header", "amazon-beauty.items.csv.gz"),
    "sports": ("amazon-sports.events.csv.gz", "--header", "amazon-sports.items.csv.gz"),
    "tweets": ("movietweetings-100k.ratings.dat.gz", "--by-time --seconds", None),
    "small": ("ml-latest-small.ratings.csv.gz", "--header --by-time --seconds", None),
}
SOURCES = ["transitions", "neighbours", "factors", "sequence", "content"]


class RecommendJobs(Jobs):
    def ratings(self) -> Path:
        if not self.peers:
            raise SystemExit("this job needs public data; give --peers")
        return self.peers.parent / "data/ratings"

    def split(self, name: str) -> tuple[Path, str]:
        """A folder of the set's parts and of `all.csv`, and the option for its catalogue."""
        (events, options, items), folder = SETS[name], self.work / name
        command = f"nextitem.py split {self.ratings() / events} {folder} {options}"
        self.ask(f"{command} --most 1000000")
        parts = [(folder / f"{part}.csv").read_bytes() for part in ("past", "context", "future")]
        (folder / "all.csv").write_bytes(b"".join(parts))
        self.ask(command)
        return folder, f"--items {self.ratings() / items}" if items else ""

    def judged(self, scorer: str, folder: Path, items: str) -> Figures:
        """What one of the peers' scripts makes of a server that was built from a split's past."""
        shutil.rmtree(self.state, ignore_errors=True)
        with served(f"recommend {folder}/past.csv {items} -w 2", self.state) as (url, ready_s):
            return {"ready_s": ready_s} | self.score(f"{scorer} serve {folder} {url.removeprefix('http://')}")

    def evaluated(self, folder: Path, options: str) -> dict[str, float]:
        """Each model's hit rate, by `gemsbok evaluate`."""
        models = result(f"evaluate {folder}/all.csv -w 2 {options}")["models"]
        return {row["model"]: row["hit_rate_at_10"]["value"] for row in models}

    def next_item(self, name: str) -> Figures:
        folder, items = self.split(name)
        return self.judged("nextitem.py", folder, items) | self.evaluated(folder, items)

    def beauty(self) -> Figures:
        return self.next_item("beauty")

    def sports(self) -> Figures:
        return self.next_item("sports")

    def tweets(self) -> Figures:
        return self.next_item("tweets")

    def small(self) -> Figures:
        return self.next_item("small")

    def baskets(self) -> Figures:
        self.ask(f"baskets.py split {self.ratings()}/complete-journey.csv.gz {self.work}/baskets")
        counting = self.score(f"baskets.py fit {self.work}/baskets")
        return self.judged("baskets.py", self.work / "baskets", "") | {f"peer_{k}": v for k, v in counting.items()}

    def sources(self) -> Figures:
        """The hit rate without each source that can be left out."""
        figures = Figures()
        for name in SETS:
            folder, items = self.split(name)
            for source in [it for it in SOURCES if items or it != "content"]:
                others = ",".join(it for it in SOURCES if it != source)
                rates = self.evaluated(folder, f"{items} -D oryx.recommend.sources=[{others}]")
                figures[f"{name}_without_{source}"] = rates["recommend"]
        return figures

    def build(self) -> Figures:
        """With no settings, so the time includes a first fit that is scored."""
        files = f"{self.pairs()} {self.work}/als/test.csv"
        rival = f"als.py fit {files} --features 64 --lambda 0.1 --score-users 10 --peers implicit-cg"
        return self.train(f"recommend {self.pairs()} -w 2", rival)

    def sizes(self) -> Figures:
        """The first tenth of the pairs, all of them, and ten copies with users of their own."""
        lines, figures = self.pairs().read_bytes().splitlines(keepends=True), Figures()
        for name, copies, count in (("tenth", 1, len(lines) // 10), ("all", 1, len(lines)), ("ten", 10, len(lines))):
            with (self.work / "sized.csv").open("wb") as file:
                for copy in range(copies):
                    file.write((b"%d-" % copy).join([b"", *lines[:count]]))
            shutil.rmtree(self.state, ignore_errors=True)
            built = result(f"recommend {self.work}/sized.csv -w 2 --dir {self.state}")
            figures |= {f"{name}_{key}": built[key] for key in ("total_s", "peak_rss_mb")}
        return figures

    def load(self) -> Figures:
        """1,000 requests a second on the model of `build`, a tenth of them writes."""
        if not (self.work / "built").exists():
            result(f"recommend {self.pairs()} -w 2 --dir {self.work}/built")
        shutil.rmtree(self.state, ignore_errors=True)
        shutil.copytree(self.work / "built", self.state)
        with served(f"recommend -w 2 {NO_GROWTH_BUILDS}", self.state) as (url, ready_s):
            # The first seconds go to moving the file from the input topic to history.
            self.bench(url, "--rate 100 --duration 20")
            latency = self.bench(url, "--rate 1000 --writes 0.1 --duration 30")["latency"]
            figures = {
                f"{kind.split()[0]}_{name}": latency[kind][name]
                for kind in ("request", "event to answer")
                for name in ("p50_ms", "p90_ms", "p99_ms")
            }
            return figures | {
                "ready_s": ready_s,
                "per_second": self.bench(url, "--rate 0 --connections 32 --duration 5")["per_second"],
                "serving_mb": memory_mb(request(f"{url}/admin/status")["layers"]["serving"]["pid"]),
            }


if __name__ == "__main__":
    main(RecommendJobs, [*SETS, "baskets", "build", "load"], __doc__)
