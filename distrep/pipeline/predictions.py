"""What a model says of an item, and the CSV files that people open in spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec

from distrep.sources.items import Item

Status = Literal["ok", "empty", "failed"]

# A spreadsheet would run text that starts like this as a formula. A plain number is harmless.
_FORMULA = re.compile(r"\s*[=@\t\r]|\s*[+-](?![\d.]+\Z)")


class Verdict(msgspec.Struct, array_like=True):
    """`edges` is the box's start and end along x, y and time, as far as the item has those."""

    status: Status
    label: str | None = None
    score: float | None = None
    edges: list[float] = []
    probabilities: list[float] = []
    reason: str | None = None


class Prediction(NamedTuple):
    """One row of a predictions file. What does not apply to an item is None.

    The box is in pixels of the upright, full-size picture, and `start` and `end` are in seconds.
    `reason` says why an item failed. `probabilities` is by class, and empty if not calibrated.
    """

    id: str
    path: str
    status: Status
    label: str | None
    score: float | None
    x: float | None
    y: float | None
    width: float | None
    height: float | None
    start: float | None
    end: float | None
    reason: str | None
    probabilities: dict[str, float]

    @staticmethod
    def of(item: Item, verdict: Verdict, classes: Sequence[str]) -> "Prediction":
        x = y = width = height = start = end = None
        if edges := verdict.edges:
            x, y = round(edges[0], 1), round(edges[2], 1)
            width, height = round(round(edges[1], 1) - x, 1), round(round(edges[3], 1) - y, 1)
        if edges[4:]:
            start, end = round(edges[4], 3), round(edges[5], 3)
        return Prediction(
            *(item.id, item.path, verdict.status, verdict.label, verdict.score),
            *(x, y, width, height, start, end),
            reason=verdict.reason,
            probabilities=dict(zip(classes, verdict.probabilities, strict=False)),
        )


def predictions_csv(predictions: Sequence[Prediction], **more: Sequence[object]) -> bytes:
    """The fixed columns, then `more`, then `p_CLASS` for each class that has probabilities."""
    classes = sorted({name for each in predictions for name in each.probabilities})
    header = [*Prediction._fields[:-1], *more, *(f"p_{name}" for name in classes)]
    rows = (
        [*each[:-1], *others, *map(each.probabilities.get, classes)]
        for each, *others in zip(predictions, *more.values(), strict=True)
    )
    return csv_bytes(header, rows)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.7g}" if abs(value) < 1000 else f"{value:.10g}"
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
