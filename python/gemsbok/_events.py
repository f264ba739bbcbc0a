"""The events that `recommend` and `als` learn from."""

from collections.abc import Mapping
from typing import Unpack

from ._frames import Data
from ._routes import Routes, UploadOptions, WriteOptions
from ._values import Id, required, segment


class Events(Routes):
    def add_event(self, user: Id, item: Id, strength: float | str = 1, **options: Unpack[WriteOptions]) -> None:
        """Adds one event. The strength is a number, or an event's name such as "buy"."""
        body = required(strength, "a strength").encode()
        self._write("POST", f"/pref/{segment(user)}/{segment(item)}", body, **options)

    def add_events(
        self, events: Data, columns: Mapping[str, str | int] | None = None, **options: Unpack[UploadOptions]
    ) -> int:
        """Adds a frame, a list of dicts or a file, and returns the number of events stored.

        `columns` names those that the server does not recognise, as in `{"user": "Client", "item": "Ref"}`.
        """
        return self._upload("/ingest", events, columns, **options)

    def delete_events(self, user: Id, item: Id, **options: Unpack[WriteOptions]) -> None:
        """Deletes a user's events with one item."""
        self._write("DELETE", f"/pref/{segment(user)}/{segment(item)}", **options)

    def merge_users(self, account: Id, visitor: Id) -> None:
        """Makes a visitor's history part of an account's. It cannot be undone."""
        self._write("POST", f"/user/{segment(account)}/merge/{segment(visitor)}")

    def erase_user(self, user: Id) -> None:
        """Erases a user from the answers now, and from storage with the next build."""
        self._write("DELETE", f"/user/{segment(user)}")
