"""The public tables on which the predictors are measured."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

SCHEDULE = ["month", "day", "sched_dep_time", "sched_arr_time", "distance"]
FLIGHT_CATEGORIES = ["carrier", "flight", "tailnum", "origin", "dest"]


@dataclass
class Table:
    file: str
    target: int
    categorical: list[int]
    has_header: bool = False

    @property
    def schema(self) -> str:
        categorical = f" --categorical {','.join(map(str, self.categorical))}" if self.categorical else ""
        return f"--target {self.target}{categorical}"

    @property
    def classifies(self) -> bool:
        return self.target in self.categorical

    def path(self, shared: Path, _scratch: Path) -> Path:
        return shared / "data/tables" / self.file


class Flights(Table):
    """The flights that arrived, in time order. As classes: whether one was over 15 minutes late, from its schedule
    alone. As a number: the delay, given also the one at departure."""

    def path(self, shared: Path, scratch: Path) -> Path:
        flights = pd.read_csv(super().path(shared, scratch)).dropna(subset="arr_delay").sort_values(SCHEDULE[:3])
        flights["late"] = flights["arr_delay"].gt(15).map({True: "late", False: "punctual"})
        last = ["late"] if self.classifies else ["dep_delay", "arr_delay"]
        flights[SCHEDULE + FLIGHT_CATEGORIES + last].to_csv(scratch / "flights.csv", index=False, header=False)
        return scratch / "flights.csv"


TABLES = {
    "adult": Table("adult.data.gz", 14, [1, 3, 5, 6, 7, 8, 9, 13, 14]),
    "covertype": Table("covtype-50k.csv.gz", 54, [54]),
    "housing": Table("california-housing.csv.gz", 8, [9], has_header=True),
    "diamonds": Table("diamonds.csv.gz", 6, [1, 2, 3], has_header=True),
    "flights-late": Flights("flights.csv.gz", 10, [5, 6, 7, 8, 9, 10]),
    "flights-delay": Flights("flights.csv.gz", 11, [5, 6, 7, 8, 9]),
    "digits": Table("digits.csv.gz", 64, [64]),
}
