"""The Python client has a method for each route that a server lists, and every method works."""

import inspect
import math
import re
from concurrent.futures import ThreadPoolExecutor

import gemsbok
import pandas as pd
import pytest
import requests
from conftest import GEMSBOK, ROOT, SAMPLES, until

pytestmark = pytest.mark.filterwarnings("ignore::gemsbok.ServerWarning")
SECRET = "the-server's-token"
SMALL = {"boost": {"boost.rounds": 5}, "rdf": {"rdf.num-trees": 3}}


class Recorder:
    def __init__(self, server, called):
        self.server, self.called = server, called

    def __getattr__(self, name):
        self.called.add(name)
        return getattr(self.server, name)


def use_lists(server, _):
    user, other = server.users()[:2]
    mine = server.known_items(user)
    a, b, c = [item for item in server.items() if item not in mine][:3]
    best = server.recommend(user)
    assert len(best) == 10 and not {*best} & {*mine} and best.scores == sorted(best.scores, reverse=True)
    page = server.recommend(user, how_many=4)
    assert page + server.recommend(user, how_many=6, cursor=page.next) == best
    each = server.recommend_each([user, other])
    assert list(each[each.user == user].id) == best and len(each) == 20
    assert list(server.similar_each([a]).id) == server.similar(a) != server.similar([a, b])
    assert server.recommend_to_group([user, other], pin=c)[0] == c
    assert a not in server.recommend_to_anonymous({a: 2}, how_many=1000)
    assert best[0] not in server.recommend_with_context(user, best[0])
    assert server.estimate(user, [best[0], "unknown"])[1] == 0 < server.estimate_for_anonymous(server.similar(a)[0], a)
    assert server.similarity(a, [a, "unknown"]) == pytest.approx([1, 0], abs=1e-3)
    assert {*server.because(user, a)} <= {*mine} >= {*server.most_surprising(user)}
    assert server.active_users().scores[0] == len(server.known_items(server.active_users()[0]))
    assert {*server.popular_items(), *server.representative_items()} <= {*server.items()}
    assert {*server.similar_users(user), *server.users_for_item(a)} <= {*server.users()}

    server.add_event("visitor", a)
    assert server.add_events([{"user": "account", "item": b}]) == 1
    server.merge_users("account", "visitor")
    assert {*server.known_items("account")} == {a, b}
    server.delete_events("account", b)
    assert server.known_items("account") == server.known_items("account", latest=1) == [a]
    server.erase_user("account")
    assert server.known_items("account") == []

    assert server.add_items(pd.DataFrame({"id": [a], "title": ["Zither"], "tags": [["sale", "a,b"]]})) == 1
    server.update_item(a, add_tags="new", attributes={"stock": 3})
    assert {*server.item(a)["tags"]} == {"sale", "a,b", "new"} and server.search("zith", for_user=user) == [a]
    server.set_preset("stocked", tag="a,b", min_value={"stock": 1}, boost={"sale": 2}, at_most={"s": 1})
    assert server.presets() == {"stocked": server.preset("stocked")}
    assert server.recommend(user, preset="stocked", details=True).to_frame().title.tolist() == ["Zither"]
    server.start_experiment("test", [{"name": "plain"}, {"name": "stocked", "preset": "stocked"}])
    assert server.recommend(user).arm in ("plain", "stocked")
    server.stop_experiment("test")
    assert [it["name"] for it in server.experiments()] == [server.experiment("test")["name"]] == ["test"]
    server.delete_experiment("test")
    server.delete_preset("stocked")
    assert not server.experiments() and not server.presets()
    server.clear_item(a)
    assert server.search("zith") == []
    server.delete_item(c)
    assert c not in server.recommend(user, how_many=1000)


def use_recommend(server, app):
    assert len(server.together(["tent", "matches"])) == 10 and {*server.again("c89")} <= {*server.known_items("c89")}
    assert len(server.trending(how_many=3)) == 3
    best = server.recommend("c89", how_many=30, explain=True)
    assert "source" in best.rows[0] and server.recommend("nobody", fallback=True).is_fallback
    assert server.rank("c89", best[:2][::-1]) == best[:2] and {*server.rank("c89", best, how_many=30)} == {*best}
    use_lists(server, app)


def use_trees(server, app):
    rows = pd.read_csv(SAMPLES[app]).dropna().head(5)
    named, values = rows.iloc[0], list(rows.iloc[0])
    predicted, chances = server.predict(rows), server.probabilities(rows)
    assert predicted.iloc[0] == server.predict_one(named) == server.predict_one(values)
    assert chances.drop(columns="prediction").idxmax(axis=1).tolist() == predicted.tolist()
    assert server.probabilities_one(named) == pytest.approx(server.probabilities_one(values))
    reason = server.explain_one(values)
    assert reason == server.explain_one(named) and server.explain(rows).iloc[0].sum() == pytest.approx(reason["value"])
    other = chances.columns.drop(["prediction", reason["class"]])[0]
    assert server.explain_one(values, for_class=other)["class"] == other
    used = {it["column"]: it["use"] for it in server.importances()}
    assert server.feature_importance(0) == server.feature_importances()[0] == used[rows.columns[0]]
    before = server.status()["records"]
    server.train_one(named)
    server.train_one(values)
    assert server.train(rows) == 5 and server.status()["records"] == before + 7


def use_kmeans(server, app):
    rows, (cluster, *_) = pd.read_csv(SAMPLES[app]), server.clusters()
    centre = dict(zip(rows.columns[::-1], cluster["center"][::-1], strict=True))
    assert server.assign_one(centre) == server.assign_one(cluster["center"]) == cluster["id"]
    assert (server.assign(rows) == cluster["id"]).sum() == cluster["size"] == server.segments(1)[0]["size"]
    assert server.distance_one(centre) == pytest.approx(0, abs=1e-3) and server.percentile_one(centre) == 0
    with pytest.raises(ValueError, match=f"lacks {rows.columns[0]};"):
        server.distance_one(rows.iloc[0, 1:])
    first = list(rows.iloc[0])
    nearest = min(math.dist(first, it["center"]) for it in server.clusters())
    assert server.distance_one(first) in (pytest.approx(nearest, rel=1e-3), pytest.approx(nearest**2, rel=1e-3))
    assert server.percentile(rows)[0] == server.percentile_one(first)
    server.add_point(centre)
    server.add_point(cluster["center"])
    assert server.add_points([centre]) == 1 and server.clusters()[0]["size"] == cluster["size"] + 3


def use_wordcount(server, _):
    assert server.add_lines(str(ROOT / "LICENSE")) > 100
    server.add_line("x/1 y%2")
    assert server.add_lines(["x/1 z", "z w"]) == 2 and server.word_count("x/1") == server.word_counts()["z"] == 2


def use_admin(server):
    assert server.is_alive() and server.is_ready() and server.summary()["text"] and server.rejected() == []
    server.build()
    newest = server.status()["generation"]
    server.roll_back()
    assert [it["id"] for it in server.models() if it["served"]] == [newest - 1]
    server.release()
    assert server.model(newest)["served"] and "built generation" in server.log()
    key = server.create_key("site", ["read", "write"])
    assert [it["name"] for it in server.api_keys()] == ["site"]
    with gemsbok.connect(server.url, key=key) as site:
        if "/token/{user}" in openapi(server)["paths"]:
            user = server.users()[0]
            token = Recorder(site, server.called).token(user, seconds=60)
            assert gemsbok.connect(server.url, key=token).recommend(user) == server.recommend(user)
        with pytest.raises(gemsbok.Refused, match="admin"):
            site.status()
        server.revoke_key("site")
        with pytest.raises(gemsbok.Refused, match="401"):
            site.metrics()


def openapi(server):
    return requests.get(f"{server.url}/openapi.json", headers={"authorization": f"Bearer {SECRET}"}).json()


USES = {
    "recommend": use_recommend,
    "als": use_lists,
    "boost": use_trees,
    "rdf": use_trees,
    "kmeans": use_kmeans,
    "wordcount": use_wordcount,
}


def use(app, called):
    started = gemsbok.start(app, sample=True, key=SECRET, workers=1, settings=SMALL.get(app), binary=GEMSBOK)
    server = Recorder(started, called)
    with started:
        USES[app](server, app)
        use_admin(server)
        paths = openapi(server)["paths"]
        # The server's own counts say which routes the methods have reached.
        server.metrics()
        counted = re.findall(r'requests_total\{method="(\w+)",route="(.*?)",status="2..', server.metrics())
        reached = {(method.lower(), re.sub(r"[+*]}", "}", route)) for method, route in counted}
        assert {(method, path) for path in paths for method in paths[path]} - reached == set(), app
        server.close()
        until(lambda: not server.is_alive())
    lists = [route["parameters"] for it in paths.values() for route in it.values()]
    lists = [{it["name"] for it in given if it["in"] == "query"} for given in lists]
    return set().union(*(names for names in lists if "offset" in names))


def test_each_route_has_a_method_and_each_method_works():
    called = set()
    with ThreadPoolExecutor(2) as threads:
        parameters = set().union(*threads.map(lambda app: use(app, called), USES))
    methods = {name for name, _ in inspect.getmembers(gemsbok.Server) if not name.startswith("_")}
    assert methods - called == set()
    assert all(inspect.getdoc(getattr(gemsbok.Server, name)) for name in methods)
    rules = {name.removeprefix("for_").replace("_", "") for name in gemsbok.Rules.__annotations__}
    assert rules == {name.lower() for name in parameters - {"q"}}
