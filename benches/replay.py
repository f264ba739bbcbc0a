"""Replays the last tenth of a ratings file in time order: python benches/replay.py FILE

Prints the hit rate at 10: the share of events whose item was among the ten recommended to the user
just before. Events of users with no earlier event are left out, since no method knows them.
"""

import gzip
import http.client
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from harness import NO_GROWTH_BUILDS, UNSCORED, served

REBUILDS = 50
Event = list[str]


def popularity(past: list[Event], future: list[Event]) -> list[bool]:
    counts, known, hits = Counter(event[1] for event in past), defaultdict[str, set[str]](set), []
    ranked = [item for item, _ in counts.most_common()]
    for at, (user, item, *_) in enumerate(past + future):
        if at >= len(past) and known[user]:
            hits.append(item in [other for other in ranked[: len(known[user]) + 10] if other not in known[user]][:10])
        known[user].add(item)
    return hits


def replay(past: list[Event], future: list[Event], every: int, rebuilds: bool) -> list[bool]:
    """Sends the events `every` at a time. Items that the user has met are never counted as advice."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "past").write_text("".join(",".join(event) + "\n" for event in past))
        with served(f"als {scratch}/past {UNSCORED} {NO_GROWTH_BUILDS}", Path(scratch, "d")) as (url, _):
            connection = http.client.HTTPConnection(url.removeprefix("http://"))

            def ask(path: str, body: str | None = None) -> bytes:
                connection.request("GET" if body is None else "POST", path, body, {"accept": "application/json"})
                return connection.getresponse().read()

            seen, unsent, hits = {event[0] for event in past}, defaultdict[str, list[Event]](list), []
            for number, event in enumerate(future, 1):
                user, item = event[:2]
                if user in seen:
                    advice = json.loads(ask(f"/recommend/{user}?fallback=true&howMany={10 + len(unsent[user])}"))
                    met = {other[1] for other in unsent[user]}
                    hits.append(item in [entry["id"] for entry in advice if entry["id"] not in met][:10])
                seen.add(user)
                unsent[user].append(event)
                if number % every == 0:
                    ask("/ingest?wait=true", "\n".join(",".join(it) for events in unsent.values() for it in events))
                    unsent.clear()
                    if rebuilds:
                        ask("/admin/batch?wait=true", "")
            return hits


def main(path: str) -> None:
    with gzip.open(path, "rt") if path.endswith(".gz") else open(path) as lines:
        events = sorted(
            (re.split(",|::", line.strip()) for line in lines if line[0].isdigit()), key=lambda it: int(it[3])
        )
    past, future = events[: len(events) * 9 // 10], events[len(events) * 9 // 10 :]
    methods = {
        "popularity": popularity(past, future),
        "batch alone": replay(past, future, len(future) + 1, False),
        "batch with speed": replay(past, future, 1, False),
        f"{REBUILDS} rebuilds": replay(past, future, len(future) // REBUILDS, True),
    }
    print({name: round(sum(hits) / len(hits), 4) for name, hits in methods.items()})


if __name__ == "__main__":
    main(sys.argv[1])
