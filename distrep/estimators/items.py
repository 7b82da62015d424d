"""From what a user passes as `X` to checked descriptions, one for each item."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from distrep.errors import InputError
from distrep.pipeline.describe.description import Description, Layout, extent_of
from distrep.sources.descriptors import checked_descriptors


def is_table(items: Any) -> bool:
    """Whether this is an ordinary matrix, or a mistake for one, rather than a list of items."""
    if isinstance(items, list | tuple):
        return all(map(_is_flat, items))
    if sparse.issparse(items):
        return True
    array = np.asarray(items)
    return not (array.ndim == 3 or (array.ndim == 1 and array.dtype == object))


def descriptions(
    items: Sequence[Any], layout: Layout | None, first: int = 0
) -> Iterator[Description | None]:
    """None stands for an item with no descriptors. The others have `layout`, or the first one's.

    `first` is the number that errors give to the first item.
    """
    for number, item in enumerate(items, first):
        try:
            description = _described(item)
        except (TypeError, ValueError) as error:
            raise InputError(f"item {number}: {error}") from None
        if description and description.layout != (layout := layout or description.layout):
            raise InputError(
                f"item {number}: its descriptors have {description.layout}, not {layout}"
            )
        yield description


def _described(item: Any) -> Description | None:
    if item is None:  # As OpenCV gives for a picture with no keypoints.
        return None
    parts = [np.asarray(part) for part in item] if _has_parts(item) else [np.asarray(item)]
    if parts[0].ndim and not len(parts[0]):
        return None
    if len(parts) > 3 or any(part.dtype.kind not in "buif" for part in parts):
        raise InputError("it must be values, or (values, positions), or (values, positions, size)")
    if len(parts) == 2 and not parts[1].size:  # `Described` with no axes
        del parts[1]
    (values, positions), frame = checked_descriptors(*parts)
    extent = np.array([(axis.min(), axis.max()) for axis in positions.T], float).reshape(-1, 2)
    if frame:
        extent[:2] = extent_of(frame)
    return Description(values, positions, extent)


def _is_flat(item: Any) -> bool:
    """A number, or a row of some numbers."""
    if isinstance(item, list | tuple):
        return len(item) > 0 and np.isscalar(item[0])
    return np.ndim(item) < 2 and np.size(item) > 0


def _has_parts(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) > 0 and not _is_flat(item[0])
