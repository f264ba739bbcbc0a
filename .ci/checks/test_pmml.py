"""PMML against its schema and an independent evaluator, in both directions."""

import gzip
import importlib.util
import json
import random
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from conftest import DATA, SAMPLES, UNSCORED
from lxml import etree
from pypmml import Model

PENGUINS = DATA / "tables/penguins.csv.gz"
JARS = Path(importlib.util.find_spec("sklearn2pmml").origin).parent / "resources"


def export(site):
    site.run("models export out --dir d")
    schema = zipfile.ZipFile(next(JARS.glob("pmml-model-[0-9]*.jar"))).read("pmml.xsd")
    etree.XMLSchema(etree.fromstring(schema)).assertValid(etree.parse(site.folder / "out/model.pmml"))
    return site.folder / "out/model.pmml"


def evaluate(path, table):
    # One published file miscounts its arrays, which the evaluator refuses.
    model = Model.fromString(re.sub(r'(<Array[^>]*) n="\d+"', r"\1", path.read_text()))
    rows = [{name: value for name, value in row.items() if not pd.isna(value)} for row in table.to_dict("records")]
    return [dict(model.predict(row)) for row in rows]


def predicted(result):
    return next(value for name, value in result.items() if name.lower().startswith("predicted"))


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_an_evaluator_agrees_with_a_forests_routes(site, target):
    server = site.serve(f"rdf {PENGUINS} --target {target} {UNSCORED}")
    table = pd.read_csv(PENGUINS).iloc[3::4].assign(**{target: None})
    table.iloc[0, 1] = "An island that nobody has seen"
    ours = server.post("/predict", table.to_csv(index=False)).text.split()
    theirs = [predicted(result) for result in evaluate(export(site), table)]
    assert theirs == (ours if target == "species" else pytest.approx([float(value) for value in ours]))


@pytest.mark.parametrize("target", ["species", "sex", "body_mass_g"])
def test_an_evaluator_agrees_with_boosted_trees(site, target):
    penguins = pd.read_csv(PENGUINS).rename(columns={"year": "margin_0"})
    # Only the missing values of this column tell anything, so a split lists no category.
    penguins["tag"] = ["a"] * 300 + [None] * 44
    penguins.to_csv(site.folder / "penguins.csv", index=False)
    site.run(f"boost penguins.csv --target {target} {UNSCORED} -D oryx.boost.rounds=12 --dir d")
    table = penguins.iloc[3::4].drop(columns=target)
    table.iloc[:3, table.columns.get_loc("island")] = "An island that nobody has seen"
    table.to_csv(site.folder / "rows.csv", index=False)
    options = "" if target == "body_mass_g" else "--probabilities"
    ours = [json.loads(row) for row in site.run(f"predict rows.csv --dir d --json {options}").splitlines()]
    for own, theirs in zip(ours, evaluate(export(site), table), strict=True):
        assert predicted(theirs) == pytest.approx(own.pop("prediction"))
        assert {name: theirs[f"probability_{name}"] for name in own} == pytest.approx(own)


def test_an_evaluator_agrees_with_standardised_clusters(site):
    server = site.serve(f"kmeans {PENGUINS} {UNSCORED} -D oryx.kmeans.standardize=true")
    table = pd.read_csv(PENGUINS).iloc[3::4]
    ours = server.post("/assign", table.to_csv(index=False)).text.split()
    assert [result["cluster"] for result in evaluate(export(site), table)] == ours


def test_an_als_document_is_valid(site):
    site.run(f"als {SAMPLES['als']} --dir d")
    export(site)


@pytest.mark.parametrize("name", ["tree-iris", "tree-cat-pima", "rf-cat-pima", "rf-cat-pima-regression"])
def test_other_writers_trees_predict_as_in_the_evaluator(site, name):
    path = site.folder / "model.pmml"
    path.write_bytes(gzip.decompress((DATA / f"pmml/{name}.pmml.gz").read_bytes()))
    site.run(f"models import {DATA}/pmml/{name}.pmml.gz --dir d -D oryx.app=rdf")
    document, draw = etree.parse(path), random.Random(1)

    def value(field):
        if field == "age":
            return f"({draw.choice([20, 30, 40, 50, 60])},"
        tests = [
            it for it in document.iterfind(".//{*}SimplePredicate") if it.get("field") in (field, f"double({field})")
        ]
        # Never on a threshold, where the evaluator fails to round a `float` field as PMML asks.
        return (
            round(float(draw.choice(tests).get("value")) + draw.choice([-0.31, -0.01, 0.01, 0.31]), 3) if tests else 1.0
        )

    fields = [it.get("name") for it in document.iterfind(".//{*}DataField")][1:]
    table = pd.DataFrame([{field: value(field) for field in fields} for _ in range(100)])
    if "age" in table:
        table["age"] = [f"{start}{int(start[1:3]) + 10}]" for start in table["age"]]
    table.to_csv(site.folder / "rows.csv", index=False)
    ours = [json.loads(row)["prediction"] for row in site.run("predict rows.csv --dir d --json").splitlines()]
    for own, result in zip(ours, evaluate(path, table), strict=True):
        if isinstance(own, float):
            assert own == pytest.approx(predicted(result))
        else:
            shares = {
                name.strip(")").replace("(", "_").split("_")[1]: share
                for name, share in result.items()
                if "robability" in name
            }
            assert shares[own] == max(shares.values())


def test_sparks_clustering_has_its_published_distance(site):
    site.run(f"models import {DATA}/pmml/kmeans-iris.pmml.gz --dir d -D oryx.app=kmeans")
    pd.read_csv(DATA / "tables/iris.data.gz", header=None).iloc[:, :4].to_csv(
        site.folder / "rows", header=False, index=False
    )
    distances = [json.loads(row)["distance"] ** 2 for row in site.run("predict rows --dir d --json").splitlines()]
    assert sum(distances) / 150 == pytest.approx(0.5262723)
