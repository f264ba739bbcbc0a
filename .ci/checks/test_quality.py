"""Models of public data, judged by the peers' scorers against the peers' recorded figures."""

import gzip
import json
from statistics import mean

import pytest
from conftest import DATA, ROOT, SHARED, UNSCORED

# Each seed runs on another shape. A model does not depend on the shape, which the Rust tests show.
SEEDS_AND_SHAPES = [(1, "-w 1"), (2, "-w 4"), (3, "-n 2")]
SMALL_FOREST = "-D oryx.rdf={num-trees=20,hyperparams{max-depth=12,max-split-candidates=100}}"
MOBY_DICK = DATA / "text/moby-dick.txt.gz"
TWEETS = DATA / "ratings/movietweetings-100k.ratings.dat.gz"


def wrong_counts(site, counts):
    (site.folder / "counts.json").write_text(json.dumps(counts))
    return quality(site.peer(f"wordcount.py score {MOBY_DICK} counts.json"))["wrong_words"]


def quality(result):
    return result.get("quality", result)


@pytest.mark.parametrize("shape", ["-w 1", "-w 8", "-n 2"])
def test_moby_dick_has_no_wrong_count(site, shape):
    assert wrong_counts(site, site.train("wordcount", MOBY_DICK, "", shape)["counts"]) == 0


def test_half_of_moby_dick_arrives_during_a_build(site):
    lines = gzip.decompress(MOBY_DICK.read_bytes()).splitlines(keepends=True)
    half = len(lines) // 2
    (site.folder / "first").write_bytes(b"".join(lines[:half]))
    server = site.serve("wordcount first")
    server.post("/admin/batch")
    for start in range(half, len(lines), 1000):
        assert server.post("/add?wait=true", b"".join(lines[start : start + 1000])).status_code == 204
    assert wrong_counts(site, server.json("/distinct")) == 0


def next_item_figures(site, events):
    """What the peers' script makes of a server, on the latest tenth of the events."""
    site.peer(f"nextitem.py split {events} s --by-time --seconds")
    server = site.start(f"recommend s/past.csv --serve {UNSCORED} -D oryx.batch.build-on-growth=false").ready(400)
    return quality(site.peer(f"nextitem.py serve s {server.url.removeprefix('http://').rstrip('/')}"))


def test_recommend_beats_the_peers_blend(site):
    assert next_item_figures(site, TWEETS)["hit@10"] > 0.216


def test_evaluate_agrees_with_the_peers_script(site):
    lines = gzip.decompress(TWEETS.read_bytes()).splitlines(keepends=True)
    (site.folder / "some.dat").write_bytes(b"".join(lines[:8000]))
    served = next_item_figures(site, "some.dat")
    own = json.loads(site.run("evaluate s/past.csv s/future.csv --json"))
    print(served, own["models"][-1])
    assert own["test_events"] == served["events"]
    # The script sends events in blocks of 100, so its trends are a little older.
    hit_rate = own["models"][-1]["hit_rate_at_10"]
    assert hit_rate["low"] < served["hit@10"] < hit_rate["high"]


def test_movielens_matches_spark(site):
    site.peer(f"als.py split {DATA}/ratings/ml-latest-small.ratings.csv.gz ml --header --seconds")

    def score(name, features, penalty, flag):
        settings = f"-D oryx.als.hyperparams.features={features} -D oryx.als.hyperparams.lambda={penalty}"
        site.run(f"als ml/train.csv --dir {name} {UNSCORED} {settings} -D oryx.als.implicit={not flag}")
        site.run(f"models export {name}-model --dir {name}")
        return quality(site.peer(f"als.py score ml/train.csv ml/test.csv {name}-model {flag}"))

    implicit, explicit = score("implicit", 32, 0.1, ""), score("explicit", 10, 0.15, "--explicit")
    print(implicit, explicit)
    assert implicit["recall@10"] >= 0.98 * 0.172
    assert implicit["ndcg@10"] >= 0.98 * 0.332
    assert explicit["rmse"] <= 1.01 * 0.870


@pytest.mark.parametrize(
    ("name", "schema", "metric", "figure"),
    [
        ("adult.data.gz", "--target 14 --categorical 1,3,5-9,13,14", "accuracy", 0.865),
        ("covtype-50k.csv.gz", "--target 54 --categorical 54", "accuracy", 0.781),
        ("california-housing.csv.gz --header", "--target 8 --categorical 9", "r2", 0.779),
    ],
)
def test_forests_match_scikit_learn(site, name, schema, metric, figure):
    site.peer(f"forest.py split {DATA}/tables/{name} t")
    scores = []
    for seed, shape in SEEDS_AND_SHAPES:
        settings = f"{UNSCORED} -D oryx.seed={seed} {SMALL_FOREST}"
        site.train("rdf", f"t/train.csv {schema} --dir d{seed}", settings, shape)
        rows = site.run(f"predict t/test.csv --dir d{seed} --json").splitlines()
        (site.folder / "predicted").write_text("".join(f"{json.loads(row)['prediction']}\n" for row in rows))
        scores.append(quality(site.peer(f"forest.py score t/test.csv predicted {schema}"))[metric])
    print(scores)
    assert mean(scores) >= figure - 0.005


@pytest.mark.parametrize(
    ("name", "schema", "metric", "figure"),
    [
        ("adult.data.gz", "--target 14 --categorical 1,3,5-9,13,14", "log_loss", 0.2708),
        ("california-housing.csv.gz --header", "--target 8 --categorical 9", "rmse", 47_409),
        ("diamonds.csv.gz --header", "--target 6 --categorical 1-3", "rmse", 540),
    ],
)
def test_boosted_trees_match_lightgbm_with_no_settings(site, name, schema, metric, figure):
    site.peer(f"forest.py split {DATA}/tables/{name} t")
    site.run(f"boost t/train.csv {schema} --dir d")
    options = "--probabilities" if metric == "log_loss" else ""
    (site.folder / "predicted").write_text(site.run(f"predict t/test.csv --dir d {options}"))
    score = quality(site.peer(f"boost.py score t/test.csv predicted {schema}"))[metric]
    print(score)
    assert score <= 1.02 * figure


def test_live_correction_follows_a_change_and_costs_little_without_one(site):
    lines = site.shell(["python", "-B", ROOT / "benches/correction.py", SHARED, "adult", "adult-richer"])
    steady, changed = (json.loads(line)["change_percent"] for line in lines.splitlines())
    assert steady < 1
    assert changed < -10


def test_digits_cluster_as_in_scikit_learn(site):
    digits, distances = DATA / "tables/digits.csv.gz", []
    for seed, shape in SEEDS_AND_SHAPES:
        site.train("kmeans", f"{digits} --ignore 64 --dir d{seed}", f"{UNSCORED} -D oryx.seed={seed}", shape)
        site.run(f"models export model --dir d{seed}")
        scores = quality(site.peer(f"kmeans.py score {digits} model/model.pmml --columns 0-63"))
        distances.append(scores["mean_squared_distance"])
    print(distances)
    assert mean(distances) <= 1.01 * 665.0


def test_penguins_need_no_configuration(site):
    server = site.serve(f"rdf {DATA}/tables/penguins.csv.gz --target species")
    assert server.post("/predict", ",Biscoe,47,15,217,5100,NA,2008").text == "Gentoo\n"


def test_irises_need_no_configuration(site):
    server = site.serve(f"kmeans {DATA}/tables/iris.data.gz --ignore 4")
    assert sum(cluster["size"] for cluster in server.json("/clusters")) == 150


@pytest.mark.parametrize(
    ("events", "items", "item", "title"),
    [
        ("ml-latest-small.ratings.csv", "ml-latest-small.movies.csv", "11", "American President, The (1995)"),
        ("movietweetings-100k.ratings.dat", "movietweetings-100k.movies.dat", "0004936", "The Bank (1915)"),
        ("lastfm-2k.user_artists.dat", "lastfm-2k.artists.dat", "2", "Diary of Dreams"),
    ],
)
def test_published_ratings_and_catalogues_load_as_they_are(site, events, items, item, title):
    small = f"{UNSCORED} -D oryx.als.hyperparams.features=8 -D oryx.als.iterations=2"
    server = site.serve(f"als {DATA}/ratings/{events}.gz --items {DATA}/ratings/{items}.gz {small}")
    assert server.json(f"/item/{item}/meta")["title"] == title
    assert server.post(f"/pref/newcomer/{item}?wait=true").status_code == 204
    answer = server.json("/recommend/newcomer?details=true")
    server.kill()
    assert site.serve("als").json("/recommend/newcomer?details=true") == answer


def test_absurd_values_are_set_aside_and_honest_tails_are_not(site):
    ratings = f"als {DATA}/ratings/ml-latest-small.ratings.csv.gz"
    server = site.serve(f"{ratings} {UNSCORED} -D oryx.als.implicit=false -D oryx.als.hyperparams.features=4")
    clean = [server.json(f"/recommend/{user}") for user in range(10, 60)]
    for path, body in (("/ingest", "".join(f"{user},356,1e6\n" for user in range(1, 6))), ("/admin/batch", "")):
        assert server.post(f"{path}?wait=true", body).status_code == 204
        assert [server.json(f"/recommend/{user}") for user in range(10, 60)] == clean

    iris = gzip.decompress((DATA / "tables/iris.data.gz").read_bytes())
    (site.folder / "iris.csv").write_bytes(iris + b"1e30,3,1,1,kind\n")
    brief = "-D oryx.als.iterations=1 -D oryx.als.hyperparams.features=2 -D oryx.kmeans.iterations=1"
    for command, outliers in [
        ("kmeans iris.csv", 1),
        (f"als {DATA}/ratings/lastfm-2k.user_artists.dat.gz", 0),
        (f"als {DATA}/ratings/lastfm-2k.user_artists.dat.gz -D oryx.als.implicit=false", 0),
        (f"kmeans {DATA}/tables/kddcup.data_10_percent.gz", 0),
    ]:
        assert json.loads(site.run(f"{command} {UNSCORED} {brief} --json"))["rejected"] == outliers, command
