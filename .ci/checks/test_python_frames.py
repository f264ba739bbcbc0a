"""Frames, ids and values as a notebook has them."""

import datetime
import importlib.util
import uuid

import gemsbok
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import GEMSBOK
from gemsbok import _routes

pytestmark = pytest.mark.filterwarnings("ignore::gemsbok.ServerWarning")
ODD_IDS = [
    "a/b",
    "a b",
    ".",
    "..",
    "1.5",
    "100%",
    "%2F",
    "a+b",
    "a;b=2",
    "a,b",
    'a"b',
    "a?b#c",
    "café",
    "商品",
    "🎸",
    "007",
]
KINDS = {"pandas": lambda it: it, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def start(app, data, **options):
    return gemsbok.start(app, data, workers=1, binary=GEMSBOK, **options)


@pytest.fixture(scope="module")
def shop():
    random = np.random.default_rng(1)
    events = pd.DataFrame({"Client": random.integers(0, 30, 400), "Ref": random.integers(100, 140, 400)})
    with start("als", pl.from_pandas(events), columns={"user": "Client", "item": "Ref"}) as server:
        yield server, events


@pytest.fixture(scope="module")
def houses():
    random, count = np.random.default_rng(2), 400
    table = pd.DataFrame(
        {
            "area": random.uniform(30, 200, count),
            "zone": pd.Categorical(random.choice([10, 20, 30], count)),
            "sold": pd.Timestamp("2024-01-01", tz="Europe/Berlin")
            + pd.to_timedelta(random.integers(0, 300, count), "D"),
            "rooms": pd.array(random.choice([1, 2, 3, None], count), dtype="Int64"),
            "garden": random.random(count) < 0.5,
            "agent": random.choice(["Ünal, B.", 'the "best"', None], count),
        },
        index=random.permutation(count) + 1000,
    )
    table["band"] = pd.cut(table.area, [0, 100, 200])
    table["listed"] = pd.to_timedelta(random.integers(1, 90, count), "D")
    table["quarter"] = table.sold.dt.tz_localize(None).dt.to_period("Q")
    table["price"] = table.area * 1000 + (table.zone == 20) * 100_000
    table.loc[table.index[::7], "area"] = np.nan
    with start("rdf", table, target="price", settings={"oryx.rdf.num-trees": 5}) as server:
        yield server, table


def test_whole_numbers_are_the_same_id_in_every_type(shop):
    server, events = shop
    expected = {str(item) for item in events[events.Client == 17].Ref}
    for user in ("17", 17, 17.0, np.int64(17), np.float32(17), pa.scalar(17)):
        assert set(server.known_items(user)) == expected
    for missing in (None, "", np.nan, pd.NA):
        with pytest.raises(ValueError, match="empty or missing"):
            server.recommend(missing)


def test_a_mistaken_argument_is_refused_and_not_read_as_something_else(shop):
    server, events = shop
    for call, error, message in [
        (lambda: server.recommend(3, exclude=events[["Ref"]]), TypeError, "not a frame"),
        (lambda: server.recommend_each(pl.from_pandas(events)), TypeError, "not a frame"),
        (lambda: server.add_event(3, 100, np.nan), ValueError, "strength cannot be empty"),
        (lambda: server.rank(3, [*range(30), None]), ValueError, "id cannot be empty"),
        (lambda: server.add_events({"user": [3], "item": [100]}), TypeError, "not a dict"),
        (lambda: server.add_events(events, ["Client", "Ref"]), TypeError, "by role"),
        (lambda: start(events, "als"), TypeError, "app comes first"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_lists_in_bulk_are_frames_of_the_callers_kind_with_the_callers_ids(shop):
    server, _ = shop
    kinds = [([3, 4], pl.DataFrame), (pd.Series([3, 4]), pd.DataFrame), (pa.array([3, 4]), pa.Table)]
    for users, kind in kinds:
        lists = server.recommend_each(users, how_many=2)
        assert isinstance(lists, kind)
        assert pa.table(lists).select(["user", "rank", "id"]).to_pydict() == {
            "user": [3, 3, 4, 4],
            "rank": [1, 2, 1, 2],
            "id": server.recommend(3, how_many=2) + server.recommend(4, how_many=2),
        }
    assert server.recommend_each([]).columns == ["user", "rank", "id", "score"]
    with pytest.raises(gemsbok.NotFound, match="nobody"):
        server.recommend_each([3, "nobody"])
    with pytest.raises(TypeError, match="how_many"):
        server.recommend(3, howMany=2)


@pytest.mark.parametrize("kind", [*KINDS, "dicts", "path", "one by one"])
def test_any_text_is_an_id(shop, tmp_path, kind):
    server, _ = shop
    user = f"{kind}/../é %41"
    events = pd.DataFrame({"user": user, "item": ODD_IDS})
    events.to_csv(tmp_path / "my events.csv", index=False)
    if kind == "one by one":
        for item in ODD_IDS:
            server.add_event(user, item)
    else:
        forms = KINDS | {"dicts": lambda it: it.to_dict("records"), "path": lambda _: tmp_path / "my events.csv"}
        assert server.add_events(forms[kind](events)) == len(ODD_IDS)
    assert sorted(server.known_items(user)) == sorted(ODD_IDS)
    for item in ODD_IDS:
        assert item in server.popular_items(how_many=100)
        assert item not in server.popular_items(exclude=item, how_many=100)
        assert item not in server.recommend_to_anonymous({item: 2, 100: 1}, how_many=100)


def test_a_named_index_is_data_and_a_row_without_an_id_draws_the_servers_warning(shop):
    server, _ = shop
    sales = pd.DataFrame({"user": [901, 901, None], "item": ["x", "y", "z"], "quantity": 1})
    assert server.add_events(sales.groupby(["user", "item"]).quantity.sum()) == 2
    assert sorted(server.known_items(901)) == ["x", "y"]
    with pytest.warns(gemsbok.ServerWarning) as caught:
        assert server.add_events(sales.assign(user=sales.user + 1)) == 2
    assert any("no user" in str(it.message) and it.filename == __file__ for it in caught)
    assert sorted(server.known_items(902)) == ["x", "y"]


def test_a_frame_that_is_sent_once_is_skipped_the_next_time(shop):
    server, _ = shop
    events = pd.DataFrame({"user": ["rerun"], "item": [100]})
    assert [server.add_events(events, once=once) for once in (True, True, False)] == [1, 0, 1]


def test_a_column_may_mix_types(shop):
    server, _ = shop
    items = [5, "five", uuid.UUID(int=5)]
    when = [
        datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        np.datetime64("2024-01-02", "ns"),
        datetime.date(2024, 1, 3),
    ]
    assert server.add_events(pd.DataFrame({"user": "mixed", "item": items, "time": when})) == 3
    assert set(server.known_items("mixed")) == set(map(str, items))


def test_a_frames_types_reach_the_model_and_its_index_does_not(houses):
    server, table = houses
    schema = {column["name"]: column for column in server.summary()["fields"]["schema"]}
    assert list(schema) == list(table.columns) and "date_parts" in schema["sold"]
    assert sorted(schema["zone"]["categories"]) == ["10", "20", "30"] and schema["rooms"]["kind"] == "numeric"
    assert sorted(schema["band"]["categories"]) == ["(0, 100]", "(100, 200]"]
    assert schema["listed"]["kind"] == "numeric" and "date_parts" in schema["quarter"]
    assert sorted(schema["agent"]["categories"]) == ['the "best"', "Ünal, B."]


def test_each_kind_of_frame_gets_the_same_answers_in_its_own_kind(houses, monkeypatch):
    server, table = houses
    rows = table.drop(columns="price")
    expected = server.predict(rows)
    assert expected.index.equals(table.index) and expected.corr(table.price) > 0.85
    portable = rows.assign(
        band=rows.band.astype(str), listed=rows.listed.dt.total_seconds(), quarter=rows.quarter.dt.start_time
    )
    assert server.predict(pl.from_pandas(portable).lazy()).to_list() == expected.tolist()
    assert server.predict(pa.Table.from_pandas(portable)).to_pylist() == expected.tolist()
    assert server.predict(rows.to_dict("records")) == expected.tolist()
    for at in range(8):
        assert server.predict_one(rows.iloc[at]) == server.predict_one(list(table.iloc[at])) == expected.iloc[at]
    assert server.explain(rows.head(20)).sum(axis=1).to_dict() == pytest.approx(expected.head(20).to_dict())
    assert server.predict_one(next(rows.itertuples())) == expected.iloc[0]
    assert server.predict(rows.head(0)).empty
    unknown = server.predict_one([None] * len(table.columns))
    for kind in KINDS.values():
        gaps = kind(portable.reindex([-1, rows.index[0], -2]).astype({"garden": "boolean"}))
        assert np.array(server.predict(gaps)).tolist() == [unknown, expected.iloc[0], unknown]

    monkeypatch.setattr(_routes, "MAX_QUERY_ROWS", 150)
    assert server.predict(rows).equals(expected)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    assert server.predict(rows).equals(expected)


def test_columns_may_be_numbers_and_rows_past_a_models_limit_go_in_parts():
    random = np.random.default_rng(3)
    table = pd.DataFrame({0: random.random(2000), 1: pd.Categorical(np.arange(2000) % 1000)})
    settings = {"rdf.num-trees": 1, "rdf.hyperparams.max-depth": 2, "ml.eval.test-fraction": 0}
    with start("rdf", table, target=1, settings=settings) as server:
        rows = table.head(1001)
        chances = server.probabilities(rows)
        assert chances.shape == (1001, 1001) and chances.prediction.equals(server.predict(rows))
        assert 'route="/predict",status="400"} 1\n' in server.metrics()


def test_numbered_columns_match_by_their_numbers():
    table = pd.DataFrame(np.random.default_rng(4).random((500, 2)) * [1, 100])
    table[2] = 10 * table[0] + table[1]
    with start("rdf", table, target=2, settings={"rdf.num-trees": 1, "ml.eval.test-fraction": 0}) as server:
        rows = table.head(20)
        expected = server.predict(rows).tolist()
        assert expected == pytest.approx(rows[2].tolist(), abs=3)
        for same in (rows[[2, 1, 0]], rows[[1, 0]], rows[[0, 1]].rename_axis("row"), rows.set_axis([1, 2, 3], axis=1)):
            assert server.predict(same).tolist() == expected, list(same.columns)
