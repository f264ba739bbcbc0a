"""Frames of pandas, Polars and Arrow, in and out. A library is imported only if it is asked for or needed."""

import functools
import importlib
import importlib.util
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, get_args

from ._values import plain, to_json

Library: TypeAlias = Literal["pandas", "polars", "pyarrow"]
FilePath: TypeAlias = str | os.PathLike[str]


class Frame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Data: TypeAlias = Frame | FilePath | Iterable[Mapping[str, Any]]


def library_of(data: object) -> Library | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    return next((library for library in get_args(Library) if library in modules), None)


def as_table(data: Any) -> Any:
    """A frame with only columns, or a list of mappings. Either has a length and can be sliced."""
    match library_of(data), type(data).__name__:
        case "pandas", _:
            frame = data.to_frame() if data.ndim == 1 else data
            # An index with a name holds data, as after `groupby` or `set_index`.
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            frame = (frame.reset_index(named) if named else frame).rename(columns=str)
            if frame.columns.has_duplicates:
                raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}; rename one")
            odd = {name: frame[name].map(plain) for name, dtype in frame.dtypes.items() if _is_pandas_own(dtype)}
            return frame.assign(**odd).reset_index(drop=True)
        case "polars", "LazyFrame":
            return data.collect()
        case "polars", kind:
            return data.to_frame() if kind == "Series" else data
        case "pyarrow", _:
            table = importlib.import_module("pyarrow").table(data)
            return table.select([name for name in table.column_names if not name.startswith("__index_level_")])
    if isinstance(data, Mapping):
        raise TypeError("expected many rows, not a dict; put one row in a list, or make a frame of a dict of columns")
    rows = list(data) if isinstance(data, Iterable) else [data]
    if not all(isinstance(row, Mapping) for row in rows):
        kind = type(data).__name__
        raise TypeError(
            f"expected a pandas or Polars frame, an Arrow table, a list of dicts or a path, not this {kind}"
        )
    return rows


def _is_pandas_own(dtype: Any) -> bool:
    """Periods, durations and the intervals of `cut`, which Parquet has no type for."""
    kind = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
    return str(kind).startswith(("period", "timedelta", "interval"))


def as_rows(table: Any) -> Any:
    """The result of `as_table` as a list of mappings."""
    match library_of(table):
        case "pandas":
            return table.to_dict("records")
        case "polars":
            return table.to_dicts()
        case "pyarrow":
            return table.to_pylist()
    return table


def encode(table: Any) -> bytes:
    """The result of `as_table` as Parquet, or as lines of JSON where nothing can write that."""
    file = io.BytesIO()
    match library_of(table):
        case "polars":
            table.write_parquet(file, compression="lz4")
        case "pyarrow":
            importlib.import_module("pyarrow.parquet").write_table(table, file)
        case "pandas" if _fits_arrow(table):
            table.to_parquet(file, engine="pyarrow", index=False)
        case _:
            file.writelines(to_json(row) + b"\n" for row in as_rows(table))
    return file.getvalue()


def _fits_arrow(frame: Any) -> bool:
    """Whether pyarrow is there, and no column mixes types or holds objects such as UUIDs."""
    infer = importlib.import_module("pandas").api.types.infer_dtype
    kinds = (infer(frame[name]) for name, dtype in frame.dtypes.items() if dtype == object)
    return bool(importlib.util.find_spec("pyarrow")) and all(kind in ("string", "date", "empty") for kind in kinds)


def has_empty_row(table: Any) -> bool:
    """Whether some row of a frame has only missing values."""
    match library_of(table):
        case "pandas":
            return bool(table.isna().all(axis=1).any())
        case "polars":
            polars = importlib.import_module("polars")
            return bool(table.select(polars.all_horizontal(polars.all().is_null()).any()).item())
        case "pyarrow":
            compute = importlib.import_module("pyarrow.compute")
            return bool(compute.any(functools.reduce(compute.and_, map(compute.is_null, table.columns))).as_py())
    return False


def categorical_columns(table: Any) -> dict[str, int]:
    """The name and number of each column whose type says that it holds categories."""
    match library_of(table):
        case "pandas":
            types = table.dtypes.items()
        case "polars":
            types = table.schema.items()
        case "pyarrow":
            types = zip(table.column_names, table.schema.types, strict=True)
        case _:
            types = []
    prefixes = ("categor", "enum", "dictionary")
    return {name: at for at, (name, kind) in enumerate(types) if str(kind).lower().startswith(prefixes)}


def make_frame(rows: list[dict[str, Any]], library: Library | None, names: Iterable[str] = ()) -> Any:
    """A frame of `library`, or of the first one that is installed. It has at least the columns `names`."""
    library = library or next((name for name in get_args(Library) if importlib.util.find_spec(name)), None)
    if library is None:
        raise ImportError("a frame needs pandas, Polars or pyarrow; install one of them")
    names = dict.fromkeys([*names, *(name for row in rows for name in row)])
    columns = {name: [row.get(name) for row in rows] for name in names}
    module = importlib.import_module(library)
    if library == "polars":
        return module.DataFrame(columns, strict=False)
    return module.DataFrame(columns) if library == "pandas" else module.table(columns)


def frame_like(data: Any, rows: list[dict[str, Any]]) -> Any:
    """The answers to `data` as a frame of its kind, with its index. For a path or a list, they stay a list."""
    library = library_of(data)
    if library is None:
        return rows
    frame = make_frame(rows, library)
    return frame.set_axis(data.index) if library == "pandas" else frame


def column_like(data: Any, name: str, values: list[Any]) -> Any:
    """As `frame_like`, for one value to a row."""
    match library_of(data):
        case "pandas":
            return importlib.import_module("pandas").Series(values, index=data.index, name=name)
        case "polars":
            return importlib.import_module("polars").Series(name, values)
        case "pyarrow":
            return importlib.import_module("pyarrow").array(values)
    return values
