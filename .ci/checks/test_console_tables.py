"""The panels of k-means and of the predictors, with drift and the scores of generations."""

import random

import pytest
from conftest import SAMPLES, STILL

pytest_plugins = ["browser"]

MARKUP = "<img src=x onerror=alert(1)>"
FILE = "A file as the command line takes it"
NOISE = [f"noise_{at}" for at in range(30)]


def corners(count):
    """Four clusters, of which `x` and its copy tell two pairs apart, and only `y` the rest."""
    draw = random.Random(count)
    rows = [[*NOISE, "x", "copy", "y"]]
    for at in range(count):
        x, y = 1000 * (at % 2), 100 * (at // 2 % 2)
        rows.append([f"{mean + draw.random():.3f}" for mean in [0] * len(NOISE) + [x, x, y]])
    return "".join(",".join(row) + "\n" for row in rows)


def prices(count, seed):
    draw = random.Random(seed)
    sizes = [draw.randrange(10, 20) for _ in range(count)]
    return "town,size,price\n" + "".join(f"t{at % 250},{it},{it * 1.2345:.4f}\n" for at, it in enumerate(sizes))


@pytest.fixture(scope="module")
def regression(shared_site):
    (shared_site.folder / "prices.csv").write_text(prices(1000, 1))
    settings = "-D oryx.boost.rounds=5"
    shared_site.run(f"boost prices.csv --target price --categorical town --dir d {settings}")
    return shared_site.serve(f"boost {STILL} {settings}")


def test_kmeans_takes_its_first_file_assigns_a_point_and_follows_new_rows(site, page):
    server = site.start(f"kmeans --serve {STILL} -D oryx.kmeans.hyperparams.k=4")
    page.open(server.url).sees("#state", "waiting for a file")
    page.choose(FILE, corners(80))
    page.click("Upload")
    page.sees("#upload", "Stored 80 records.")
    page.lists("#clusters td:nth-child(2)", ["20"] * 4)
    axes = {text.strip("↑→ ") for text in page.texts(".plot text")[-2:]}
    assert axes in ({"x", "y"}, {"copy", "y"})
    page.sees("#segments", "High y")
    page.type("Up", "noise_3")
    page.sees(".plot text", "↑ noise_3")

    scroll = "const box = document.querySelector('#clusters .scroll'); box.scrollLeft = 1e6;"
    edges = "return [box.scrollLeft, box.querySelector('th:last-child').getBoundingClientRect().right]"
    scrolled, right = page.run(scroll + edges)
    assert scrolled > 0 and right < page.run("return innerWidth")

    page.type("Find a column", "y")
    page.lists(".fields span", ["copy", "y"])
    answers = set()
    for y in (0, 100):
        page.submit("y", str(y))
        row = page.run("return [...document.querySelectorAll('.fields input')].map((it) => it.value).join()")
        answers.add(page.sees("#assigned b", f"Cluster {server.json(f'/assign/{row}')}."))
    assert len(answers) == 2
    page.click("Add it to the data")
    page.lists("#clusters td:nth-child(2)", ["21", "20", "20", "20"])
    server.post("/add", corners(8))
    page.lists("#clusters td:nth-child(2)", ["23", "22", "22", "22"])
    assert page.run("return document.querySelector('#clusters .scroll').scrollLeft") > 0


def test_a_forest_takes_its_first_file_with_a_target_and_shows_reasons_scores_and_drift(site, page):
    server = site.start(f"rdf --serve {STILL} -D oryx.rdf.num-trees=5")
    page.open(server.url).choose(FILE, SAMPLES["rdf"].read_text())
    page.submit("Column to predict", "kind")
    page.sees("#upload .bad", "habitat, herd, species")
    page.submit("Column to predict", "species")
    page.sees("#upload", "Stored 600 records.")
    page.type("shoulder_cm", "121")
    page.type("mass_kg", "220")
    page.type("habitat", "desert")
    page.submit("horn_cm", "101")
    reason = server.json("/explain/121,220,101,desert,,")
    page.sees("#reasons", f"of {reason['class']} from {reason['base']:.4g}, the average, to {reason['value']:.4g}.")
    page.sees("#prediction tr:first-child", reason["class"])
    page.wait("#importances td:first-child", lambda names: len(names) == 5)
    page.sees("#evaluation", "the baseline")
    page.sees("#evaluation", "actual \\ predicted")

    page.sees("#drift", "No rows have come")
    header = f"shoulder_cm,mass_kg,horn_cm,habitat,herd,species,{MARKUP}\n"
    page.choose(FILE, header + "120,,100,desert,9,gemsbok,1\n" * 50, "more.csv")
    page.click("Upload")
    assert MARKUP in page.sees("#upload", "Stored 50 records.")
    page.sees("#drift", "100% missing, against 0%")
    page.sees("#problems", "The input has drifted")


def test_a_category_is_found_by_typing_and_a_number_is_predicted_to_six_digits(regression, page):
    page.open(regression.url)
    offered = page.run("return [...arguments[0].list.options].map((it) => it.value)", page.field("town"))
    assert set(offered) >= {f"t{at}" for at in range(250)}
    page.type("size", "17")
    page.submit("town", "t249")
    page.lists("#prediction b", [f"{regression.json('/predict/t249,17,'):.6g}"])
    page.submit("town", "elsewhere")
    page.sees("#panel", "“elsewhere” is not among the categories of town")


def test_a_build_is_compared_on_the_same_rows_and_the_panel_follows_it(regression, page):
    town = page.driver.name
    page.open(regression.url).field("town")
    regression.post("/train?wait=true", prices(200, town) + f"{town},12,14.8\n" * 20)
    assert regression.post("/admin/batch?wait=true").ok
    newest = regression.json("/admin/models")[-1]
    own, before = newest["evaluation"]["rmse"], newest["evaluation"]["served"]["rmse"]
    verdict = f"{'better' if own < before else 'worse'} than the one served before: RMSE"
    shown = page.sees("#generations tr:first-child td:nth-child(3)", verdict)
    page.lists("#evaluation td:first-child", [f"generation {newest['id']}", "the one served before", "the baseline"])
    assert [float(it) for it in page.texts("#evaluation td:nth-child(2)")[:2]] == pytest.approx([own, before], 1e-3)
    assert float(shown.split()[-1].rstrip("%")) == pytest.approx(100 * (own / before - 1), 1e-2)
    page.click("Scores of generation 1")
    page.lists("#evaluation td:first-child", ["generation 1", "the baseline"])
    page.wait("#panel", lambda _: page.run(f"return document.querySelector('datalist [value={town}]')"))


def test_numbers_of_every_size_are_readable(regression, page):
    expected = {3.2e-131: "3.2e-131", -1e-10: "-1e-10", 0.00012346: "0.0001235", 0: "0", 1234567.8: "1,234,568"}
    expected |= {12.3456: "12.35", 1e20: "1e+20"}
    show = "return import(arguments[0]).then((it) => arguments[1].map((value) => it.figure(value)))"
    assert page.open(regression.url).run(show, f"{regression.url}/console/kit.js", [*expected]) == [*expected.values()]
