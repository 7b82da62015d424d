"""A manifest's cells as text, by column, whether they came from a file or from Python."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from distrep.errors import InputError
from distrep.sources.items import Region

TIME_COLUMNS = ("start", "end")
COLUMNS = ("path", "label", "id", "split", "group", *TIME_COLUMNS, *Region._fields)

_HEADING = re.compile(r"\W*(\w+?)(?:[ _-]?time)?\s*(?:[(\[](.*)[)\]])?\W*")
_UNITS = {
    **dict.fromkeys(TIME_COLUMNS, ("s", "sec", "seconds", "mm:ss", "hh:mm:ss")),
    **dict.fromkeys(Region._fields, ("px", "pixels")),
}

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """The columns that distrep knows, with the row numbers that a person would look for."""

    name: str
    row_numbers: Sequence[int]
    columns: dict[str, list[str]]
    separator: str | None = None

    def error(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.name}, row {self.row_numbers[index]}: {cause}")

    def parse(self, column: str, parser: Callable[[str], T]) -> list[T | None]:
        """A column's values, None where blank. `parser` raises ValueError with the cause."""
        cells = self.columns.get(column)
        if cells is None:
            return [None] * len(self.row_numbers)
        values: dict[str, T | None] = dict.fromkeys(cells)
        for cell in filter(None, values):
            try:
                values[cell] = parser(cell)
            except ValueError as error:
                raise self.error(cells.index(cell), f"{column} {cell[:100]!r} {error}") from None
        return [values[cell] for cell in cells]


def parse_heading(cell: str) -> tuple[str | None, str | None]:
    """The column and the unit in a heading such as "Start time (s)"."""
    match = _HEADING.fullmatch(cell.strip()[:100].casefold())
    return (match[1], match[2]) if match else (None, None)


def column_places(name: str, header: list[str]) -> dict[str, int]:
    """Where each known column is. The others are named in a warning, in case one is misspelt."""
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        column, unit = parse_heading(cell)
        if column not in COLUMNS:
            continue
        if column in places:
            raise InputError(f"{name}: two columns are named {column!r}")
        if unit and column in _UNITS and unit not in _UNITS[column]:
            raise InputError(f"{name}: column {cell!r} must be in {_UNITS[column][0]}, not {unit}")
        places[column] = place
    if "path" not in places:
        raise InputError(f"{name}: no 'path' column among {header}")
    if unused := [cell for at, cell in enumerate(header) if cell and at not in places.values()]:
        log.warning("%s: these columns are not used: %s", name, ", ".join(map(repr, unused)))
    return places
