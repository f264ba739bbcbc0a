"""A list as the server ranked it."""

from typing import Any

from urllib3 import BaseHTTPResponse

from ._frames import Library, make_frame


class Ranking(list[str]):
    """A list of ids, the best first, with what else the server said of them."""

    rows: list[dict[str, Any]]
    """Each one's `id` and `score`, and what `details` and `explain` add."""
    next: str | None
    """The `cursor` of the next page, if there is one."""
    generation: int | None
    arm: str | None
    """The user's arm, if the list is part of an experiment."""
    is_fallback: bool
    """Whether these are popular items, for want of anything to go by."""

    def __init__(self, response: BaseHTTPResponse, frames: Library | None) -> None:
        names = {"value": "score", "count": "score"}
        self.rows = [{names.get(name, name): value for name, value in row.items()} for row in response.json()]
        super().__init__(row["id"] for row in self.rows)
        headers = response.headers
        self.next = headers.get("X-Gemsbok-Next")
        self.generation = int(headers["X-Gemsbok-Generation"]) if "X-Gemsbok-Generation" in headers else None
        self.arm = headers.get("X-Gemsbok-Arm")
        self.is_fallback = "X-Gemsbok-Fallback" in headers
        self._frames = frames

    @property
    def scores(self) -> list[float]:
        """The score of each. In a list of the most popular or active, it is a count."""
        return [row["score"] for row in self.rows]

    def to_frame(self, library: Library | None = None) -> Any:
        """The `rows` as a frame, by default of the client's library."""
        return make_frame(self.rows, library or self._frames, ["id", "score"])
