"""The routes of every app: health, builds, generations and keys."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from ._errors import Refused, Unreachable
from ._routes import Routes
from ._values import Id, as_list, segment

Scope: TypeAlias = Literal["read", "write", "catalogue", "admin"]


class Admin(Routes):
    def _probe(self, path: str) -> bool:
        try:
            self._http.send("GET", path, retry=False)
        except Unreachable:
            return False
        except Refused as refusal:
            if refusal.status < 500:
                raise
            return False
        return True

    def is_alive(self) -> bool:
        """Whether the server answers at all."""
        return self._probe("/health")

    def is_ready(self) -> bool:
        """Whether the server has a model, and has caught up."""
        return self._probe("/ready")

    def status(self) -> dict[str, Any]:
        """The generation, the records, each layer's health and lag, live quality, drift and problems."""
        return dict(self._http.get("/admin/status"))

    def summary(self) -> dict[str, Any]:
        """A short account of the served model, as `text` and as `fields`."""
        return dict(self._http.get("/admin/summary"))

    def metrics(self) -> str:
        """The figures for Prometheus, in its text format."""
        return self._http.send("GET", "/metrics").data.decode()

    def rejected(self) -> list[dict[str, Any]]:
        """The latest records that were set aside, with their causes."""
        return list(self._http.get("/admin/rejected"))

    def build(self, *, wait: bool = True) -> None:
        """Builds a generation from all history and, with `wait`, returns once it is served."""
        self._write("POST", "/admin/batch", wait=wait, is_slow=True)

    def models(self) -> list[dict[str, Any]]:
        """The kept generations, each with its `evaluation`."""
        return list(self._http.get("/admin/models"))

    def model(self, generation: int) -> dict[str, Any]:
        """One generation, with its settings and candidates."""
        return dict(self._http.get(f"/admin/models/{segment(generation)}"))

    def roll_back(self, generation: int | None = None) -> None:
        """Serves an older generation, by default the one before, until `release`."""
        query = [] if generation is None else [("id", str(generation))]
        # Without an id, a second attempt would go back further.
        self._write("POST", "/admin/models/rollback", None, query, retry=bool(query))

    def release(self) -> None:
        """Serves the newest generation again."""
        self._write("POST", "/admin/models/release")

    def api_keys(self) -> list[dict[str, Any]]:
        """The keys, without their secrets."""
        return list(self._http.get("/admin/keys"))

    def create_key(self, name: str, scopes: Scope | Iterable[Scope]) -> str:
        """Makes a key and returns it. The server shows it only this once, so the request is not repeated."""
        query = [("scope", scope) for scope in as_list(scopes)]
        return str(self._http.send("POST", f"/admin/keys/{segment(name)}", query, retry=False).json()["key"])

    def revoke_key(self, name: str) -> None:
        """Revokes a key, and the tokens that it signed."""
        self._write("DELETE", f"/admin/keys/{segment(name)}")

    def token(self, user: Id, seconds: int | None = None) -> str:
        """A token with which a page acts for this user alone. The client must hold a key from `create_key`."""
        query = [] if seconds is None else [("seconds", str(seconds))]
        return self._http.send("POST", f"/token/{segment(user)}", query).data.decode().strip()
