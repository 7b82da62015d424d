"""A manifest's cells as text, by column: from a CSV file, or from Python objects."""

import csv
import io
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

import charset_normalizer

from distrep.errors import InputError
from distrep.sources.files import read_file, without_secrets
from distrep.sources.items import Item, Region

MAX_BYTES = 1 << 30
MAX_TITLE_LINES = 100
TIME_COLUMNS = ("start", "end")
COLUMNS = ("path", "label", "id", "split", "group", *TIME_COLUMNS, *Region._fields)

_SEPARATORS = ",;\t|"
_ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252")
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
                shown = without_secrets(cell)[:200]
                raise self.error(cells.index(cell), f"{column} {shown!r} {error}") from None
        return [values[cell] for cell in cells]


def table_from_csv(url: str) -> Table:
    """Read a CSV file in any usual encoding and with any usual separator, below any title."""
    name = without_secrets(url)
    data = read_file(url, max_bytes=MAX_BYTES)
    text = charset_normalizer.from_bytes(data, cp_isolation=list(_ENCODINGS), threshold=1e9).best()
    if text is None:
        raise InputError(f"{name}: not text in a known encoding; save it as 'CSV UTF-8'")
    lines = io.StringIO(str(text), newline=None)
    header_number, separator = _find_header(name, islice(lines, MAX_TITLE_LINES + 1))
    lines.seek(0)
    rows = csv.reader(
        islice(lines, header_number - 1, None),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,  # Otherwise one stray quote swallows the rows below it.
    )

    number = header_number - 1
    row_numbers, cells = [], []
    try:
        header = next(rows)
        number = header_number
        width = max(place for place, heading in enumerate(header, 1) if heading.strip())
        for number, row in enumerate(rows, header_number + 1):
            if row == header or not "".join(row).strip():  # Joined files repeat their header.
                continue
            if len(row) != width:
                if "".join(row[max(width, len(header) - 1) :]).strip() and len(row) > len(header):
                    raise InputError(
                        f"{name}, row {number}: it has {len(row)} cells and the header has "
                        f"{len(header)}; put quotes around a cell that holds {separator!r}"
                    )
                row = (row + [""] * width)[:width]
            row_numbers.append(number)
            cells += row
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: a quote is misplaced ({error})") from None

    columns = {
        column: [cell.strip() for cell in cells[place::width]]
        for column, place in _places(name, header).items()
    }
    return Table(name, row_numbers, columns, separator)


def table_from_python(source: Any) -> Table:
    """Read a DataFrame, or an iterable of paths, (path, label) pairs, dicts or Items.

    Rows count from 0, as Python's do.
    """
    if hasattr(source, "columns"):
        name, length = "the DataFrame", len(source)
        header = list(source.columns)
        cells = source
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | set):
        records = [_record(index, row) for index, row in enumerate(source)]
        name, length = "the list", len(records)
        header = list(dict.fromkeys(key for record in records for key in record)) or ["path"]
        cells = {key: [record.get(key) for record in records] for key in header}
    else:
        raise InputError(f"a source is a path, a DataFrame or a list, not {type(source).__name__}")
    columns = {
        column: [_text(value) for value in cells[header[place]]]
        for column, place in _places(name, [str(heading) for heading in header]).items()
    }
    return Table(name, range(length), columns)


def _record(index: int, row: Any) -> Mapping[str, Any]:
    match row:
        case Item(region=region):
            fields = {column: getattr(row, column) for column in COLUMNS if column in Item._fields}
            return {**fields, "path": row.url, **(region._asdict() if region else {})}
        case Mapping():
            return row
        case str() | os.PathLike():
            return {"path": row}
        case [str() | os.PathLike() as path, label]:
            return {"path": path, "label": label}
    raise InputError(f"the list, row {index}: not a path, a (path, label) pair, a dict or an Item")


def _text(value: Any) -> str:
    """What a CSV file would hold in place of a Python value."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas makes floats of a column of integers that has a blank.
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def _find_header(name: str, lines: Iterable[str]) -> tuple[int, str]:
    """The line number and the separator that give a path column and the most other known ones."""
    known_counts = {}
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            columns = {_heading(cell)[0] for cell in line[:10_000].split(separator)}
            if "path" in columns:
                known_counts[number, separator] = len(columns.intersection(COLUMNS))
    if not known_counts:
        raise InputError(
            f"{name}: no header with a 'path' column; a manifest begins with a line such as "
            "'path,label', separated by commas, semicolons or tabs"
        )
    return max(known_counts, key=known_counts.__getitem__)


def _heading(cell: str) -> tuple[str | None, str | None]:
    """The column and the unit in a heading such as "Start time (s)"."""
    match = _HEADING.fullmatch(cell.strip()[:100].casefold())
    return (match[1], match[2]) if match else (None, None)


def _places(name: str, header: list[str]) -> dict[str, int]:
    """Where each known column is."""
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        column, unit = _heading(cell)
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
