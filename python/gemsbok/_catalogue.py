"""The items' titles, tags and attributes, and the presets of rules."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack
from urllib.parse import urlencode

from ._frames import Data
from ._routes import Routes, WriteOptions
from ._rules import Rules, parameters
from ._values import Id, as_list, segment, to_json

TAG_FIELDS = {"tags": "tags", "add_tags": "addTags", "remove_tags": "removeTags"}


class ItemChanges(TypedDict, total=False):
    """None clears a field or an attribute."""

    title: str | None
    tags: Sequence[str] | None
    add_tags: Sequence[str]
    remove_tags: Sequence[str]
    attributes: Mapping[str, float | None] | None
    hidden: bool | None


class Catalogue(Routes):
    def add_items(
        self,
        items: Data,
        columns: Mapping[str, str | int | Sequence[str]] | None = None,
        **options: Unpack[WriteOptions],
    ) -> int:
        """Sets the titles, tags and attributes of many items, and returns their number.

        `columns` names those that the server does not recognise, as in `{"id": "Handle", "tags": ["Type", "Brand"]}`.
        """
        return self._upload("/items", items, columns, **options)

    def item(self, item: Id) -> dict[str, Any]:
        """An item's title, tags and attributes, and whether it is hidden."""
        return dict(self._http.get(f"/item/{segment(item)}/meta"))

    def update_item(self, item: Id, **changes: Unpack[ItemChanges]) -> None:
        """Changes only what is named: `title`, `tags`, `add_tags`, `remove_tags`, `attributes` or `hidden`."""
        fields = {
            TAG_FIELDS.get(name, name): as_list(value) if name in TAG_FIELDS and value is not None else value
            for name, value in changes.items()
        }
        self._write("PUT", f"/item/{segment(item)}/meta", to_json(fields))

    def clear_item(self, item: Id) -> None:
        """Takes an item out of the catalogue. Its events stay."""
        self._write("DELETE", f"/item/{segment(item)}/meta")

    def delete_item(self, item: Id) -> None:
        """Deletes an item for good. One that may return is better hidden, by `update_item`."""
        self._write("DELETE", f"/item/{segment(item)}")

    def presets(self) -> dict[str, Any]:
        """Every preset, by name."""
        return dict(self._http.get("/presets"))

    def preset(self, name: str) -> dict[str, Any]:
        """A preset's rules, as the server writes them."""
        return dict(self._http.get(f"/presets/{segment(name)}"))

    def set_preset(self, name: str, **rules: Unpack[Rules]) -> None:
        """Stores rules, which a list then takes as `preset=name`."""
        self._write("PUT", f"/presets/{segment(name)}", urlencode(parameters(rules)).encode())

    def delete_preset(self, name: str) -> None:
        """Deletes a preset."""
        self._write("DELETE", f"/presets/{segment(name)}")
