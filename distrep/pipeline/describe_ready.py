"""Descriptors that distrep does not compute: in files, or from a user's own function."""

import importlib
import inspect
import pickle
import runpy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from distrep.cluster.isolation import isolated_each
from distrep.errors import InputError, UnreadableError
from distrep.pipeline.description import Description, Outcome, extent_of
from distrep.sources.descriptors import ReadyDescriptors, checked_descriptors, read_descriptors
from distrep.sources.items import Item


class Extractor(NamedTuple):
    """A user's function on its way to the workers. It is never stored.

    One from a module is pickled by name, so the module's `source` is what shows an edit.
    """

    pickled: bytes
    source: str

    @staticmethod
    def of(function: Callable[[str], Any] | str) -> "Extractor":
        """`function` may be named as `package.module:function`, or `path/to/file.py:function`."""
        import cloudpickle

        function = _imported(function) if isinstance(function, str) else function
        source = ""
        if (module := inspect.getmodule(function)) and module.__name__ != "__main__":
            with suppress(OSError, TypeError):
                source = inspect.getsource(module)
        return Extractor(cloudpickle.dumps(function), source)


def describe_ready(items: Sequence[Item]) -> Iterator[Outcome]:
    return isolated_each(lambda item: _selected(read_descriptors(item.url), item), items, None)


def describe_custom(
    items: Sequence[Item], extractor: Extractor, timeout: float | None
) -> Iterator[Outcome]:
    return isolated_each(partial(_run_extractor, extractor.pickled), items, timeout)


def _selected(ready: ReadyDescriptors, item: Item) -> Description:
    """The descriptors in an item's region and span. Where nothing gives the extent, they do."""
    values, positions = ready.described
    axes = positions.shape[1]
    timed = item.start is not None or item.end is not None
    if (item.region and not axes) or (timed and axes < 3):
        raise UnreadableError("its descriptors have no positions to select a region or a span by")
    ends = (positions.min(axis=0), positions.max(axis=0)) if len(values) else np.zeros((2, axes))
    extent = np.array(ends, np.float64).T
    if axes and (frame := item.region or ready.frame):
        extent[:2] = extent_of(frame)
    inside = np.ones(len(values), bool)
    if item.region:
        inside &= ((positions[:, :2] >= extent[:2, 0]) & (positions[:, :2] < extent[:2, 1])).all(1)
    if item.start is not None:
        extent[2, 0] = item.start
        inside &= positions[:, 2] >= item.start
    if item.end is not None:
        extent[2, 1] = item.end
        inside &= positions[:, 2] < item.end
    return Description(values[inside], positions[inside], extent)


_unpickled = lru_cache(maxsize=1)(pickle.loads)


def _run_extractor(pickled: bytes, item: Item) -> Description:
    function = _unpickled(pickled)
    try:
        result = function(item.url)
        parts = result if isinstance(result, tuple) else (result,)
        ready = checked_descriptors(*map(np.asarray, parts))
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError(f"the extractor raised {type(error).__name__}: {error}") from error
    return _selected(ready, item)


def _imported(name: str) -> Callable[[str], Any]:
    place, _, function = name.rpartition(":")
    try:
        is_file = place.endswith(".py")
        return (runpy.run_path(place) if is_file else vars(importlib.import_module(place)))[
            function
        ]
    except (ImportError, OSError, KeyError, ValueError, SyntaxError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        forms = "FILE.py:FUNCTION or MODULE:FUNCTION"
        raise InputError(f"the extractor {name} is not a {forms}: {cause}") from None
