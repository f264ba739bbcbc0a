"""Compares `rdf` with scikit-learn's forest, or `boost` with LightGBM's early stopping, all with no settings."""

import argparse
import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import peer, result, run
from tables import TABLES, Table

Figures = dict[str, Any]


def ours(app: str, table: Table, folder: Path, options: str) -> Figures:
    """Builds a model, and writes its predictions of the test rows."""
    built = result(f"{app} {folder}/train.csv {table.schema} -w 2 --dir {folder}/state")
    (folder / "predicted").write_text(run(f"predict {folder}/test.csv --dir {folder}/state {options}"))
    return {name: built[name] for name in ("total_s", "trees", "leaves")}


def scikit_learn(peers: Path, table: Table, folder: Path) -> Figures:
    """As `ours`. The peers' own script has no forest with the default settings."""
    sys.path.insert(0, str(peers))
    sys.dont_write_bytecode = True
    forest, ensemble = importlib.import_module("forest"), importlib.import_module("sklearn.ensemble")
    columns = argparse.Namespace(
        target=table.target, categorical=table.categorical, ignore=[], test=folder / "test.csv"
    )
    started = time.monotonic()
    train = forest.read_table(folder / "train.csv", columns)
    kind = ensemble.RandomForestClassifier if table.classifies else ensemble.RandomForestRegressor
    model = kind(n_jobs=2, random_state=1).fit(train.x, train.y)
    seconds = time.monotonic() - started
    _, predicted = forest.outcome(columns, train, model.predict(forest.read_table(columns.test, columns, train).x))
    (folder / "predicted").write_text("".join(f"{prediction}\n" for prediction in predicted))
    return {"total_s": round(seconds, 1)}


def rdf(peers: Path, table: Table, folder: Path) -> tuple[Figures, Figures]:
    score = f"forest.py score {folder}/test.csv {folder}/predicted {table.schema}"
    figures, predicted = ours("rdf", table, folder, ""), folder / "predicted"
    predicted.write_text(predicted.read_text().split("\n", 1)[1])
    figures |= peer(peers, score)["quality"]
    return figures, scikit_learn(peers, table, folder) | peer(peers, score)["quality"]


def boost(peers: Path, table: Table, folder: Path) -> tuple[Figures, Figures]:
    figures = ours("boost", table, folder, "--probabilities" if table.classifies else "")
    figures |= peer(peers, f"boost.py score {folder}/test.csv {folder}/predicted {table.schema}")["quality"]
    theirs = peer(peers, f"boost.py fit {folder}/train.csv {folder}/test.csv {table.schema} --peers lightgbm-early")
    return figures, {"total_s": round(theirs["load_s"] + theirs["fit_s"], 1)} | theirs["quality"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", choices=["rdf", "boost"])
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and peers/")
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            table, peers, folder = TABLES[name], args.shared / "peers", Path(scratch)
            peer(peers, f"forest.py split {table.path(args.shared, folder)} {folder} {'--header' * table.has_header}")
            own, theirs = (rdf if args.app == "rdf" else boost)(peers, table, folder)
            print(json.dumps({"table": name, args.app: own, "peer": theirs}), flush=True)


if __name__ == "__main__":
    main()
