"""What the groups of methods share: writes, uploads, and questions about many rows."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypedDict, Unpack

from ._errors import Refused, warn
from ._frames import Data, Library, as_rows, as_table, encode, has_empty_row
from ._rows import Row, by_name
from ._transport import Query, Transport
from ._values import row_segment, text

# The server scores no more rows in one request.
MAX_QUERY_ROWS = 100_000
# It names a lower limit where each row is costly.
MODEL_LIMIT = re.compile(r"\d+ rows are more than the limit of ([1-9]\d*) for this model")


class WriteOptions(TypedDict, total=False):
    """What every write of input takes."""

    wait: bool
    """Return only once the answers reflect it; the default. It is durable either way."""
    idempotency_key: str
    """The same write with the same key counts once within 24 hours. By default each call has a new key."""


class UploadOptions(WriteOptions, total=False):
    """What a write of a frame or a file takes."""

    once: bool
    """Skip it if the server has ever stored the same file or frame in this way, or was started with it."""


def column_roles(columns: Mapping[str, Any] | str) -> str:
    """Roles as in `user=Client,item=Ref`. A role may have a list of columns."""
    if isinstance(columns, str):
        return columns
    if not isinstance(columns, Mapping):
        raise TypeError(f'columns are given by role, as in {{"user": "Client"}}, not as {columns!r}')
    lists = {role: names if isinstance(names, list | tuple) else [names] for role, names in columns.items()}
    return ",".join(f"{role}={text(name)}" for role, names in lists.items() for name in names)


@contextlib.contextmanager
def body_of(data: Data) -> Iterator[bytes | IO[bytes]]:
    if isinstance(data, str | os.PathLike):
        with open(os.path.expanduser(data), "rb") as file:
            yield file
    else:
        yield encode(as_table(data))


class Routes:
    def __init__(self, transport: Transport, frames: Library | None) -> None:
        self._http = transport
        self._frames = frames
        self._is_classifier: bool | None = None

    def _write(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        query: Query = (),
        *,
        retry: bool = True,
        is_slow: bool = False,
        wait: bool = True,
        once: bool = False,
        idempotency_key: str | None = None,
    ) -> int:
        """Returns the number of records stored."""
        query = [*query, ("wait", text(wait)), *([("once", "true")] if once else [])]
        response = self._http.send(
            method, path, query, body, idempotency_key=idempotency_key, retry=retry, is_slow=is_slow
        )
        if wait and response.status == 202:
            warn(response.data.decode().strip())
        return int(response.headers.get("X-Gemsbok-Records", 0))

    def _upload(
        self, path: str, data: Data, columns: Mapping[str, Any] | str | None = None, **options: Unpack[UploadOptions]
    ) -> int:
        with body_of(data) as body:
            query = [("columns", column_roles(columns))] if columns else []
            return self._write("POST", path, body, query, is_slow=True, **options)

    def _add_row(self, path: str, row: Row, **options: Unpack[WriteOptions]) -> None:
        """Only a body can name its columns, so a row with names is uploaded."""
        if named := by_name(row):
            self._upload(path, [named], None, **options)
        else:
            self._write("POST", f"{path}/{row_segment(row)}", **options)

    def _ask_each(self, path: str, data: Data, query: Query = ()) -> list[Any]:
        """One answer for each row. A frame goes in as many requests as the server's limits call for."""
        if isinstance(data, str | os.PathLike):
            with body_of(data) as file:
                return list(self._http.send("POST", path, query, file, is_slow=True).json())
        table, size = as_table(data), MAX_QUERY_ROWS
        answers: list[Any] = []
        while (start := len(answers)) < len(table):
            part = table[start : start + size]
            # In Parquet the server passes over an empty row, but in JSON it answers one.
            body = encode(as_rows(part) if has_empty_row(part) else part)
            try:
                answered = self._http.send("POST", path, query, body, is_slow=True).json()
            except Refused as refusal:
                if (limit := MODEL_LIMIT.match(refusal.message)) and int(limit[1]) < size:
                    size = int(limit[1])
                    continue
                if start:
                    refusal.add_note(f"Lines are counted from row {start} of the data.")
                raise
            if len(answered) != len(part):
                raise ValueError(f"{len(part)} rows got {len(answered)} answers; leave out the rows that are empty")
            answers += answered
        return answers
