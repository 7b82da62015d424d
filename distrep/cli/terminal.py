"""Writing to a terminal or a log. Results go to standard output, and all else to standard error."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import msgspec
from rich import progress
from rich.cells import cell_len
from rich.console import Console

from distrep.sources.files import without_secrets_in

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 10

_errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def visible(text: object) -> str:
    """Text with no URL's secrets, in which a file's name or a label cannot steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], without_secrets_in(str(text)))


def say(text: str = "") -> None:
    print(visible(text))


def complain(text: str) -> None:
    _errors.print(visible(text))


def say_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def say_table(rows: Iterable[Sequence[object]], *, numbers: bool = True) -> None:
    """Columns after the first are aligned to the right if they hold `numbers`."""
    table = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            gap + cell if numbers and column else cell + gap
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        print("  ".join(cells).rstrip())


class TerminalLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        complain(prefix + record.getMessage())


class Meter:
    """One stage's progress in words: the count, the rate and the time left."""

    def __init__(self, stage: str, total: int | None, unit: str) -> None:
        self.stage, self.total, self._unit = stage, total, unit
        self.done, self.note = 0, ""
        self._began = time.monotonic()

    def __str__(self) -> str:
        rate = self.done / max(time.monotonic() - self._began, 1e-3)
        count = f"{self.done:,}" + (f"/{self.total:,}" if self.total else "")
        parts = [f"{count} {self._unit}"]
        if rate:
            parts.append(f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s")
        if rate and self.total and self.done < self.total:
            parts.append(f"{timedelta(seconds=round((self.total - self.done) / rate))} left")
        return ", ".join(filter(None, [*parts, self.note]))


class Lines:
    """Progress for a log: a line when a stage starts and ends, and now and then in between."""

    def start(self, stage: str, total: int | None, unit: str) -> None:
        self._meter = Meter(stage, total, unit)
        self._show()

    def advance(self, amount: int, note: str = "") -> None:
        self._meter.done += amount
        self._meter.note = note
        if self._meter.done == self._meter.total or self._is_due():
            self._show()

    def _is_due(self) -> bool:
        return time.monotonic() - self._shown >= _SECONDS_BETWEEN_LINES

    def _show(self) -> None:
        self._shown = time.monotonic()
        complain(f"{self._meter.stage}: {self._meter}")


class Bars(Lines):
    """Progress for a terminal: a bar for each stage."""

    def __init__(self, bars: progress.Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, progress.TaskID] = {}

    def start(self, stage: str, total: int | None, unit: str) -> None:
        for task in self._bars.tasks:
            self._bars.update(task.id, total=task.completed or 1, completed=task.completed or 1)
        if stage in self._tasks:
            self._bars.remove_task(self._tasks[stage])
        self._tasks[stage] = self._bars.add_task(stage, total=total, words="")
        super().start(stage, total, unit)

    def _is_due(self) -> bool:
        return True

    def _show(self) -> None:
        meter = self._meter
        self._bars.update(self._tasks[meter.stage], completed=meter.done, words=str(meter))


@contextmanager
def shown_progress() -> Iterator[Lines]:
    """Also says what an interruption leaves behind."""
    try:
        if not _errors.is_terminal:
            yield Lines()
            return
        words = progress.TextColumn("{task.fields[words]}", markup=False)
        columns = "{task.description:8}", progress.BarColumn(24), words
        with progress.Progress(*columns, console=_errors, redirect_stdout=False) as bars:
            yield Bars(bars)
    except KeyboardInterrupt:
        complain("stopped. What is in the store is kept, and the same command resumes")
        raise
