"""From items to their descriptors, whatever kind of file they are in."""

import importlib
import inspect
import pickle
import runpy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np

from distrep.cluster.isolation import isolated
from distrep.errors import InputError, UnreadableError
from distrep.features.described import Described
from distrep.settings import Features
from distrep.sources.descriptors import ReadyDescriptors, checked_descriptors, read_descriptors
from distrep.sources.files import Kind, kind_of
from distrep.sources.items import Item, Region
from distrep.store.digests import fingerprint

# Raise this when a change to decoding or to a descriptor changes any values.
_VERSION = 1

READS: dict[str, Kind] = {
    "sift": "picture",
    "colour-sift": "picture",
    "cuboids": "video",
    "harris": "video",
    "flow": "video",
    "ready": "descriptors",
}


class Layout(NamedTuple):
    """What the descriptors of one data set must have in common."""

    width: int
    axes: int

    def __str__(self) -> str:
        places = ("no positions", "", "x and y", "x, y and time")[self.axes]
        return f"{self.width} dimensions and {places}"


class Description(NamedTuple):
    """An item's descriptors. `extent` is (axes, 2): where the item starts and ends on each axis.

    Positions and extent are in pixels of the upright, full-size picture, and in seconds.
    """

    values: np.ndarray
    positions: np.ndarray
    extent: np.ndarray

    @property
    def layout(self) -> Layout:
        return Layout(self.values.shape[1], self.positions.shape[1])

    @property
    def places(self) -> np.ndarray:
        """The positions as shares of the extent."""
        start, end = self.extent.astype(np.float32).T
        return (self.positions - start) / np.maximum(end - start, np.float32(1e-6))


Outcome = Description | UnreadableError


@dataclass(frozen=True)
class Describer:
    """`extractor` is the user's function, pickled, when the features are custom."""

    settings: Features
    extractor: bytes | None = None
    extractor_source: str = ""

    @staticmethod
    def of(settings: Features, extractor: Callable[[str], Any] | str | None = None) -> "Describer":
        if extractor is None:
            return Describer(settings)
        import cloudpickle

        function = _imported(extractor) if isinstance(extractor, str) else extractor
        pickled, source = cloudpickle.dumps(function), ""
        # A function from a module is pickled by name, so its text is what shows an edit.
        if (module := inspect.getmodule(function)) and module.__name__ != "__main__":
            with suppress(OSError, TypeError):
                source = inspect.getsource(module)
        return Describer(settings, pickled, fingerprint(source))

    @property
    def fingerprint(self) -> str:
        return fingerprint(_VERSION, decisive(self.settings), self.extractor, self.extractor_source)

    def __call__(self, items: Sequence[Item], *, isolate: bool = True) -> Iterator[Outcome]:
        """Describe items in order. Neighbours in one video share a pass over it."""
        for _, same_file in groupby(items, lambda item: item.url):
            some = list(same_file)
            if not isolate:
                yield from self._in_one_file(some)
                continue
            try:
                yield from isolated(self.settings.timeout, self._in_one_file, some)
            except UnreadableError as error:
                yield from [error] * len(some)

    def _in_one_file(self, items: list[Item]) -> list[Outcome]:
        kind, wanted = kind_of(items[0].url), READS.get(self.settings.kind)
        if kind and wanted and kind != wanted:
            return [UnreadableError(f"it is a {kind} file, among {wanted} files")] * len(items)
        if wanted == "video":
            return _describe_clips(items, self.settings)
        outcomes: list[Outcome] = []
        for item in items:
            try:
                outcomes.append(self._alone(item))
            except UnreadableError as error:
                outcomes.append(error)
        return outcomes

    def _alone(self, item: Item) -> Description:
        if self.extractor:
            return _selected(_run_extractor(pickle.loads(self.extractor), item.url), item)
        if self.settings.kind == "ready":
            return _selected(read_descriptors(item.url), item)
        return _describe_picture(item, self.settings)


def decisive(settings: Features) -> Features:
    """The settings, less those that cannot change a descriptor."""
    return msgspec.structs.replace(settings, stored=True, timeout=Features().timeout)


def _extent(frame: Region, *span: tuple[float, float]) -> np.ndarray:
    return np.array(
        [(frame.x, frame.x + frame.width), (frame.y, frame.y + frame.height), *span], "f8"
    )


def _describe_picture(item: Item, settings: Features) -> Description:
    from distrep.features.sift import DenseSift
    from distrep.sources.pictures import read_picture

    colour = settings.kind == "colour-sift"
    pixels, frame = read_picture(
        item.url, max_side=settings.max_side, region=item.region, colour=colour
    )
    values, positions = DenseSift(step=settings.step, bin_sizes=settings.bin_sizes, colour=colour)(
        pixels
    )
    zoom = frame.width / pixels.shape[1], frame.height / pixels.shape[0]
    return Description(values, (positions * zoom + frame[:2]).astype(np.float32), _extent(frame))


def _describe_clips(items: list[Item], settings: Features) -> list[Outcome]:
    from distrep.features.cuboids import Cuboids
    from distrep.features.flow import FlowHistograms
    from distrep.features.harris import HarrisPoints
    from distrep.sources.clips import describe_items
    from distrep.sources.video import probe

    descriptor = {"cuboids": Cuboids, "harris": HarrisPoints, "flow": FlowHistograms}[
        settings.kind
    ]()
    found = dict(describe_items(items[0].url, items, descriptor))
    outcomes: list[Outcome] = []
    for number, item in enumerate(items):
        if isinstance(points := found[number], UnreadableError):
            outcomes.append(points)
            continue
        info = probe(item.url)
        frame = item.region or Region(0, 0, info.width, info.height)
        extent = _extent(frame, info.span(item.start, item.end))
        outcomes.append(Description(*points.described(), extent))
    return outcomes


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
        extent[:2] = _extent(frame)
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


def _run_extractor(function: Callable[[str], Any], url: str) -> ReadyDescriptors:
    try:
        result = function(url)
        parts = result if isinstance(result, tuple | Described) else (result,)
        return checked_descriptors(*map(np.asarray, parts))
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError(f"the extractor raised {type(error).__name__}: {error}") from error


def _imported(name: str) -> Callable[[str], Any]:
    """`package.module:function`, or `path/to/file.py:function`."""
    place, _, function = name.rpartition(":")
    try:
        names = (
            runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
        )
        return names[function]
    except (ImportError, OSError, KeyError, ValueError, SyntaxError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"the extractor {name} is not FILE.py:FUNCTION or MODULE:FUNCTION: {cause}"
        ) from None
