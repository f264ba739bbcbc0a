"""Starts a server that lives as long as its Python object."""

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

from ._client import RETRIES, TIMEOUT_SECONDS, Client
from ._errors import Unreachable
from ._frames import Data, FilePath, Library, as_table, categorical_columns, encode, library_of
from ._process import Process, installed_binary
from ._routes import UploadOptions, body_of, column_roles
from ._startup import await_address, await_model, repeat_warnings
from ._transport import Transport
from ._values import as_list, text, to_json
from ._words import encode_lines

App: TypeAlias = Literal["recommend", "als", "boost", "rdf", "kmeans", "wordcount"]
Column: TypeAlias = str | int
Columns: TypeAlias = Column | Sequence[Column]

TABLE_APPS = ("boost", "rdf", "kmeans")


class _Kinds(NamedTuple):
    """The columns that `start` was told about."""

    categorical: list[Column]
    ignore: list[Column]

    def categorical_in(self, table: Any) -> list[Column]:
        """Those that were named, and the others that have a categorical type."""
        named = {text(name) for name in self.categorical + self.ignore}
        # The server divides the list at commas, so a name with one goes by its number.
        typed = [at if "," in name else name for name, at in categorical_columns(table).items() if name not in named]
        return [*self.categorical, *typed]


class Server(Client):
    """A client that owns its server. The server ends with `close`, a `with` block, this object or Python."""

    def __init__(self, process: Process, key: str | None, frames: Library | None, kinds: _Kinds) -> None:
        def locate() -> str:
            if ending := process.ending():
                raise Unreachable(ending)
            return str(process.url())

        super().__init__(Transport(locate, key, TIMEOUT_SECONDS, RETRIES), frames)
        self._process, self._kinds = process, kinds
        self._may_await_table = True

    def _upload(
        self, path: str, data: Data, columns: Mapping[str, Any] | str | None = None, **options: Unpack[UploadOptions]
    ) -> int:
        """A first table that comes after the start is taken as `start` takes one."""
        self._may_await_table = self._may_await_table and self.status().get("awaits_file", False)
        if not self._may_await_table:
            return super()._upload(path, data, columns, **options)
        started, wait = datetime.datetime.now(datetime.UTC), options.get("wait", True)
        data = as_table(data) if library_of(data) else data
        query = [("categorical", _joined(self._kinds.categorical_in(data)))]
        options["wait"] = False
        with body_of(data) as body:
            stored = self._write("POST", path, body, query, is_slow=True, **options)
        if wait:
            await_model(self._process, self._http, True, started)
            repeat_warnings(self._process)
        return stored

    def log(self) -> str:
        """The server's log so far. It begins with how the columns were understood."""
        return "\n".join(f"{entry.level:5} {entry.message}" for entry in self._process.entries())

    def close(self) -> None:
        """Stops the server, and removes its state unless that is in a `directory` of yours."""
        super().close()
        self._process.stop()

    def __repr__(self) -> str:
        return f"<gemsbok.Server, {'stopped' if self._process.ending() else f'at {self.url}/'}>"


def start(
    app: App,
    data: Data | Sequence[str] | None = None,
    *,
    items: Data | None = None,
    sample: bool = False,
    columns: Mapping[str, Column] | None = None,
    item_columns: Mapping[str, Columns] | None = None,
    target: Column | None = None,
    ignore: Columns = (),
    include: Columns = (),
    categorical: Columns = (),
    weight: Column | None = None,
    time: Column | None = None,
    encoding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    directory: FilePath | None = None,
    port: int = 0,
    key: str | None = None,
    workers: int | None = None,
    frames: Library | None = None,
    binary: FilePath | None = None,
) -> Server:
    """Starts a server on this machine, and returns its client once it answers from a model of `data`.

    Args:
        app: "recommend", "als", "boost", "rdf", "kmeans" or "wordcount".
        data: A pandas or Polars frame, an Arrow table, a list of dicts or a path; for wordcount, lines or a path.
        items: A catalogue, in any of those forms.
        sample: Use the app's bundled sample in place of `data`.
        columns: The roles of events' columns that are not recognised, as in `{"user": "Client", "item": "Ref"}`.
        item_columns: The same for `items`.
        target: The column to predict.
        ignore: Columns to leave out.
        include: Columns to use, though they look like ids.
        categorical: Columns of categories that look like numbers. Those with a categorical type count already.
        weight: A column that says how much each row counts.
        time: A column of numbers or dates; the latest rows then test a model.
        encoding: The encoding of files that are not UTF-8.
        settings: Any settings, with or without the prefix `oryx.`, as in `{"kmeans.hyperparams.k": 5}`.
        directory: Where the state is kept for a later start. By default it is temporary.
        port: The port on 127.0.0.1; by default a free one.
        key: A bearer token that the server is to ask of every caller.
        workers: The number of workers; by default one for each core.
        frames: The library of the frames that lists give; by default that of `data`.
        binary: A `gemsbok` program to run in place of the installed one.

    Raises:
        StartError: With the server's own message.
    """
    if not isinstance(app, str):
        raise TypeError('the app comes first, as in start("recommend", events)')
    if sample and (data is not None or directory is not None):
        raise ValueError("the sample goes with neither `data` nor a `directory`")
    command = [os.fspath(binary or installed_binary()), app, "--serve", "--log-format=json"]
    frames, started = frames or library_of(data), datetime.datetime.now(datetime.UTC)
    kinds = _Kinds(as_list(categorical), as_list(ignore))
    if app in TABLE_APPS and library_of(data):
        data = as_table(data)
    # Encoding comes before the folder is made, since it may be what runs Python out of memory.
    contents = {"data": _content(data, app), "items": _content(items, None), "settings": _settings(settings, key)}

    process = Process()
    try:
        files = {name: _file(process, name, content) for name, content in contents.items()}
        options = {
            "dir": os.path.expanduser(directory or process.folder / "state"),
            "conf": files["settings"],
            "items": files["items"],
            "port": port,
            "workers": workers,
            "columns": column_roles(columns or {}),
            "item-columns": column_roles(item_columns or {}),
            "target": target,
            "ignore": kinds.ignore,
            "include": include,
            "categorical": kinds.categorical_in(data) if app in TABLE_APPS else kinds.categorical,
            "weight": weight,
            "time": time,
            "encoding": encoding,
        }
        given = {name: _joined(value) for name, value in options.items()}
        command += [f"--{name}={value}" for name, value in given.items() if value]
        process.run(command + (["--sample"] if sample else ["--", files["data"]] if files["data"] else []))
        await_address(process)
        server = Server(process, key, frames, kinds)
        await_model(process, server._http, sample or data is not None, started)
        repeat_warnings(process)
    except BaseException:
        process.stop()
        raise
    return server


def _joined(values: Any) -> str:
    return ",".join(map(text, as_list(values)))


def _content(data: Any, app: App | None) -> bytes | str | None:
    """A file's bytes, or the path of one that exists."""
    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        return str(os.path.expanduser(data))
    return encode_lines(data) if app == "wordcount" else encode(as_table(data))


def _settings(settings: Mapping[str, Any] | None, key: str | None) -> bytes | None:
    """Settings go in a file, since other users can read a command line."""
    named = {**(settings or {}), **({"serving.api.bearer-token": key} if key else {})}
    lines = [f"oryx.{name.removeprefix('oryx.')} = {to_json(value).decode()}\n" for name, value in named.items()]
    return "".join(lines).encode() or None


def _file(process: Process, name: str, content: bytes | str | None) -> str | None:
    if not isinstance(content, bytes):
        return content
    (process.folder / name).write_bytes(content)
    return str(process.folder / name)
