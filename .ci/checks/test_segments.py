"""k-means' categories, segments and percentiles, against pandas and an independent evaluator."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, ROOT, UNSCORED
from test_pmml import PENGUINS, evaluate, export

CATEGORICAL = ["species", "island", "sex"]


def test_clusters_of_numbers_and_categories_are_those_of_one_hot_rows(site):
    settings = "-D oryx.kmeans.standardize=true -D oryx.kmeans.max-categories=2 -D oryx.kmeans.hyperparams.k=5"
    server = site.serve(f"kmeans {PENGUINS} --categorical {','.join(CATEGORICAL)} {UNSCORED} {settings}")
    table = pd.read_csv(PENGUINS)
    numbers = table.drop(columns=CATEGORICAL)
    parts = [(numbers - numbers.mean()) / numbers.std(ddof=0)]
    for name in CATEGORICAL:
        named = table[name].where(table[name].isin(table[name].value_counts().index[:2]), "other")
        indicators = pd.get_dummies(named, prefix=name, dtype=float).mask(table[name].isna())
        parts.append(indicators.fillna(indicators.mean()))
    points = pd.concat(parts, axis=1).fillna(0)

    ours = pd.read_csv(io.StringIO(site.run(f"predict {PENGUINS} --dir d --percentile")))
    centres = points.groupby(ours["cluster"]).mean()
    distances = np.linalg.norm(points.to_numpy()[:, None] - centres.to_numpy(), axis=2)
    assert list(distances.argmin(axis=1)) == list(ours["cluster"])
    assert list(ours["distance"]) == pytest.approx(distances.min(axis=1))
    assert list(ours["percentile"]) == pytest.approx(100 * (ours["distance"].rank(method="min") - 1) / len(ours))
    for segment in server.json("/segments"):
        for column in segment["columns"]:
            name = "_".join(column[key] for key in ("name", "category") if key in column)
            centre = centres.loc[segment["id"], name]
            assert column["value" if "category" in column else "difference"] == pytest.approx(centre, abs=1e-9)

    queries = table.iloc[3::6].copy()
    queries.iloc[1::3, 1] = "An island that nobody has seen"
    queries.iloc[2::4, 0] = None
    queries.to_csv(site.folder / "queries.csv", index=False)
    ours = [json.loads(line) for line in site.run("predict queries.csv --dir d --json").splitlines()]
    for own, theirs in zip(ours, evaluate(export(site), queries), strict=True):
        assert (theirs["cluster"], theirs["distance"]) == (str(own["cluster"]), pytest.approx(own["distance"] ** 2))


def test_one_threshold_finds_the_attacks_of_kdd_cup(site):
    script = ["python", "-B", ROOT / "benches/anomalies.py", DATA / "tables/kddcup.data_10_percent.gz", "20000"]
    figures = json.loads(site.shell(script))
    assert figures["auc"] > 0.95
    assert 0.003 < figures["false_alarms"] < 0.025
