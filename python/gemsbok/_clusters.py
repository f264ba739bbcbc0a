"""The routes of `kmeans`. Rows go in and answers come out as for `boost` and `rdf`."""

from typing import Any, Unpack

from ._frames import Data, column_like
from ._routes import Routes, UploadOptions, WriteOptions
from ._rows import Row, by_name
from ._values import row_segment


class Clusters(Routes):
    def assign(self, rows: Data) -> Any:
        """The id of each row's nearest cluster."""
        return column_like(rows, "cluster", [int(cluster) for cluster in self._ask_each("/assign", rows)])

    def assign_one(self, row: Row) -> int:
        """The id of the nearest cluster. The row is a mapping, or every column's value in order."""
        named = by_name(row)
        return int(self._ask_each("/assign", [named])[0] if named else self._http.get(f"/assign/{row_segment(row)}"))

    def percentile(self, rows: Data) -> Any:
        """How unusual each row is: the percentage of training rows that lie nearer to their centre."""
        return column_like(rows, "percentile", [float(it) for it in self._ask_each("/percentile", rows)])

    def percentile_one(self, row: Row) -> float:
        """The `percentile` of one row."""
        if named := by_name(row):
            return float(self._ask_each("/percentile", [named])[0])
        return float(self._http.get(f"/percentile/{row_segment(row)}"))

    def distance_one(self, row: Row) -> float:
        """The distance to the nearest centre. A mapping needs the scope `admin`, to learn the columns' order."""
        if named := by_name(row):
            schema = self._http.get("/admin/summary")["fields"]["schema"]
            if lacking := [it["name"] for it in schema if it["name"] not in named and it["kind"] != "ignored"]:
                raise ValueError(f"the row lacks {', '.join(lacking)}; give None for a value that is not known")
            row = [named.get(column["name"]) for column in schema]
        return float(self._http.get(f"/distanceToNearest/{row_segment(row)}"))

    def clusters(self) -> list[dict[str, Any]]:
        """Each cluster's `id`, `size` and `center`."""
        return list(self._http.get("/clusters"))

    def segments(self, how_many: int = 10) -> list[dict[str, Any]]:
        """Each cluster's `id`, `size` and `share`, and up to `how_many` of the `columns` that set it apart."""
        return list(self._http.get("/segments", [("howMany", str(how_many))]))

    def add_points(self, rows: Data, **options: Unpack[UploadOptions]) -> int:
        """Adds rows to cluster, and returns the number stored."""
        return self._upload("/add", rows, None, **options)

    def add_point(self, row: Row, **options: Unpack[WriteOptions]) -> None:
        """Adds one row to cluster."""
        self._add_row("/add", row, **options)
