"""Numbers and times as people and spreadsheets write them, in any locale.

`1,5` and `1.5` can mean only one thing. `1,500` can mean two, so the file's other numbers decide.
"""

import math
import re
from collections.abc import Iterable

_BLANKS = {"-", "#n/a", "n/a", "na", "nan", "none", "null"}
_USUAL = re.compile(r"\d{1,99}(?:\.\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_FRACTION = re.compile(r"([.,])\d+$")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells use, beyond doubt, before a fraction."""
    return {
        fraction[1]
        for cell in cells
        if (fraction := _FRACTION.search(cell))
        and cell.count(fraction[1]) == 1
        and not _EITHER_WAY.fullmatch(cell)
    }


def parse_number(cell: str, decimal_mark: str | None) -> float | None:
    """The number, or None for a way to say "blank". Raises ValueError with the cause."""
    if decimal_mark == "." and _USUAL.fullmatch(cell):
        return float(cell)
    if cell.casefold() in _BLANKS:
        return None
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if either_way := _EITHER_WAY.fullmatch(cell):
        whole, rest = cell.split(either_way[1])
        if decimal_mark is None:
            raise ValueError(f"is ambiguous; write {whole}{rest} or {cell}0")
        return float(f"{whole}.{rest}" if either_way[1] == decimal_mark else whole + rest)
    if not _PLAIN.fullmatch(cell):
        grouped = _GROUPED.fullmatch(cell)
        if grouped is None:
            raise ValueError("is not a number")
        cell = cell.replace(grouped[1], "")
    number = float(cell.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError("is too large")
    return number


def parse_seconds(cell: str, decimal_mark: str | None) -> float | None:
    """Seconds from a number, `mm:ss` or `hh:mm:ss`."""
    if ":" not in cell:
        seconds = parse_number(cell, decimal_mark)
        if seconds is not None and seconds < 0:
            raise ValueError("is negative")
        return seconds
    clock = _CLOCK.fullmatch(cell)
    if clock is None:
        raise ValueError("is not a time in seconds, mm:ss or hh:mm:ss")
    hours, minutes, rest = clock.groups("0")
    # Rounded, so that 1:01.1 is the very float that 61.1 is.
    return round(3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", ".")), 9)
