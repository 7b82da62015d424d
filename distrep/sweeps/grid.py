"""From the values that a user wants to try to the combinations of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from distrep.errors import InputError
from distrep.pipeline.recipes import parse_setting

Grid = Mapping[str, Iterable[Any]]

# Commas inside brackets belong to one value, which is a list.
_VALUE = re.compile(r"(?:\[[^\]]*\]|[^,])+")


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Read each KEY=V1,V2,... as typed in a shell.

    >>> parse_grid(["encode.steps=1,optimum", "features.bin_sizes=4,[4,6]"])
    {'encode.steps': [1, 'optimum'], 'features.bin_sizes': [(4,), (4, 6)]}
    """
    grid: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not (words := _VALUE.findall(values)):
            raise InputError(f"'{text}' has no values to try: write KEY=V1,V2,...")
        if key in grid:
            raise InputError(f"{key} is varied twice: give all its values at once")
        grid[key] = [parse_setting(f"{key}={word}")[1] for word in words]
    return grid


def combinations(vary: Grid | Sequence[Grid]) -> list[dict[str, Any]]:
    """Each grid's combinations in turn, with its last key changing fastest, and none twice."""
    found: list[dict[str, Any]] = []
    for grid in [vary] if isinstance(vary, Mapping) else vary:
        if not isinstance(grid, Mapping):
            raise InputError('vary must map settings to their values, as {"train.c": [1, 10]}')
        for values in product(*(_values(key, grid[key]) for key in grid)):
            if (combination := dict(zip(grid, values, strict=True))) not in found:
                found.append(combination)
    if not any(found):
        raise InputError("a sweep needs a setting to vary")
    return found


def _values(key: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{key} needs a list of values to try, not {given!r}")
    if not (values := [each.tolist() if hasattr(each, "tolist") else each for each in given]):
        raise InputError(f"{key} has no values to try")
    return values
