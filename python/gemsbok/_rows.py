"""One row of a table, for `boost`, `rdf` and `kmeans`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ._frames import library_of

Row: TypeAlias = Mapping[str, Any] | Iterable[Any]


def by_name(row: Any) -> dict[str, Any] | None:
    """A mapping, a named tuple or a pandas Series as a dict; None for values in the order of the columns."""
    if hasattr(row, "_asdict"):
        # `itertuples` puts a frame's index first.
        return {name: value for at, (name, value) in enumerate(row._asdict().items()) if (at, name) != (0, "Index")}
    if isinstance(row, Mapping) or library_of(row) == "pandas" and row.ndim == 1:
        return {str(name): value for name, value in row.items()}
    if hasattr(row, "columns"):
        raise TypeError("expected one row, not a frame; the method without `_one` takes a frame")
    return None
