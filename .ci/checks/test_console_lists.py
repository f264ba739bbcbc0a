"""The panels of `recommend` and `als`, with their presets and experiments."""

import pytest
import requests
from conftest import ROOT, SAMPLES, STILL, until

pytest_plugins = ["browser", "relay"]

MARKUP = "<img src=x onerror=alert(1)>"
ITEMS = ROOT / "apps/src/recommend/sample-items.csv"
SHOP = f"{SAMPLES['recommend']} --items {ITEMS}"


def serve(site, app, settings=""):
    # A server's builds yield to all other work, so this one is made beforehand.
    site.run(f"{app} {SHOP} --dir {app} {settings}")
    return site.start(f"{app} --serve {STILL} {settings}", app).ready()


@pytest.fixture(scope="module")
def recommend(shared_site):
    return serve(shared_site, "recommend")


@pytest.fixture(scope="module")
def other_site(shared_site):
    return shared_site.start("wordcount --serve", "other").ready()


@pytest.fixture(scope="module")
def als(shared_site, other_site):
    origins = f'-D oryx.serving.api.allowed-origins=["{other_site.url}"]'
    return serve(shared_site, "als", f"-D oryx.als.hyperparams.features=4 {origins}")


def titles(server, path):
    return [item["title"] or item["id"] for item in server.json(f"{path}&details=true")]


def show(page, user):
    page.submit("User", user)
    page.sees("#advice", f"Recommended for {user}")


def test_an_item_is_found_by_its_title_with_its_similar_items_and_is_hidden_and_shown(als, page):
    before = als.json("/admin/status")["records"]
    page.open(als.url).submit("Find an item", "no such film")
    page.sees("#found", "No item has the title or id")
    page.submit("Find an item", "guit")
    page.lists("#found .link", titles(als, "/search?q=guit"))
    page.click("Folk guitar", "#found")
    page.lists("#item .link", titles(als, "/similarity/folk-guitar?howMany=5"))
    page.click("Hide Folk guitar")
    page.sees("#item", "hidden from every list")
    assert "Folk guitar" not in titles(als, "/search?q=guit")
    page.submit("Find an item", "folk-guitar")
    page.click("Folk guitar", "#found")
    page.click("Show Folk guitar")
    page.button("Hide Folk guitar")
    assert "Folk guitar" in titles(als, "/search?q=guit")
    assert als.json("/admin/status")["records"] == before


def test_a_like_counts_once_for_the_user_on_the_screen_even_if_it_is_retried(als, page, relay):
    user, before = f"new/{page.driver.name}", als.json("/admin/status")["records"]
    show(page.open(relay.to(als)), user)
    page.sees("#history", "no history")
    page.type("User", "typed")
    first = page.texts("#advice .link")[0]
    with relay.holding_writes():
        page.click(f"Like {first} for user {user}", twice=True)
    page.lists("#history .link", [first])
    second = page.wait("#advice .link", lambda names: first not in names)[0]
    # A slow second click lands on the item that has moved up.
    page.run("document.querySelector('#advice .buttons button').dispatchEvent(new MouseEvent('click', { detail: 2 }))")
    enter = "new KeyboardEvent('keydown', { key: 'Enter', cancelable: true })"
    page.type("User", "typed")
    passed = page.run(f"return [{enter}, {enter}].map((it) => arguments[0].dispatchEvent(it))", page.field("User"))
    assert passed == [True, False]

    relay.failing = "/pref/"
    page.click(f"Like {second} for user {user}")
    page.lists("#history .link", [second, first])
    page.sees("#notices", f"Like {second} for user {user} failed: {relay.failure}")
    relay.failing = None
    page.click("Retry", "#notices")
    until(lambda: len(relay.writes) == 3)
    page.lacks("#notices", "failed")
    als.post(f"/pref/{page.driver.name}/tent?wait=true")
    assert (als.json("/admin/status")["records"], len(relay.writes)) == (before + 3, 3)
    assert als.json("/knownItems/typed") == []


def test_a_long_history_shows_its_latest_items_and_its_true_count_as_events_come(als, page):
    user = f"keen-{page.driver.name}"
    show(page.open(als.url), user)
    als.post("/ingest", "".join(f"{user},i{at * 7 % 1103},1,{1_700_000_000 + at}\n" for at in range(1100)))
    page.sees("#history", "the latest 5 of 1,100 items")
    page.lists("#history .link", [f"i{at * 7 % 1103}" for at in range(1099, 1094, -1)])


def test_recommend_follows_a_first_click_and_gives_its_reasons(recommend, page):
    user = page.driver.name
    page.open(recommend.url).choose("A catalogue of titles and tags", f"id,title\nfolk-guitar,{MARKUP}\n")
    page.click("Upload items")
    page.sees("#catalogue", "Stored 1 item.")
    show(page, user)
    page.sees("#advice", "nothing to go by")
    page.sees("#trending", "Solar charger")
    page.submit("Find an item", "folk-guitar")
    page.click(MARKUP, "#found")
    page.click(f"View {MARKUP} for user {user}", "#item")
    page.lists("#again .link", [MARKUP])
    page.sees("#advice small", MARKUP)
    page.lists("#advice .link", titles(recommend, f"/recommend/{user}?howMany=10"))
    page.click(f"Dislike Guitar tuner for user {user}", "#advice")
    page.lacks("#advice .link", "Guitar tuner")
    page.sees("#generations", "better than popularity: NDCG at 10 +")
    page.lists("#evaluation td:first-child", ["generation 1", "popularity"])


def test_a_preset_is_previewed_saved_opened_and_deleted(recommend, page):
    rules = "tag=camping&pin=tent&howMany=3"
    show(page.open(recommend.url), "c2")
    page.submit("Rules", "atMost=many")
    assert "Retry" not in page.sees("#preview .bad", "atMost")
    page.submit("Rules", rules)
    page.lists("#preview .link", titles(recommend, f"/recommend/c2?{rules}"))
    assert recommend.json("/presets") == {}
    page.submit("Preset", "camp")
    page.sees("#presets", rules)
    assert recommend.json("/presets") == {"camp": {"tag": "camping", "pin": "tent", "howMany": "3"}}
    show(page.open(recommend.url), "c3")
    page.click("Open camp")
    page.lists("#preview .link", titles(recommend, "/recommend/c3?preset=camp"))
    page.confirm("Delete camp")
    page.sees("#presets", "None is stored")


def test_an_experiment_is_started_reported_stopped_and_deleted_and_the_console_is_not_in_it(recommend, page):
    page.open(recommend.url).submit("Experiment", "home")
    page.lists("#reports td:first-child", ["popular", "model"])
    page.lists("#reports td:last-child", ["", ""])
    show(page, "c4")
    arm = requests.get(f"{recommend.url}/recommend/c5").headers["x-gemsbok-arm"]
    page.click("Stop home")
    page.lacks("#reports", "still running")
    page.sees("#reports", "Not decided")
    page.lists("#reports td:nth-child(2)", ["1", "0"] if arm == "popular" else ["0", "1"])
    page.confirm("Delete home")
    page.sees("#reports", "None has been started")


def test_a_page_of_an_allowed_origin_may_write_but_not_reach_admin(als, other_site, page):
    page.open(f"{other_site.url}/health")
    call = """return fetch(arguments[0], { method: arguments[1], headers: { "idempotency-key": "k" } })
        .then((it) => [it.status, it.headers.get("x-gemsbok-generation")], () => "refused")"""
    assert page.run(call, f"{als.url}/pref/u1/tent", "POST") == [204, "1"]
    assert page.run(call, f"{als.url}/admin/status", "GET") == "refused"
