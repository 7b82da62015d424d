"""From whatever a user names as a source to its list of items."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from distrep.errors import DistrepError, InputError, UnreadableError
from distrep.settings import Source
from distrep.sources.files import (
    absolute_url,
    extension_of,
    file_system,
    is_url,
    kind_of,
    plain_reasons,
    without_secrets,
    without_secrets_in,
)
from distrep.sources.folders import read_folder
from distrep.sources.items import Item
from distrep.sources.manifest import items_from_table
from distrep.sources.naming import composed
from distrep.sources.records import table_from_python
from distrep.sources.spreadsheets import table_from_csv
from distrep.sources.stipdet import is_stipdet

_WORKBOOKS = ("numbers", "ods", "xls", "xlsm", "xlsx")


class Listing(NamedTuple):
    """A source's items, and the (path, reason) of everything in a folder that is not one."""

    items: list[Item]
    passed_over: list[tuple[str, str]]


def read_source(source: Any, *, labelled: bool, settings: Source | None = None) -> Listing:
    """List a source's items, in an order that no file system changes.

    Parameters
    ----------
    source : path, URL, DataFrame or list
        A folder of class folders, a VIRAT or KTH folder, or a CSV manifest; a DataFrame with a
        manifest's columns; or a list of paths, (path, label) pairs, dicts or Items.
    labelled : bool
        Whether every item needs a label. If not, `source` may also be one file or a flat folder.
    settings : Source, optional
        How to find groups, and to read a VIRAT or KTH folder.

    Raises
    ------
    InputError
        If the source is missing, malformed or ambiguous, or has no items.
    """
    settings = settings or Source()
    if isinstance(source, str | os.PathLike):
        name = without_secrets(os.fspath(source))
        try:
            listing = _read_path(os.fspath(source), labelled, settings)
        except UnreadableError as error:
            raise InputError(f"{name}: {error}") from None
    else:
        name = "the source"
        listing = Listing(_read_python(source, labelled), [])

    if not listing.items:
        examples = "; ".join(f"{path} ({reason})" for path, reason in listing.passed_over[:3])
        raise InputError(f"{name}: it has no items" + (examples and f". Passed over: {examples}"))
    if settings.group_pattern is not None:
        return listing._replace(items=_grouped(listing.items, settings.group_pattern))
    return listing


def read_files(source: str | os.PathLike[str]) -> list[Item]:
    """The whole videos that a path names: itself, those in a folder, or those in a manifest."""
    path = os.fspath(source)
    try:
        is_folder = bool(path) and _is_folder(absolute_url(path))
        found = read_folder(absolute_url(path), labelled=False)[0] if is_folder else []
    except UnreadableError as error:
        raise InputError(f"{without_secrets(path)}: {error}") from None
    if not is_folder:
        rows = read_source(path, labelled=False).items
        return [Item(composed(Path(row.path).name), row.path, row.url) for row in rows]
    if not (
        videos := [
            Item(item.id, item.path, item.url) for item in found if kind_of(item.url) == "video"
        ]
    ):
        raise InputError(f"{without_secrets(path)}: it has no videos")
    return videos


def _read_python(source: Any, labelled: bool) -> list[Item]:
    rows = list(source) if isinstance(source, Iterator) else source
    items = items_from_table(table_from_python(rows), None, labelled=labelled)
    if not isinstance(rows, Sequence):
        return items
    # An Item is checked as any row is, but kept whole: it can say more than a manifest can.
    return [row if isinstance(row, Item) else item for row, item in zip(rows, items, strict=True)]


def _read_path(path: str, labelled: bool, settings: Source) -> Listing:
    if not path:
        raise InputError("the source is an empty string")
    url, shown = absolute_url(path), without_secrets(path)
    if _is_folder(url):
        return _read_any_folder(url, labelled, settings)
    if extension_of(url) in _WORKBOOKS:
        raise InputError(f"{shown}: a workbook cannot be read; save the sheet as 'CSV UTF-8'")

    if kind_of(url) is None or (extension_of(url) == "txt" and not is_stipdet(url)):
        # A query signs one object, so the manifest's is of no use to its neighbours.
        folder = url.partition("?")[0].rpartition("/")[0] if is_url(url) else str(Path(url).parent)
        return Listing(items_from_table(table_from_csv(url), folder, labelled=labelled), [])
    if labelled:
        raise InputError(f"{shown}: one file has no label; name a folder of classes or a manifest")
    return Listing([Item(composed(Path(shown).name), shown, url)], [])


def _read_any_folder(url: str, labelled: bool, settings: Source) -> Listing:
    plain = Listing(*read_folder(url, labelled=labelled))
    paths = [item.path for item in plain.items] + [path for path, _ in plain.passed_over]
    if not any(kind_of(path) == "video" for path in paths):
        return plain
    from distrep.sources import kth, virat  # They load FFmpeg, which pictures do not need.

    if settings.annotations or settings.event_types or virat.is_virat(url):
        return Listing(
            *virat.read_virat(
                url,
                labelled=labelled,
                annotations=settings.annotations,
                types=settings.event_types,
                background=settings.background_items,
                background_label=settings.background,
                fully_annotated=settings.fully_annotated,
            )
        )
    if settings.sequences is not None or kth.is_kth(paths):
        return Listing(*kth.read_kth(url, sequences=settings.sequences))
    return plain


def _is_folder(url: str) -> bool:
    if not is_url(url):
        with plain_reasons(url):
            return stat.S_ISDIR(Path(url).stat().st_mode)
    try:
        with plain_reasons(url):
            return file_system(url).info(url)["type"] == "directory"
    except DistrepError:
        raise
    except Exception as error:  # Each client library has its own, for no network or credentials.
        cause = without_secrets_in(str(error))
        raise DistrepError(f"{without_secrets(url)}: cannot be reached: {cause}") from None


def _grouped(items: list[Item], group_pattern: str) -> list[Item]:
    """An item's group is the pattern's first group in its path, or else all that it matches."""
    try:
        pattern = re.compile(composed(group_pattern))
    except re.error as error:
        raise InputError(f"'{group_pattern}' is not a regular expression: {error}") from None

    def group_of(path: str) -> str:
        match = pattern.search(composed(path.replace("\\", "/")))
        if not match or not (group := match[1 if pattern.groups else 0]):
            raise InputError(f"{path}: the group pattern '{group_pattern}' finds no group in it")
        return group

    return [item._replace(group=group_of(item.path)) for item in items]
