"""Compares `gemsbok rdf` with scikit-learn's forest, both with no settings, on public tables."""

import argparse
import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import UNSCORED, peer, result, run

# The file and its options, the target's column, and the categorical columns.
TABLES = {
    "adult": ("adult.data.gz", 14, [1, 3, 5, 6, 7, 8, 9, 13, 14]),
    "covertype": ("covtype-50k.csv.gz", 54, [54]),
    "housing": ("california-housing.csv.gz --header", 8, [9]),
    "diamonds": ("diamonds.csv.gz --header", 6, [1, 2, 3]),
}


def scikit_learn(peers: Path, folder: Path, target: int, categorical: list[int]) -> tuple[Any, float]:
    """The test rows' predictions, and the seconds to load and fit. Categories are ranked by name."""
    sys.path.insert(0, str(peers))
    sys.dont_write_bytecode = True
    forest, ensemble = importlib.import_module("forest"), importlib.import_module("sklearn.ensemble")
    columns = argparse.Namespace(target=target, categorical=categorical, ignore=[], test=folder / "test.csv")
    started = time.monotonic()
    train = forest.read_table(folder / "train.csv", columns)
    kind = ensemble.RandomForestClassifier if target in categorical else ensemble.RandomForestRegressor
    model = kind(n_jobs=2, random_state=1).fit(train.x, train.y)
    seconds = time.monotonic() - started
    return forest.outcome(columns, train, model.predict(forest.read_table(columns.test, columns, train).x))[1], seconds


def compare(shared: Path, name: str, folder: Path) -> dict[str, Any]:
    (file, target, categorical), peers = TABLES[name], shared / "peers"
    peer(peers, f"forest.py split {shared}/data/tables/{file} {folder}")
    schema = f"--target {target} --categorical {','.join(map(str, categorical))}"

    def figures(predictions: Any, seconds: float) -> dict[str, float]:
        (folder / "predicted").write_text("".join(f"{prediction}\n" for prediction in predictions))
        quality = peer(peers, f"forest.py score {folder}/test.csv {folder}/predicted {schema}")["quality"]
        return {key: quality[key] for key in ("accuracy", "rmse") if key in quality} | {"seconds": round(seconds, 1)}

    started = time.monotonic()
    built = result(f"rdf {folder}/train.csv {schema} -w 2 --dir {folder}/state {UNSCORED}")
    seconds = time.monotonic() - started
    rows = run(f"predict {folder}/test.csv --dir {folder}/state --json").splitlines()
    return {
        "table": name,
        "rdf": figures([json.loads(row)["prediction"] for row in rows], seconds) | {"leaves": built["leaves"]},
        "scikit-learn": figures(*scikit_learn(peers, folder, target, categorical)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and peers/")
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(compare(args.shared, name, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
