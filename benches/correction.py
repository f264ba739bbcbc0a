"""What live correction does to `boost`: python benches/correction.py SHARED [CASE...]

A model is built from the first half of a table. The second half is replayed in 200 parts, each predicted and then
learnt. A line of JSON for each case has the log loss or RMSE of those predictions, and of the frozen model's.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import NO_GROWTH_BUILDS, UNSCORED, request, served
from tables import TABLES, Flights, Table

PARTS = 200
Change = Callable[[pd.DataFrame], None]


def dearer_ideal_cuts(diamonds: pd.DataFrame) -> None:
    diamonds[6] = diamonds[6] * np.where(diamonds[1] == "Ideal", 1.2, 1.0)


def richer_long_weeks(adults: pd.DataFrame) -> None:
    adults.loc[(adults[12] >= 50) & (adults[0] >= 30), 14] = ">50K"


# Each has a table, and a change to its second half. Flights stay in time order, and the others are shuffled.
CASES: dict[str, tuple[str, Change | None]] = {name: (name, None) for name in TABLES if name != "digits"}
CASES |= {"diamonds-dearer": ("diamonds", dearer_ideal_cuts), "adult-richer": ("adult", richer_long_weeks)}


def lines(rows: pd.DataFrame) -> bytes:
    return str(rows.to_csv(header=False, index=False)).encode()


def losses(url: str, table: Table, rows: pd.DataFrame) -> list[float]:
    truth = rows[table.target]
    if table.classifies:
        answers = request(f"{url}/predict?probabilities=true", lines(rows))
        return [-np.log(max(answer[str(actual)], 1e-6)) for answer, actual in zip(answers, truth, strict=True)]
    return list((np.array(request(f"{url}/predict", lines(rows)), dtype=float) - truth) ** 2)


def replay(shared: Path, table: Table, change: Change | None, folder: Path) -> dict[str, float]:
    rows = pd.read_csv(table.path(shared, folder), header=None, skiprows=int(table.has_header), skipinitialspace=True)
    rows = rows if isinstance(table, Flights) else rows.sample(frac=1, random_state=1)
    past, future = rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :].copy()
    if change:
        change(future)
    (folder / "past.csv").write_bytes(lines(past))
    parts = [future.iloc[part] for part in np.array_split(np.arange(len(future)), PARTS)]
    settings = f"{table.schema} -w 2 {UNSCORED} {NO_GROWTH_BUILDS}"
    with served(f"boost {folder}/past.csv {settings}", folder / "state") as (url, _):
        frozen, live = [loss for part in parts for loss in losses(url, table, part)], []
        for part in parts:
            live += losses(url, table, part)
            request(f"{url}/train?wait=true", lines(part))
        assert request(f"{url}/admin/status")["generation"] == 1, "a build came during the replay"
    before, after = (float(np.mean(it)) ** (1 if table.classifies else 0.5) for it in (frozen, live))
    return {"frozen": round(before, 4), "live": round(after, 4), "change_percent": round(100 * (after / before - 1), 2)}


def main(shared: str, *cases: str) -> None:
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            name, change = CASES[case]
            print(json.dumps({"case": case} | replay(Path(shared), TABLES[name], change, Path(scratch))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
