"""HTTP: credentials, proxies, retries, and refusals as exceptions."""

import ipaddress
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote, urlencode, urlsplit

import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from ._errors import NotFound, Refused, Unreachable, warn
from ._frames import FilePath

Query: TypeAlias = Iterable[tuple[str, str]]

CONNECT_SECONDS = 10
LONGEST_PAUSE_SECONDS = 2
# The server is behind or has no model yet, or a proxy has lost it.
PASSING_STATUSES = (429, 502, 503, 504)


class Transport:
    """Sends requests to the URL that `locate` gives at the time. Threads may share it."""

    def __init__(
        self, locate: Callable[[], str], key: str | None, timeout: float, retries: int, ca_file: FilePath | None = None
    ) -> None:
        self.locate = locate
        self._headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._timeout, self._retries = timeout, retries
        self._pool = _pool_for(locate(), ca_file)

    def close(self) -> None:
        self._pool.clear()

    def send(
        self,
        method: str,
        path: str,
        query: Query = (),
        body: bytes | IO[bytes] | None = None,
        *,
        idempotency_key: str | None = None,
        retry: bool = True,
        is_slow: bool = False,
    ) -> BaseHTTPResponse:
        """The answer, if it is a 2xx. One that `is_slow`, such as a build, may take any time."""
        headers = dict(self._headers)
        if method != "GET":
            headers["Idempotency-Key"] = idempotency_key or str(uuid.uuid4())
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=None if is_slow else self._timeout)
        target = f"{path}?{urlencode(list(query))}".removesuffix("?")
        attempt, may_be_done = 0, False
        while True:
            is_last, url = not retry or attempt >= self._retries, self.locate()
            pause = min(0.05 * 2**attempt, LONGEST_PAUSE_SECONDS)
            if body is not None and not isinstance(body, bytes):
                body.seek(0)
            try:
                response = self._pool.request(
                    method, url + target, body=body, headers=headers, timeout=timeout, retries=False, redirect=False
                )
            except exceptions.HTTPError as error:
                if is_last or isinstance(error, exceptions.SSLError):
                    raise Unreachable(f"no answer from {url}: {error}") from None
                may_be_done |= not isinstance(error, exceptions.ConnectTimeoutError)
            else:
                # An earlier attempt, whose answer was lost, has deleted it.
                if method == "DELETE" and response.status == 404 and may_be_done:
                    return response
                if is_last or response.status not in PASSING_STATUSES:
                    return _checked(response)
                may_be_done |= response.status in (502, 504)
                if (asked := response.headers.get("Retry-After", "")).isdigit():
                    pause = max(pause, int(asked))
            time.sleep(pause)
            attempt += 1

    def get(self, path: str, query: Query = ()) -> Any:
        return self.send("GET", path, query).json()


def _checked(response: BaseHTTPResponse) -> BaseHTTPResponse:
    if response.status >= 300:
        message = response.data.decode(errors="replace").removesuffix("\n") or str(response.reason)
        if "Digest " in response.headers.get("WWW-Authenticate", ""):
            message += "; pass a `key`, since this client cannot send a user name and password"
        raise (NotFound if response.status == 404 else Refused)(response.status, message)
    for warning in response.headers.getlist("X-Gemsbok-Warning"):
        warn(warning)
    return response


def _pool_for(url: str, ca_file: FilePath | None) -> urllib3.PoolManager:
    """Follows HTTP_PROXY, HTTPS_PROXY and NO_PROXY, except that no proxy can reach this machine's loopback."""
    parts = urlsplit(url)
    trusted = ca_file and str(Path(ca_file).expanduser().resolve(strict=True))
    options: dict[str, Any] = {"maxsize": 8, "ca_certs": trusted}
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or _is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    credentials = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=credentials and unquote(credentials))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
