"""Python's values as the server's text: ids, paths, JSON and rows."""

import csv
import datetime
import decimal
import io
import json
import math
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias
from urllib.parse import quote

Id: TypeAlias = str | SupportsIndex | SupportsFloat | uuid.UUID
Ids: TypeAlias = Id | Iterable[Id]


def plain(value: Any) -> Any:
    """A value of NumPy, pandas or Arrow as one that JSON can hold. A missing one is None."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value).__name__ == "Period":
        return plain(value.start_time)
    if type(value).__name__ == "Interval":
        return str(value)
    if isinstance(value, uuid.UUID | decimal.Decimal | datetime.time):
        return str(value)
    if isinstance(value, Mapping):
        return {str(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(inner) for inner in value]
    if hasattr(value, "as_py"):
        return plain(value.as_py())
    if hasattr(value, "tolist"):
        # NumPy gives a time in nanoseconds as a bare number.
        is_time = getattr(value.dtype, "kind", None) == "M"
        return plain((value.astype("datetime64[us]") if is_time else value).tolist())
    raise TypeError(f"cannot send a {type(value).__name__}; convert it to text, a number or a date")


def to_json(value: Any) -> bytes:
    return json.dumps(plain(value), ensure_ascii=False, allow_nan=False).encode()


def text(value: Any) -> str:
    """One value as text. 17.0 is "17", since pandas makes floats of whole numbers beside a missing value."""
    value = plain(value)
    if isinstance(value, list | dict):
        raise TypeError(f"expected one value, not {value!r}")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def as_list(values: Any) -> list[Any]:
    """One value or several. Text is one value."""
    # A loop over a frame would give its columns' names.
    if hasattr(values, "columns"):
        raise TypeError("expected one value or several, not a frame; pass one of its columns")
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def required(value: Any, what: str = "an id") -> str:
    """As `text`, where a missing value would change the meaning of a request."""
    if not (given := text(value)):
        raise ValueError(f"{what} cannot be empty or missing, but one is {value!r}")
    return given


def segment(value: Any, what: str = "an id") -> str:
    """A value as one segment of a path."""
    # HTTP libraries take a literal `.` or `..` for a step in the path.
    return quote(required(value, what), safe="").replace(".", "%2E")


def segments(values: Any) -> str:
    if not (parts := [segment(value) for value in as_list(values)]):
        raise ValueError("give at least one id")
    return "/".join(parts)


def event_segments(items: Any) -> str:
    """Items, or a mapping from each to its strength or its event's name."""
    if isinstance(items, Mapping) and items:
        return "/".join(f"{segment(item)}={segment(strength, 'a strength')}" for item, strength in items.items())
    return segments(items)


def row_segment(values: Iterable[Any]) -> str:
    if isinstance(values, str):
        raise TypeError("a row is a list of values, or a mapping from columns to values")
    line = io.StringIO()
    csv.writer(line).writerow(map(text, values))
    return segment(line.getvalue().removesuffix("\r\n"), "a row")
