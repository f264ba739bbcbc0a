"""What the console does for every app: outages, signing in, uploads, builds and the forms of routes."""

import json
import os
import signal

import pytest
from conftest import GEMSBOK, STILL, free_port, until

pytest_plugins = ["browser", "relay"]

API = "-D oryx.serving.api"
FILE = "A file as the command line takes it"


@pytest.fixture(scope="module")
def words(shared_site):
    return shared_site.serve(f"wordcount {STILL}")


def records(server):
    return server.json("/admin/status")["records"]


def test_a_pause_a_restarted_layer_and_a_stop_are_shown_and_the_page_recovers(site, page):
    command = [GEMSBOK, "wordcount", "--serve", "--dir", "d", "--port", str(free_port())]
    server = site.spawn(command, site.folder / "d/serving.url").ready()
    page.open(server.url).lists("#layers b", ["healthy"] * 3)

    def lose_and_regain(lose, regain):
        lose()
        page.sees("#outage", "does not answer")
        page.lists("#layers b", ["unknown"] * 3)
        page.lists("#state", ["no answer"])
        regain()
        page.lists("#layers b", ["healthy"] * 3)
        page.lacks("#outage", "does not answer")

    group = server.child.pid
    lose_and_regain(lambda: os.killpg(group, signal.SIGSTOP), lambda: os.killpg(group, signal.SIGCONT))
    os.kill(server.json("/admin/status")["layers"]["speed"]["pid"], signal.SIGKILL)
    assert "SIGKILL" in page.sees("#problems", "The speed layer was restarted")
    assert "SIGKILL" in page.sees("#layers", "1 restart")
    lose_and_regain(server.kill, lambda: site.spawn(command))


def test_a_wrong_token_is_asked_for_again_under_a_context_path_with_no_final_slash(site, page):
    server = site.start(f"wordcount --serve {API}.context-path=/ml {API}.bearer-token=right {API}.read-only=true")
    assert server.url.endswith("/ml")
    page.open(server.url).submit("Bearer token", "wrong")
    page.sees("#sign-in", "That token is wrong")
    page.submit("Bearer token", "right")
    page.sees("#counts", "Add one")
    page.lists("#sign-in", [])
    page.lists("#app", ["wordcount, read-only"])
    assert not any(page.button(name).is_enabled() for name in ("Add line", "Build now", "Upload"))
    page.click("POST /add")
    assert not page.button("Send").is_enabled()


def test_a_password_is_left_to_the_browser(site, page):
    server = site.start(f"wordcount --serve {API}.user-name=ana {API}.password=pw")
    page.open(server.url.replace("//", "//ana:pw@")).submit("A line of text", "two words")
    page.sees("#state", "1 record")


@pytest.mark.parametrize("path", ["/openapi.json", "/distinct"])
def test_a_failed_first_load_stays_until_a_retry(words, page, relay, path):
    relay.failing = path
    page.open(relay.to(words)).sees("main", relay.failure)
    page.button("Retry")
    relay.failing = None
    # The status is asked for again by itself, which may come first.
    page.run("[...document.querySelectorAll('button')].find((it) => it.innerText === 'Retry')?.click()")
    page.sees("#counts", "word")
    page.lacks("main", relay.failure)


def test_an_upload_tells_its_number_counts_once_and_the_panel_follows(words, page, relay):
    before, name = records(words), page.driver.name
    page.open(relay.to(words)).choose(FILE, f"{name} a\n{name} b\n{name} c\n{name} d\n")
    with relay.holding_writes():
        page.click("Upload", twice=True)
    page.sees("#upload", "Stored 4 records.")
    assert len(relay.writes) == 1
    page.sees("#counts", f"{name}\t4")
    page.click("Upload")
    page.sees("#upload", "Nothing was stored: this file was already ingested")
    page.choose(FILE, "", "empty.txt")
    page.click("Upload")
    page.sees("#upload", "Nothing was stored: the file holds no records")
    assert records(words) == before + 4


def test_a_build_counts_once_and_a_failed_rollback_stays_until_a_retry(words, page, relay):
    first = words.json("/admin/status")["generation"]
    page.open(relay.to(words))
    with relay.holding_writes():
        page.click("Build now", twice=True)
    page.sees("#build", "Built.")
    assert len(relay.writes) == 1
    relay.failing = "/rollback"
    page.click(f"Roll back: generation {first}")
    # Later statuses, which redraw the list, must leave the error.
    page.sees("#generations", "held")
    page.sees("#notices", f"Roll back: generation {first} failed: {relay.failure}")
    relay.failing = None
    page.click("Retry", "#notices")
    until(lambda: len(relay.writes) == 3)
    page.lacks("#notices", "failed")
    page.click(f"Release: generation {first}")
    page.sees("#state", f"generation {first + 1} ·")


def test_a_routes_form_shows_the_status_and_json_on_request(words, page, site):
    words.post("/add?wait=true", "it's new")
    page.open(words.url).click("GET /distinct/{word}")
    page.submit("word", "it's", "details[open]")
    page.sees("details[open] .status", "200 OK")
    page.lists(".answer", ["1\n"])
    assert site.shell(page.texts(".curl")[0], shell=True) == "1\n"
    page.submit("word", "absent", "details[open]")
    page.sees("details[open] .status", "400")
    page.click("GET /distinct/{word}")

    page.click("GET /distinct")
    page.field("Answer as").send_keys("JSON")
    page.click("Send")
    assert json.loads(page.sees(".answer", "{"))["it's"] == 1
    assert json.loads(site.shell(page.texts(".curl")[0], shell=True))["it's"] == 1
