"""From a file to rows in the workers' memory, beside the peer's parse: python benches/loading.py --peers DIR

Gemsbok's time includes the durable ingest. Each side then fits as little as it can.
"""

import shutil
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
from harness import UNSCORED, result
from jobs import SCHEMA, Figures, Jobs, main


class Loading(Jobs):
    def load(self, app: str, path: Path, settings: str, rival: str) -> Figures:
        parquet = path.with_suffix(".parquet")
        if not parquet.exists():
            table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
            pyarrow.parquet.write_table(table.rename_columns([str(at) for at in range(table.num_columns)]), parquet)
        figures = Figures()
        for name, file in (("csv_s", path), ("parquet_s", parquet)):
            shutil.rmtree(self.state, ignore_errors=True)
            figures[name] = result(f"{app} {file} -w 2 {UNSCORED} {settings} --dir {self.state}")["load_s"]
        return figures | {"peer_s": (self.ask(rival) or {}).get("load_s")}

    def als(self) -> Figures:
        path, options = self.pairs(), "--features 4 --iterations 1 --score-users 10 --peers implicit-cg"
        settings = "-D oryx.als={iterations=1,hyperparams.features=4}"
        return self.load("als", path, settings, f"als.py fit {path} {self.work}/als/test.csv {options}")

    def kmeans(self, seeding: str = "random") -> Figures:
        path, settings = self.blobs(), f"-D oryx.kmeans={{iterations=1,initialization-strategy={seeding}}}"
        return self.load("kmeans", path, settings, f"kmeans.py fit {path} --k 10 --iterations 1 --peers faiss")

    def forest(self) -> Figures:
        path, options = self.table(), f"{SCHEMA} --trees 2 --depth 2 --peers lightgbm-rf"
        settings = f"{SCHEMA} -D oryx.rdf={{num-trees=2,hyperparams.max-depth=2}}"
        return self.load("rdf", path, settings, f"forest.py fit {path} {self.work}/table/test.csv {options}")


if __name__ == "__main__":
    main(Loading, ["als", "kmeans", "forest"], __doc__)
