"""The routes of `boost` and `rdf`.

A method for many rows answers in kind: a pandas frame gets a Series or a frame with its index, and likewise for
Polars and Arrow. A list of dicts or a path gets a list. One row is a mapping, or every column's value in order.
"""

from typing import Any, Unpack

from ._errors import Refused
from ._frames import Data, column_like, frame_like
from ._routes import Routes, UploadOptions, WriteOptions
from ._rows import Row, by_name
from ._values import row_segment, text

PROBABILITIES = [("probabilities", "true")]


class Predictions(Routes):
    def _typed(self, predictions: list[str]) -> list[Any]:
        """The server writes classes and numbers alike, but has probabilities only for classes."""
        if predictions and self._is_classifier is None:
            try:
                self._http.send("POST", "/predict", PROBABILITIES, b"")
                self._is_classifier = True
            except Refused as refusal:
                if refusal.status != 400:
                    raise
                self._is_classifier = False
        return predictions if self._is_classifier else [float(number) for number in predictions]

    def predict(self, rows: Data) -> Any:
        """The number, or the class as text, for each row. The rows need no target column."""
        return column_like(rows, "prediction", self._typed(self._ask_each("/predict", rows)))

    def predict_one(self, row: Row) -> str | float:
        """The number, or the class as text, for one row."""
        if named := by_name(row):
            answers = self._ask_each("/predict", [named])
        else:
            answers = [self._http.send("GET", f"/predict/{row_segment(row)}").data.decode().removesuffix("\n")]
        prediction: str | float = self._typed(answers)[0]
        return prediction

    def probabilities(self, rows: Data) -> Any:
        """A frame with each row's `prediction`, and a column of probabilities for each class."""
        return frame_like(rows, self._ask_each("/predict", rows, PROBABILITIES))

    def probabilities_one(self, row: Row) -> dict[str, float]:
        """Each class's probability for one row."""
        if named := by_name(row):
            return dict(list(self._ask_each("/predict", [named], PROBABILITIES)[0].items())[1:])
        return {it["id"]: it["value"] for it in self._http.get(f"/classificationDistribution/{row_segment(row)}")}

    def explain(self, rows: Data, for_class: object = None) -> Any:
        """A frame of what each column contributes to each row's output, which is their sum with `(base)`.

        The output is the predicted number. For classes it is the probability (`rdf`) or the log-odds (`boost`) of
        `for_class`, or else of the predicted class.
        """
        reasons = self._ask_each("/explain", rows, _class(for_class))
        return frame_like(rows, [{"(base)": reason["base"], **reason["contributions"]} for reason in reasons])

    def explain_one(self, row: Row, for_class: object = None) -> dict[str, Any]:
        """One row's `prediction`, and the `base` and `contributions` that add up to its `value`."""
        if named := by_name(row):
            return dict(self._ask_each("/explain", [named], _class(for_class))[0])
        return dict(self._http.get(f"/explain/{row_segment(row)}", _class(for_class)))

    def importances(self) -> list[dict[str, Any]]:
        """Each predictor's `column`, with its shares of `gain` and of `use`; the greatest gain first."""
        return list(self._http.get("/importances"))

    def feature_importances(self) -> list[float]:
        """Every column's share of use, in the order of the table."""
        return list(self._http.get("/feature/importance"))

    def feature_importance(self, column: int) -> float:
        """One column's share of use, by its number from 0."""
        return float(self._http.get(f"/feature/importance/{int(column)}"))

    def train(self, rows: Data, **options: Unpack[UploadOptions]) -> int:
        """Adds rows with their targets, and returns the number stored."""
        return self._upload("/train", rows, None, **options)

    def train_one(self, row: Row, **options: Unpack[WriteOptions]) -> None:
        """Adds one row with its target."""
        self._add_row("/train", row, **options)


def _class(name: object) -> list[tuple[str, str]]:
    return [] if name is None else [("class", text(name))]
