"""Manifests as spreadsheets save them and people type them."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator
from itertools import islice

import chardet

from distrep.errors import InputError
from distrep.sources.files import read_file, without_secrets
from distrep.sources.table import COLUMNS, Table, column_places, parse_heading

MAX_BYTES = 1 << 30
MAX_TITLE_LINES = 100

_SEPARATORS = ",;\t|"
# A few names are too little text to tell code pages apart, so only the commonest is offered.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

log = logging.getLogger(__name__)


def table_from_csv(url: str) -> Table:
    """Read a CSV file with any usual encoding and separator, below any title."""
    name = without_secrets(url)
    lines = io.StringIO(_decode(name, read_file(url, max_bytes=MAX_BYTES)), newline=None)
    header_number, separator = _find_header(name, islice(lines, MAX_TITLE_LINES + 1))
    lines.seek(0)
    rows = _numbered_rows(name, lines, header_number, separator)
    _, header = next(rows)
    width = len(header)

    row_numbers, cells = [], []  # Flat: a list per row would keep the garbage collector busy.
    for number, row in rows:
        if row == header or not "".join(row).strip():  # Joined files repeat their header.
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{name}, row {number}: it has {len(row)} cells and the header has {width}; "
                    f"put quotes around a cell that holds {separator!r}"
                )
            row = (row + [""] * width)[:width]
        row_numbers.append(number)
        cells += row

    columns = {
        column: [cell.strip() for cell in cells[place::width]]
        for column, place in column_places(name, header).items()
    }
    return Table(name, row_numbers, columns, separator)


def _decode(name: str, data: bytes) -> str:
    encoding = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = data.decode(encoding or "")
    except (LookupError, UnicodeDecodeError):
        raise InputError(f"{name}: not text in a known encoding; save it as 'CSV UTF-8'") from None
    if encoding == "Windows-1252" and not text.isascii():
        log.warning("%s: read as Windows-1252; if names look wrong, save it as 'CSV UTF-8'", name)
    return text.replace("\ufeff", "")  # Each of several joined files begins with this mark.


def _find_header(name: str, lines: Iterable[str]) -> tuple[int, str]:
    """The line number and the separator that give a path column and the most other known ones."""
    known_counts = {}
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            columns = {parse_heading(cell)[0] for cell in line[:10_000].split(separator)}
            if "path" in columns:
                known_counts[number, separator] = len(columns.intersection(COLUMNS))
    if not known_counts:
        raise InputError(
            f"{name}: no header with a 'path' column; a manifest begins with a line such as "
            "'path,label', separated by commas, semicolons or tabs"
        )
    return max(known_counts, key=known_counts.__getitem__)


def _numbered_rows(
    name: str, lines: Iterable[str], first: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """The rows from line `first` on, numbered as a spreadsheet shows them."""
    # Unless strict, one stray quote swallows the rows below it.
    rows = csv.reader(
        islice(lines, first - 1, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = first - 1
    try:
        for number, row in enumerate(rows, first):
            yield number, row
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: a quote is misplaced ({error})") from None
