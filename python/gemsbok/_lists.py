"""The questions that `recommend` and `als` answer."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, Unpack

from ._errors import NotFound
from ._frames import library_of, make_frame
from ._ranking import Ranking
from ._routes import Routes
from ._rules import Rules, parameters
from ._values import Id, Ids, as_list, event_segments, plain, required, segment, segments, text, to_json

Met: TypeAlias = Ids | Mapping[Any, float | str]

PARALLEL_REQUESTS = 4
# More ids than this go in a body, since proxies limit the length of a URL.
MAX_IDS_IN_PATH = 20


class Lists(Routes):
    def _list(self, path: str, rules: Rules) -> Ranking:
        return Ranking(self._http.send("GET", path, parameters(rules)), self._frames)

    def _list_each(self, route: str, column: str, ids: Ids, rules: Rules) -> Any:
        given, query = [plain(one) for one in as_list(ids)], parameters(rules)

        def rows_of(one: Any) -> list[dict[str, Any]]:
            rows = Ranking(self._http.send("GET", f"{route}/{segment(one)}", query), None).rows
            return [{column: one, "rank": rank, **row} for rank, row in enumerate(rows, 1)]

        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            try:
                rows = [row for rows in threads.map(rows_of, given) for row in rows]
            except NotFound as unknown:
                if route == "/recommend":
                    unknown.add_note("With fallback=True, an unknown user gets popular items.")
                raise
        return make_frame(rows, library_of(ids) or self._frames, [column, "rank", "id", "score"])

    def recommend(self, user: Id, **rules: Unpack[Rules]) -> Ranking:
        """The best items for a user: ten, unless `how_many` says otherwise. `gemsbok.Rules` lists the keywords."""
        return self._list(f"/recommend/{segment(user)}", rules)

    def recommend_each(self, users: Ids, **rules: Unpack[Rules]) -> Any:
        """Each user's best items, as one frame of `user`, `rank`, `id` and `score`."""
        return self._list_each("/recommend", "user", users, rules)

    def recommend_to_group(self, users: Ids, **rules: Unpack[Rules]) -> Ranking:
        """The best items for several users together."""
        return self._list(f"/recommendToMany/{segments(users)}", rules)

    def recommend_to_anonymous(self, items: Met, **rules: Unpack[Rules]) -> Ranking:
        """The best items for someone who met these, which may be a mapping to strengths. Nothing is stored."""
        return self._list(f"/recommendToAnonymous/{event_segments(items)}", rules)

    def recommend_with_context(self, user: Id, items: Met, **rules: Unpack[Rules]) -> Ranking:
        """The best items for a user who has just met these. Nothing is stored."""
        return self._list(f"/recommendWithContext/{segment(user)}/{event_segments(items)}", rules)

    def similar(self, items: Ids, **rules: Unpack[Rules]) -> Ranking:
        """The items that are most like this one, or like these."""
        return self._list(f"/similarity/{segments(items)}", rules)

    def similar_each(self, items: Ids, **rules: Unpack[Rules]) -> Any:
        """The items most like each of these, as one frame of `item`, `rank`, `id` and `score`."""
        return self._list_each("/similarity", "item", items, rules)

    def together(self, items: Ids, **rules: Unpack[Rules]) -> Ranking:
        """What else belongs in a basket with these. Only `recommend` has it."""
        return self._list(f"/together/{segments(items)}", rules)

    def again(self, user: Id, **rules: Unpack[Rules]) -> Ranking:
        """The user's own items that are most due. Only `recommend` has it."""
        return self._list(f"/again/{segment(user)}", rules)

    def trending(self, **rules: Unpack[Rules]) -> Ranking:
        """The items that are rising now. Only `recommend` has it."""
        return self._list("/trending", rules)

    def rank(self, user: Id, items: Ids, **rules: Unpack[Rules]) -> Ranking:
        """These items in the user's order. Only `recommend` has it."""
        path, ids = f"/rank/{segment(user)}", as_list(items)
        if 0 < len(ids) <= MAX_IDS_IN_PATH:
            return self._list(f"{path}/{segments(ids)}", rules)
        body = to_json([required(item) for item in ids])
        return Ranking(self._http.send("POST", path, parameters(rules), body), self._frames)

    def search(self, words: str, **rules: Unpack[Rules]) -> Ranking:
        """The items with these words in their titles, by popularity or in the order of `for_user`."""
        return Ranking(self._http.send("GET", "/search", [("q", words), *parameters(rules)]), self._frames)

    def because(self, user: Id, item: Id, **rules: Unpack[Rules]) -> Ranking:
        """The user's own items that are most like this one."""
        return self._list(f"/because/{segment(user)}/{segment(item)}", rules)

    def most_surprising(self, user: Id, **rules: Unpack[Rules]) -> Ranking:
        """The user's own items that suit the user least."""
        return self._list(f"/mostSurprising/{segment(user)}", rules)

    def popular_items(self, **rules: Unpack[Rules]) -> Ranking:
        """The items with the most users."""
        return self._list("/mostPopularItems", rules)

    def active_users(self, **rules: Unpack[Rules]) -> Ranking:
        """The users with the most items."""
        return self._list("/mostActiveUsers", rules)

    def similar_users(self, user: Id, **rules: Unpack[Rules]) -> Ranking:
        """The users who are most like this one."""
        return self._list(f"/similarUsers/{segment(user)}", rules)

    def users_for_item(self, item: Id, **rules: Unpack[Rules]) -> Ranking:
        """The users whom an item suits best."""
        return self._list(f"/usersForItem/{segment(item)}", rules)

    def representative_items(self, **rules: Unpack[Rules]) -> list[str | None]:
        """For each of the model's features, the item that has most of it."""
        return list(self._http.get("/popularRepresentativeItems", parameters(rules)))

    def similarity(self, item: Id, others: Ids) -> list[float]:
        """How like an item each of the others is; 0 for an unknown one."""
        return list(self._http.get(f"/similarityToItem/{segment(item)}/{segments(others)}"))

    def estimate(self, user: Id, items: Ids) -> list[float]:
        """A user's estimated strength for each item; 0 for an unknown one."""
        return list(self._http.get(f"/estimate/{segment(user)}/{segments(items)}"))

    def estimate_for_anonymous(self, item: Id, met: Met) -> float:
        """The estimate for an item, of someone who met those others."""
        return float(self._http.get(f"/estimateForAnonymous/{segment(item)}/{event_segments(met)}"))

    def known_items(self, user: Id, latest: int | None = None) -> list[str]:
        """The items that a user has met, or only so many of the `latest`, with the last first."""
        query = [] if latest is None else [("latest", text(latest))]
        return list(self._http.get(f"/knownItems/{segment(user)}", query))

    def users(self) -> list[str]:
        """Every user's id."""
        return list(self._http.get("/user/allIDs"))

    def items(self) -> list[str]:
        """Every item's id."""
        return list(self._http.get("/item/allIDs"))
