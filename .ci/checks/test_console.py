"""Each app's console in Debian's Chromium. With SCREENSHOTS set to a folder, it keeps pictures."""

import os
import shutil

import pytest
from conftest import ROOT, SAMPLES
from playwright.sync_api import expect, sync_playwright

API = "-D oryx.serving.api"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, request):
    page = browser.new_page(
        viewport={"width": 1180, "height": 1100}, http_credentials={"username": "ana", "password": "pw"}
    )
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    for width in (1180, 380):
        page.set_viewport_size({"width": width, "height": 1100})
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name[5:20]}-{width}.png")
    page.close()
    assert not faults


def test_als_follows_a_preference_builds_and_rolls_back(site, page):
    server = site.serve(f"als {SAMPLES['als']} -D oryx.als.hyperparams.features=4")
    markup = "<img src=x onerror=alert(1)>"
    server.post("/items?wait=true", f"id,title\nguitar,{markup}")
    page.goto(server.url)
    page.locator("[name=user]").fill("newcomer")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text("no history")
    page.locator("[name=item]").fill("guitar")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text(markup)
    expect(page.locator("#advice")).to_contain_text("capo")
    page.get_by_role("button", name="Build now").click()
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#state")).to_contain_text("generation 1, held")


def test_recommend_follows_a_first_click_and_gives_its_reasons(site, page):
    server = site.serve(f"recommend {SAMPLES['recommend']}")
    markup = "<img src=x onerror=alert(1)>"
    server.post("/items?wait=true", f"id,title\nfolk-guitar,{markup}")
    page.goto(server.url)
    expect(page.locator("#trending")).to_contain_text("solar-charger")
    page.locator("[name=user]").fill("newcomer")
    page.keyboard.press("Enter")
    expect(page.locator("#again")).to_contain_text("no history")
    page.locator("[name=item]").fill("folk-guitar")
    page.keyboard.press("Enter")
    expect(page.locator("#again")).to_contain_text(markup)
    expect(page.locator("#advice tr", has_text="guitar-tuner")).to_contain_text(markup)
    page.get_by_role("button", name="Dislike guitar-tuner").click()
    expect(page.locator("#advice")).not_to_contain_text("guitar-tuner")


def test_kmeans_plots_its_clusters_under_a_context_path_with_credentials(site, page):
    settings = f"{API}.context-path=/ml {API}.user-name=ana {API}.password=pw -D oryx.kmeans.hyperparams.k=4"
    page.goto(site.start(f"kmeans {SAMPLES['kmeans']} --serve {settings}").url)
    expect(page.locator(".plot circle")).to_have_count(4)
    page.get_by_role("button", name="Add point").click()
    expect(page.locator("#state")).to_contain_text("401 records")


def test_rdf_predicts_from_its_form_on_a_read_only_server_with_a_token(site, page):
    page.goto(
        site.start(f"rdf {SAMPLES['rdf']} --target species --serve {API}.read-only=true {API}.bearer-token=t").url
    )
    page.get_by_label("Bearer token").fill("t")
    page.keyboard.press("Enter")
    for name, value in [("shoulder_cm", "121"), ("mass_kg", "220"), ("horn_cm", "101")]:
        page.get_by_label(name).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("#prediction tbody tr").first).to_contain_text("gemsbok")
    expect(page.locator("#importances tbody tr")).to_have_count(5)
    expect(page.locator("#generations")).to_contain_text("baseline: accuracy 0.")
    expect(page.get_by_role("button", name="Build now")).to_be_disabled()


def test_drift_is_shown_by_column_and_an_upload_warns_of_an_unknown_one(site, page):
    page.goto(site.serve(f"kmeans {SAMPLES['kmeans']} -D oryx.kmeans.hyperparams.k=4").url)
    expect(page.locator("#drift")).to_contain_text("No rows have come")
    rows = b"east_km,north_km,depth_m,<b>new</b>\n" + b"5,10,,1\n" * 50
    page.locator("input[type=file]").set_input_files({"name": "more.csv", "mimeType": "text/csv", "buffer": rows})
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#upload")).to_contain_text("unknown column <b>new</b>")
    expect(page.locator("#drift tr", has_text="depth_m")).to_contain_text("100% missing, against 0%")
    expect(page.locator("#problems")).to_contain_text("The input has drifted")


def test_wordcount_takes_lines_files_and_route_forms_and_shows_an_outage(site, page):
    server = site.serve("wordcount")
    page.goto(server.url)
    expect(page.locator("#counts")).to_contain_text("Add one")
    page.locator("input[type=file]").set_input_files(ROOT / "apps/src/wordcount/sample.txt")
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#upload")).to_contain_text("Stored")
    page.get_by_label("A line of text").fill("it's new")
    page.keyboard.press("Enter")
    expect(page.locator("#counts tr.changed")).to_have_count(2)
    route = page.locator("details", has_text="GET /distinct/{word}")
    route.locator("summary").click()
    route.get_by_label("word").fill("it's")
    page.keyboard.press("Enter")
    expect(route.locator(".answer")).to_have_text("1")
    assert site.shell(route.locator(".curl").inner_text(), shell=True) == "1\n"
    server.kill()
    expect(page.locator("#problems")).to_contain_text("does not answer")


def test_an_experiments_report_is_shown_and_a_page_of_an_allowed_origin_reads_a_list(site, page):
    shop = site.start("wordcount --serve", "shop").ready()
    origins = f'{API}.allowed-origins=["{shop.url}"]'
    server = site.serve(f"als {SAMPLES['als']} -D oryx.als.hyperparams.features=4 {origins}")
    page.goto(f"{shop.url}/health")
    call = """([url, method, body]) => fetch(url, { method, body, headers: { "idempotency-key": "k" } })
        .then((it) => [it.status, it.headers.get("x-gemsbok-generation")], () => "refused")"""
    assert page.evaluate(call, [f"{server.url}/pref/u1/tent", "POST"]) == [204, "1"]
    assert page.evaluate(call, [f"{server.url}/admin/status", "GET"]) == "refused"

    page.goto(server.url)
    design = '{"arms": [{"name": "popular", "source": "popular"}, {"name": "model"}]}'
    assert page.evaluate(call, ["admin/experiments/home", "PUT", design]) == [204, "1"]
    assert page.evaluate(call, ["recommend/u1", "GET"]) == [200, "1"]
    expect(page.locator("#reports")).to_contain_text("Not decided")
    expect(page.locator("#reports")).to_contain_text("no event has come")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#reports")).not_to_contain_text("still running")
