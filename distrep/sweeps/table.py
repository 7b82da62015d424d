"""What a sweep found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from distrep.pipeline.predictions import csv_bytes
from distrep.pipeline.records import Summary

TABLE = "sweep.csv"
PLOT = "sweep.png"


class Row(NamedTuple):
    """One combination: its value for each varied key, and all that a run would have said."""

    varied: dict[str, Any]
    summary: Summary

    @property
    def accuracy(self) -> float:
        return self.summary.mean_class_accuracy or 0.0

    @property
    def spread(self) -> float | None:
        """The standard deviation between splits, if there were several."""
        return self.summary.metrics.accuracy_spread if self.summary.metrics else None

    @property
    def seconds(self) -> float:
        """What it took this time, so nothing for the stages that were already there."""
        return sum(tally.seconds for tally in self.summary.stages.values())


@dataclass(frozen=True)
class Sweep:
    """A row for each combination, in order. `folder` holds the table and the plot."""

    keys: list[str]
    rows: list[Row]
    folder: str

    @property
    def best(self) -> Row:
        """The first of the most accurate. Having been chosen on the test items, it is flattered."""
        return max(self.rows, key=lambda row: row.accuracy)

    def to_dict(self) -> dict[str, Any]:
        """What `distrep sweep --json` prints: each row is `run`'s summary, with `varied` added."""
        return {
            "rows": [
                {"varied": row.varied} | msgspec.to_builtins(row.summary) for row in self.rows
            ],
            "best": self.best.varied,
            "table": f"{self.folder}/{TABLE}",
            "plot": f"{self.folder}/{PLOT}",
        }

    def to_csv(self) -> bytes:
        of_encoding = "anchors", "recall", "uncovered", "cut_off"
        figures = "mean_class_accuracy", "accuracy_spread", "seconds", *of_encoding, "model_digest"
        rows = (
            [
                *map(spelled, row.varied.values()),
                *(row.accuracy, row.spread, round(row.seconds, 2)),
                *map((row.summary.encoding or {}).get, of_encoding),
                row.summary.model_digest,
            ]
            for row in self.rows
        )
        return csv_bytes([*self.keys, *figures], rows)


def spelled(value: object) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def described(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={spelled(value)}" for key, value in settings.items())
