"""What rules, search and experiments cost on a million items: python benches/rules.py WORK [APP...]

It makes up a shop in the folder WORK, and keeps that and the models for the next run. Requests of all
kinds take turns on one connection, so the machine's noise falls on each alike.
"""

import http.client
import json
import shutil
import statistics
import sys
import time
import urllib.parse
from pathlib import Path

import numpy as np
from harness import UNSCORED, result, run, served

ITEMS, NEW_ITEMS, USERS, EVENTS, WORDS, ROUNDS = 1_000_000, 10_000, 200_000, 3_000_000, 50_000, 400
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
RULES = {
    "boost, a tenth of the items": "boost=sale:2",
    "boost, one in 1,000": "boost=rare:10",
    "atMost": "atMost=2:brand:",
    "atMost, of 30 shelves": "atMost=1:shelf:",
    "pin": "pin=i77&pin=i123456",
    "excludeEvents": "excludeEvents=buy",
    "cursor": "cursor={cursor}",
    "explore": "explore=0.2",
    "preset of a pin": "preset=pin",
    "range, 90% pass": "minValue=stock:1",
    "range, 20% pass": "minValue=price:20&maxValue=price:40",
    "range, 5% pass": "minValue=price:50&maxValue=price:55",
    "range, 2% pass": "minValue=price:50&maxValue=price:52",
    "range, 0.1% pass": "minValue=price:50&maxValue=price:50.1",
    "tag, 10% pass": "tag=sale",
    "boost, atMost, pin and range": "boost=sale:2&atMost=2:brand:&pin=i77&minValue=stock:1",
}


def word(number: int) -> str:
    return "".join(SYLLABLES[(number * 7919 // 70**place) % 70] for place in range(3))


def skewed(draw: np.random.Generator, count: int, size: int | tuple[int, int]) -> np.ndarray:
    """Numbers below `count`, each about as frequent as one over its rank."""
    return np.asarray(np.exp(draw.random(size) * np.log(count + 1)).astype(int) - 1)


def make_shop(work: Path) -> None:
    """Each user mostly keeps to one of 100 tastes. Every item but the new ones has an event."""
    draw, old = np.random.default_rng(1), ITEMS - NEW_ITEMS
    users = draw.integers(USERS, size=EVENTS)
    tastes = np.where(draw.random(EVENTS) < 0.8, users % 100, draw.integers(100, size=EVENTS))
    items = skewed(draw, old // 100, EVENTS) * 100 + tastes
    items[:old] = draw.permutation(old)
    with (work / "events.csv").open("w") as file:
        file.write("user,item,event,time\n")
        for second, at in enumerate(draw.permutation(EVENTS)):
            file.write(f"u{users[at]},i{items[at]},{'view' if at % 4 else 'buy'},{1_700_000_000 + second}\n")
    vocabulary, brands, chances = list(map(word, range(WORDS))), skewed(draw, 2000, ITEMS), draw.random((ITEMS, 4))
    with (work / "items.csv").open("w") as file:
        file.write("id,title,tags,price,stock\n")
        for at, (words, (sale, shelf, price, stock)) in enumerate(zip(skewed(draw, WORDS, (ITEMS, 5)), chances)):
            tags = (
                f"brand:{brands[at]}|shelf:{int(30 * shelf)}" + "|sale" * int(sale < 0.1) + "|rare" * int(sale > 0.999)
            )
            title = " ".join(vocabulary[number] for number in words)
            file.write(f"i{at},{title},{tags},{100 * price:.2f},{int(10 * stock)}\n")


class Client:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
        self.cursor = ""

    def send(self, path: str, method: str = "GET", body: str | None = None) -> float:
        """The milliseconds that it took."""
        started = time.perf_counter()
        self.connection.request(method, path.replace("{cursor}", self.cursor), body)
        response = self.connection.getresponse()
        text, elapsed = response.read(), time.perf_counter() - started
        if response.status >= 300:
            raise RuntimeError(f"{path}: {response.status} {text!r}")
        self.cursor = response.getheader("x-gemsbok-next", "")
        return 1e3 * elapsed

    def compare(self, plain: str, others: dict[str, str]) -> None:
        for name, query in others.items():
            times: list[list[float]] = [[], []]
            for turn in range(ROUNDS):
                # The second request for a user finds warm caches, so each kind goes first in turn.
                for kind in (0, 1) if turn % 2 or "cursor" in query else (1, 0):
                    times[kind].append(self.send(f"/recommend/u{turn * 37}?{(plain, query)[kind]}"))
            base, own = map(statistics.median, times)
            print(f"  {name}: {own:.2f} ms against {base:.2f}, {own / base:.2f} times", flush=True)


def search(client: Client) -> None:
    draw = np.random.default_rng(2)
    words = [list(map(word, row)) for row in skewed(draw, WORDS, (ROUNDS, 2))]
    kinds = {
        "one letter": [first[0] for first, _ in words],
        "three letters": [first[:3] for first, _ in words],
        "a word": [first for first, _ in words],
        "a word and a letter": [f"{first}+{second[0]}" for first, second in words],
    }
    for name, queries in kinds.items():
        for user in ("", "u"):
            times = sorted(client.send(f"/search?q={it}&user={user and f'u{at}'}") for at, it in enumerate(queries))
            p50, p99 = times[ROUNDS // 2], times[ROUNDS * 99 // 100]
            print(f"  search, {name}{user and ', for a user'}: p50 {p50:.2f} ms, p99 {p99:.2f}", flush=True)


def recording(client: Client, url: str, work: Path) -> None:
    """Two equal arms, so the only difference is the recording."""
    arms = [{"name": "a"}, {"name": "b"}]
    client.send("/admin/experiments/e", "PUT", json.dumps({"arms": arms, "on_preset": "in"}))
    client.compare("preset=out", {"in an experiment": "preset=in"})
    rates: list[list[float]] = [[], []]
    for turn in range(20):
        client.send("/admin/experiments/e", "DELETE")
        client.send("/admin/experiments/e", "PUT", json.dumps({"arms": arms, "on_preset": None if turn % 2 else "in"}))
        load = f"bench --url {url} --rate 0 --connections 8 --duration 2 --log {work}/log --plot {work}/plot"
        rates[turn % 2].append(result(load)["per_second"])
    off, on = map(statistics.median, rates)
    print(f"  at full load: {on:.0f} reads a second in an experiment against {off:.0f}, {on / off:.2f} times")


def main(folder: str, *apps: str) -> None:
    work = Path(folder)
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "items.csv").exists():
        make_shop(work)
    for app in apps or ("recommend", "als"):
        if not (work / app).exists():
            run(f"{app} {work}/events.csv --items {work}/items.csv {UNSCORED} --dir {work / app}")
        shutil.rmtree(work / "state", ignore_errors=True)
        with served(app, Path(shutil.copytree(work / app, work / "state"))) as (url, ready_s):
            print(f"{app}: ready in {ready_s:.1f} s")
            client = Client(url)
            for name, rules in {"pin": RULES["pin"], "in": "howMany=10", "out": "howMany=10"}.items():
                client.send(f"/presets/{name}", "PUT", rules)
            # The first seconds go to moving the files from the topics to storage.
            while run(f"tail --topic control --from-beginning --exit --dir {work}/state").count("\n") > 100:
                time.sleep(5)
            client.compare("", {name: it for name, it in RULES.items() if app != "als" or name != "excludeEvents"})
            search(client)
            for route in ("similarUsers/u", "usersForItem/i"):
                print(f"  /{route[:-2]}: {statistics.median(client.send(f'/{route}{at}') for at in range(20)):.0f} ms")
            recording(client, url, work)


if __name__ == "__main__":
    main(*sys.argv[1:])
