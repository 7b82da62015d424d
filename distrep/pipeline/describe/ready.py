"""Descriptors that distrep does not compute: in files, or from a user's own function."""

import importlib
import inspect
import pickle
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distrep.cluster.isolation import isolated, isolated_each
from distrep.errors import DistrepError, InputError, UnreadableError
from distrep.pipeline.describe.description import Description, Outcome, extent_of
from distrep.sources.descriptors import ReadyDescriptors, checked_descriptors, read_descriptors
from distrep.sources.files import without_secrets_in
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
        if not callable(function):
            raise InputError(f"the extractor must be a function, not {type(function).__name__}")
        source = ""
        if (module := inspect.getmodule(function)) and module.__name__ != "__main__":
            with suppress(OSError, TypeError):
                source = inspect.getsource(module)
        try:
            return Extractor(cloudpickle.dumps(function), source)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"the extractor cannot be sent to workers: {error}") from None


def extractor_name(extractor: Callable[[str], Any] | str) -> str:
    """What a model remembers its extractor by."""
    return extractor if isinstance(extractor, str) else getattr(extractor, "__name__", "function")


def describe_ready(items: Sequence[Item]) -> Iterator[Outcome]:
    return _describe_files(read_descriptors, items, None)


def describe_custom(
    items: Sequence[Item], extractor: Extractor, timeout: float | None
) -> Iterator[Outcome]:
    return _describe_files(partial(_run_extractor, extractor.pickled), items, timeout)


def _describe_files(
    read: Callable[[str], ReadyDescriptors], items: Sequence[Item], timeout: float | None
) -> Iterator[Outcome]:
    """Neighbours in one file share one reading of it."""
    for url, some in groupby(items, lambda item: item.url):
        ready = isolated(read, url, timeout)
        if isinstance(ready, UnreadableError):
            yield from (ready for _ in some)
        else:
            yield from isolated_each(partial(_selected, ready), list(some), None)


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


def _run_extractor(pickled: bytes, url: str) -> ReadyDescriptors:
    try:
        function = _unpickled(pickled)
    except Exception as error:
        raise DistrepError(f"a worker cannot load the extractor: {error}") from None
    try:
        result = [] if (returned := function(url)) is None else returned
        values, *rest = map(np.asarray, result if isinstance(result, tuple) else (result,))
        return checked_descriptors(
            *([np.empty((0, 0))] if values.shape == (0,) else [values, *rest])
        )
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {without_secrets_in(str(error))}"
        raise UnreadableError(f"the extractor raised {cause}") from None


def _imported(name: str) -> Callable[[str], Any]:
    place, _, function = name.rpartition(":")
    if not (place and function):
        raise InputError(f"name the extractor as FILE.py:FUNCTION or MODULE:FUNCTION, not {name}")
    is_file = place.endswith(".py")
    # As under `python`, a file can import its neighbours, and a module can be in this folder.
    if (folder := str(Path(place).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(f"{place} cannot be loaded: {type(error).__name__}: {error}") from None
    if function not in names:
        raise InputError(f"{place} has no function '{function}'")
    return names[function]
