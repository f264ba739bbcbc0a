"""The parameters of lists, by their Python names."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ._values import Id, Ids, as_list, text


class Rules(TypedDict, total=False):
    """What a list may be asked for. The server says when a rule has no place in a list."""

    how_many: int
    """The length of the list; 10 by default."""
    offset: int
    cursor: str
    """The `next` of the page before."""
    tag: str | Iterable[str]
    """Only items with all of these tags."""
    any_tag: str | Iterable[str]
    not_tag: str | Iterable[str]
    min_value: Mapping[str, float]
    """Bounds on attributes, as in `{"stock": 1}`."""
    max_value: Mapping[str, float]
    exclude: Ids
    exclude_events: str | Iterable[str]
    """Of the user's own items, leave out only those with these events."""
    consider_known_items: bool
    boost: Mapping[str, float]
    """A factor for each tag, as in `{"sale": 2}`."""
    at_most: Mapping[str, int]
    """The most items for each tag with a prefix, as in `{"brand:": 2}`."""
    pin: Ids
    preset: str | Iterable[str]
    for_user: Id
    """Whom the list is for, where the method names no user."""
    explore: float
    """The share of the list for items with no events."""
    rank_by: str
    """One source alone, such as "popular"."""
    fallback: bool
    """Give popular items where there is nothing to go by, as for an unknown user."""
    details: bool
    """Add each item's title, tags and attributes to the `rows`."""
    explain: bool
    """Add each item's reason to the `rows`."""
    rescorer_params: str | Iterable[str]


def parameters(rules: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The server's names and values. A rule that is None is left out."""
    pairs = []
    for name, given in rules.items():
        if name not in Rules.__annotations__:
            raise TypeError(f"there is no rule {name!r}; the rules are {', '.join(Rules.__annotations__)}")
        if isinstance(given, Mapping):
            form = "{1}:{0}" if name == "at_most" else "{0}:{1}"
            values = [form.format(key, text(value)) for key, value in given.items()]
        else:
            values = [] if given is None else [text(value) for value in as_list(given)]
        first, *rest = name.removeprefix("for_").split("_")
        pairs += [(first + "".join(map(str.title, rest)), value) for value in values]
    return pairs
