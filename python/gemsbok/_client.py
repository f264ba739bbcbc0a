"""The client of a running server."""

from typing import Self
from urllib.parse import urlsplit

from ._admin import Admin
from ._catalogue import Catalogue
from ._clusters import Clusters
from ._errors import Refused
from ._events import Events
from ._experiments import Experiments
from ._frames import FilePath, Library
from ._lists import Lists
from ._predictions import Predictions
from ._transport import Transport
from ._words import Words

TIMEOUT_SECONDS = 120
RETRIES = 8


class Client(Lists, Events, Catalogue, Experiments, Predictions, Clusters, Words, Admin):
    """A method for every route of every app. Threads may share one; `connect` and `start` make it."""

    @property
    def url(self) -> str:
        """Where the server and its console are."""
        return self._http.locate()

    def close(self) -> None:
        """Closes the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gemsbok.Client of {self.url}/>"


def connect(
    url: str,
    key: str | None = None,
    *,
    frames: Library | None = None,
    timeout: float = TIMEOUT_SECONDS,
    retries: int = RETRIES,
    ca_file: FilePath | None = None,
) -> Client:
    """A client of a running server. A wrong address or key fails here.

    Args:
        url: The server's address with any context path, as in "https://shop.example/recs".
        key: A key, a user's token or the server's bearer token.
        frames: The library of the frames that lists give; by default the first that is installed.
        timeout: The seconds to wait for an answer. Uploads, builds and frames to score may take any time.
        retries: How often a request is repeated while the server is away or behind. A write counts once.
        ca_file: The certificates to trust, in place of the system's.
    """
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise ValueError('the address must look like "http://localhost:8080", and a key goes in `key`')
    base = parts._replace(fragment="").geturl().rstrip("/")
    transport = Transport(lambda: base, key, timeout, retries, ca_file)
    try:
        transport.send("GET", "/health", retry=False)
    except Refused as refusal:
        # A user's token is valid, but not for this route.
        if refusal.status != 403:
            raise
    return Client(transport, frames)
