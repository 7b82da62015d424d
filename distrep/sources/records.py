"""Manifests given as Python objects."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from distrep.errors import InputError
from distrep.sources.items import Item
from distrep.sources.table import COLUMNS, Table, column_places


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
        for column, place in column_places(name, [str(heading) for heading in header]).items()
    }
    return Table(name, range(length), columns)


def _record(index: int, row: Any) -> Mapping[str, Any]:
    match row:
        case Item(region=region):
            fields = {column: getattr(row, column) for column in COLUMNS if column in Item._fields}
            return {**fields, **(region._asdict() if region else {})}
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
