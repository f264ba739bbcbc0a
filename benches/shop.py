"""Makes up a shop's events and catalogue. The sample of `gemsbok recommend` is its output:

    python benches/shop.py apps/src/recommend/sample.csv apps/src/recommend/sample-items.csv

Customers have a hobby or two, whose gear they get in a usual order. They come back for what they
use up, some things are bought together, and one product is launched in the last days.
"""

import argparse
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

GEAR = {
    "camping": ["tent", "sleeping-bag", "camping-mat", "stove", "head-torch", "camping-chair"],
    "running": ["running-shoes", "running-socks", "running-shorts", "water-belt", "sports-watch"],
    "coffee": ["coffee-press", "coffee-grinder", "kitchen-scale", "gooseneck-kettle", "milk-jug"],
    "guitar": ["folk-guitar", "guitar-tuner", "capo", "guitar-strap", "songbook", "guitar-stand"],
    "baking": ["mixing-bowl", "loaf-tin", "dough-scraper", "proving-basket", "bread-knife"],
    "garden": ["trowel", "garden-gloves", "watering-can", "secateurs", "garden-hose"],
    "cycling": ["bike-helmet", "bike-lights", "bike-lock", "bike-pump", "saddle-bag"],
    "drawing": ["sketchbook", "pencil-set", "ink-pens", "watercolours", "easel"],
}
# What each hobby uses up, and what goes in the basket with it.
SUPPLIES = {
    "camping": ("gas-canister", "matches"),
    "running": ("energy-gel", "blister-plasters"),
    "coffee": ("coffee-beans", "coffee-filters"),
    "guitar": ("guitar-strings", "plectrums"),
    "baking": ("bread-flour", "yeast"),
    "garden": ("compost", "herb-seeds"),
    "cycling": ("inner-tube", "chain-oil"),
    "drawing": ("drawing-paper", "eraser"),
}
LAUNCH = "solar-charger"
START, DAYS, LAUNCH_DAY = datetime(2025, 3, 1, tzinfo=UTC), 60, 55

Row = tuple[datetime, str, str, str, str]


def visits(user: str, draw: random.Random) -> list[Row]:
    hobbies = draw.sample(sorted(GEAR), draw.choice([1, 1, 2]))
    wanted = {hobby: GEAR[hobby][draw.randrange(2) :] for hobby in hobbies}
    rows: list[Row] = []
    for day in sorted(draw.sample(range(DAYS), draw.randint(2, 6))):
        hobby, time = draw.choice(hobbies), START + timedelta(days=day, minutes=draw.randrange(1400))
        basket = []
        if wanted[hobby]:
            item = wanted[hobby].pop(min(draw.choice([0, 0, 0, 1]), len(wanted[hobby]) - 1))
            rows.append((time, user, item, "view", ""))
            basket += [item] * (draw.random() < 0.6)
        if draw.random() < 0.2:
            stray = draw.choice(GEAR[draw.choice(sorted(GEAR))])
            rows.append((time + timedelta(minutes=1), user, stray, draw.choice(["view", "view", "dislike"]), ""))
        if day >= LAUNCH_DAY and draw.random() < 0.7:
            rows.append((time + timedelta(minutes=2), user, LAUNCH, "view", ""))
        if draw.random() < 0.5:
            basket += SUPPLIES[hobby][: draw.choice([1, 2, 2])]
        rows += [(time + timedelta(minutes=5), user, item, "buy", f"{user}-{day}") for item in basket]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--users", type=int, default=120)
    args = parser.parse_args()
    draw = random.Random(1)
    rows = [row for user in range(1, args.users + 1) for row in visits(f"c{user}", draw)]
    rows.sort(key=lambda row: row[0])
    lines = [f"{user},{item},{event},{time.timestamp():.0f},{basket}\n" for time, user, item, event, basket in rows]
    args.events.write_text("user,item,event,time,basket\n" + "".join(lines))
    tags = {item: f"{hobby}|gear" for hobby, items in GEAR.items() for item in items} | {LAUNCH: "camping|new"}
    tags |= {item: f"{hobby}|supplies" for hobby, items in SUPPLIES.items() for item in items}
    lines = [f"{item},{item.replace('-', ' ').capitalize()},{own}\n" for item, own in sorted(tags.items())]
    args.items.write_text("id,title,tags\n" + "".join(lines))


if __name__ == "__main__":
    main()
