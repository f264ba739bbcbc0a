"""Experiments on the lists of `recommend` and `als`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._routes import Routes
from ._values import segment, to_json


class Experiments(Routes):
    def start_experiment(
        self,
        name: str,
        arms: Sequence[Mapping[str, Any]],
        *,
        goal: str | None = None,
        routes: Sequence[str] | None = None,
        on_preset: str | None = None,
    ) -> None:
        """Divides the users among `arms`, of which the first is the control.

        An arm has a `name`, and may have a `share`, a `preset`, a `source` or a `generation`. `goal` is the event
        that counts as a conversion. `routes` and `on_preset` choose the lists that take part.
        """
        design = {"arms": arms, "goal": goal, "routes": routes, "on_preset": on_preset}
        given = {field: value for field, value in design.items() if value is not None}
        self._write("PUT", f"/admin/experiments/{segment(name)}", to_json(given))

    def experiments(self) -> list[dict[str, Any]]:
        """Every experiment's report."""
        return list(self._http.get("/admin/experiments"))

    def experiment(self, name: str) -> dict[str, Any]:
        """One experiment's report: each arm's users, conversions and lift."""
        return dict(self._http.get(f"/admin/experiments/{segment(name)}"))

    def stop_experiment(self, name: str) -> None:
        """Stops an experiment, and keeps its report."""
        self._write("POST", f"/admin/experiments/{segment(name)}/stop")

    def delete_experiment(self, name: str) -> None:
        """Deletes an experiment and all that it recorded."""
        self._write("DELETE", f"/admin/experiments/{segment(name)}")
