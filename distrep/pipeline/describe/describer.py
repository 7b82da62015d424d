"""From items to their descriptors, whatever kind of file they are in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from distrep.errors import UnreadableError
from distrep.pipeline.describe.description import Outcome
from distrep.pipeline.describe.ready import Extractor, describe_custom, describe_ready
from distrep.settings import Features
from distrep.sources.files import Kind, kind_of
from distrep.sources.items import Item
from distrep.sources.networks import find_network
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
_SIFT, _MOTION = "max_side step bin_sizes tagged facing", "strongest max_descriptors"
_DECIDED_BY = {
    "sift": _SIFT,
    "colour-sift": _SIFT,
    "cuboids": f"{_MOTION} min_change",
    "harris": f"{_MOTION} still_bin",
    "flow": f"{_MOTION} min_change cell_sizes max_per_set mirror steady",
    "deep": "model patches blend frame_rate",
    "ready": "",
    "custom": "extractor",
}


@dataclass(frozen=True)
class Describer:
    settings: Features
    extractor: Extractor | None = None

    @staticmethod
    def of(settings: Features, extractor: Callable[[str], Any] | str | None = None) -> "Describer":
        """A network is fetched and checked here, and from then on named with its version."""
        if settings.kind == "deep":
            settings = msgspec.structs.replace(settings, model=find_network(settings.model).name)
        return Describer(settings, None if extractor is None else Extractor.of(extractor))

    @property
    def fingerprint(self) -> str:
        return fingerprint(_VERSION, decisive(self.settings), self.extractor)

    def __call__(self, items: Sequence[Item], *, isolate: bool = True) -> Iterator[Outcome]:
        """Describe items in order. `isolate` runs decoders and users' code in a child process."""
        refusals = list(map(self.refusal, items))
        suited = [item for item, refusal in zip(items, refusals, strict=True) if not refusal]
        outcomes = self._describe(suited, self.settings.timeout if isolate else None)
        for refusal in refusals:
            yield refusal or next(outcomes)

    def refusal(self, item: Item) -> UnreadableError | None:
        """Why an item cannot be described, going by its name."""
        kind, wanted = kind_of(item.url), READS.get(self.settings.kind)
        stray = kind and wanted and kind != wanted
        return UnreadableError(f"it is a {kind} file, among {wanted} files") if stray else None

    def _describe(self, items: list[Item], timeout: float | None) -> Iterator[Outcome]:
        """A worker imports only the decoder that it needs."""
        if self.extractor:
            return describe_custom(items, self.extractor, timeout)
        if self.settings.kind == "ready":
            return describe_ready(items)
        if self.settings.kind == "deep":
            from distrep.pipeline.describe.deep import describe_deep

            return describe_deep(items, self.settings, timeout)
        if READS[self.settings.kind] == "picture":
            from distrep.pipeline.describe.pictures import describe_pictures

            return describe_pictures(items, self.settings, timeout)
        from distrep.pipeline.describe.clips import describe_clips

        return describe_clips(items, self.settings, timeout)


def decisive(settings: Features) -> Features:
    """The settings, with the defaults for those that cannot change this kind's descriptors."""
    own = {name: getattr(settings, name) for name in _DECIDED_BY[settings.kind].split()}
    return Features(kind=settings.kind, **own)
