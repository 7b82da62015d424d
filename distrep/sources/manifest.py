"""What a manifest's rows mean: one item each, in order. No item's file is touched."""

import logging
import os
import posixpath
import re
import unicodedata
from functools import partial
from itertools import repeat

from distrep.errors import InputError
from distrep.sources.files import absolute_url, is_url, without_secrets
from distrep.sources.items import Item, Region, Split
from distrep.sources.naming import SPLIT_NAMES, composed, numbered_apart, splits_by_name
from distrep.sources.numerals import decimal_marks, parse_number, parse_seconds
from distrep.sources.table import TIME_COLUMNS, Table

_WINDOWS_ROOT = re.compile(r"[a-zA-Z]:/|//")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")

log = logging.getLogger(__name__)


def items_from_table(table: Table, folder: str | None, *, labelled: bool) -> list[Item]:
    """One item per row. Relative paths start from `folder`, or else from the working directory."""
    _require(table, "path")
    if labelled:
        _require(table, "label")
    decimal_mark = _decimal_mark(table)
    starts, ends = _spans(table, decimal_mark)
    regions = _regions(table, decimal_mark)

    paths = _tidy_paths(table)
    base = (folder or absolute_url(".")).removesuffix("/") + "/"
    names = (path.removeprefix(base) for path in paths) if folder else paths
    return list(
        map(
            Item,
            _ids(table, list(map(_default_id, names, starts, ends, regions))),
            map(without_secrets, table.columns["path"]),
            map(_url, paths, repeat(base)),
            _labels(table),
            _splits(table),
            table.parse("group", _name),
            starts,
            ends,
            regions,
        )
    )


def _require(table: Table, column: str) -> None:
    if column not in table.columns:
        raise InputError(f"{table.name}: it has no {column!r} column, and training needs one")
    if "" in table.columns[column]:
        raise table.error(table.columns[column].index(""), f"the {column} is blank")


def _tidy_paths(table: Table) -> list[str]:
    """Paths with forward slashes and no `./`, so that one file has one spelling."""
    paths = []
    for index, path in enumerate(table.columns["path"]):
        if not is_url(path):
            path = path.replace("\\", "/")
            if os.name != "nt" and _WINDOWS_ROOT.match(path):
                raise table.error(
                    index, f"{path} is on a Windows drive; make it relative to the manifest"
                )
            if "./" in path:
                path = posixpath.normpath(path)
        if "\0" in path or "\n" in path:
            raise table.error(index, "the path holds a line break or a null character")
        paths.append(path)
    return paths


def _url(path: str, base: str) -> str:
    if path[0] == "/" != path[-1] and "//" not in path and "/." not in path and os.name != "nt":
        return (
            path  # It is tidy already, and tidying would be a quarter of a large manifest's time.
        )
    if path.startswith(("/", "~/")) or (":" in path and (is_url(path) or path[1:3] == ":/")):
        return absolute_url(path)
    if path.startswith("../") and is_url(base):  # Object stores take ".." literally.
        scheme, _, place = base.partition("://")
        return f"{scheme}://{posixpath.normpath(place + path)}"
    return base + path


def _default_id(name: str, start: float | None, end: float | None, region: Region | None) -> str:
    """The path, with any span and region as a W3C media fragment: `a.mp4#t=1,3&xywh=0,0,8,8`."""
    name = composed(without_secrets(name))
    if start is None and end is None and region is None:
        return name
    parts = []
    if start is not None or end is not None:
        parts.append(f"t={start or 0:.12g}" + ("" if end is None else f",{end:.12g}"))
    if region:
        parts.append("xywh={:.12g},{:.12g},{:.12g},{:.12g}".format(*region))
    return f"{name}#{'&'.join(parts)}"


def _name(cell: str) -> str:
    if _CONTROL.search(cell):
        raise ValueError("holds a line break, a tab or another control character")
    return composed(cell)


def _labels(table: Table) -> list[str | None]:
    """The labels as typed. `A` and `a` may be two classes, so a likely slip is only pointed out."""
    labels = table.parse("label", _name)
    spellings: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(labels)):
        gist = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
        if (first := spellings.setdefault(gist, label)) != label:
            log.warning("%s: %r and %r are taken as different classes", table.name, first, label)
    return labels


def _ids(table: Table, defaults: list[str]) -> list[str]:
    given = table.parse("id", _name)
    first_rows: dict[str, int] = {}
    for index, item_id in enumerate(given):
        if item_id and first_rows.setdefault(item_id, index) != index:
            earlier = table.row_numbers[first_rows[item_id]]
            raise table.error(index, f"id {item_id!r} is already that of row {earlier}")
    wanted = (default for default, item_id in zip(defaults, given, strict=True) if not item_id)
    made = iter(numbered_apart(wanted, taken=first_rows))
    return [item_id or next(made) for item_id in given]


def _splits(table: Table) -> list[Split | None]:
    cells = table.columns.get("split", [])
    if any(cells) and not all(cells):
        raise table.error(cells.index(""), "the split is blank, though other rows have one")
    sides = splits_by_name({name for name in set(cells) if name.casefold() in SPLIT_NAMES})

    def side(name: str) -> Split:
        if name not in sides:
            raise ValueError("is not train, test or val")
        return sides[name]

    return table.parse("split", side)


def _decimal_mark(table: Table) -> str | None:
    """The table's one decimal mark, or None if it leaves that in doubt."""
    columns = (table.columns.get(column, ()) for column in (*TIME_COLUMNS, *Region._fields))
    cells = set().union(*columns)
    # Spreadsheets separate by semicolons where the point groups thousands.
    if table.separator != ";" and not any("," in cell for cell in cells):
        return "."
    marks = decimal_marks(cells)
    return marks.pop() if len(marks) == 1 else None


def _spans(table: Table, decimal_mark: str | None) -> tuple[list[float | None], list[float | None]]:
    parser = partial(parse_seconds, decimal_mark=decimal_mark)
    starts, ends = (table.parse(column, parser) for column in TIME_COLUMNS)
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if end is not None and end <= (start or 0):
            raise table.error(
                index, f"the end, {end:g} s, is not after the start, {start or 0:g} s"
            )
    return starts, ends


def _regions(table: Table, decimal_mark: str | None) -> list[Region | None]:
    regions: list[Region | None] = [None] * len(table.row_numbers)
    if table.columns.keys().isdisjoint(Region._fields):
        return regions
    parser = partial(parse_number, decimal_mark=decimal_mark)
    columns = [table.parse(column, parser) for column in Region._fields]
    for index, numbers in enumerate(zip(*columns, strict=True)):
        if None not in numbers:
            regions[index] = region = Region(*numbers)
            if region.width < 1 or region.height < 1:
                raise table.error(index, "a region's width and height must be 1 pixel or more")
        elif numbers.count(None) < len(numbers):
            blank = Region._fields[numbers.index(None)]
            raise table.error(index, f"a region needs x, y, width and height, but has no {blank}")
    return regions
