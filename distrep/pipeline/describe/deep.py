"""Describing pictures and clips by a pretrained network's patch tokens."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from distrep.cluster.isolation import isolated_each
from distrep.errors import UnreadableError
from distrep.pipeline.describe.description import Description, Outcome, extent_of
from distrep.settings import Features
from distrep.sources.files import kind_of
from distrep.sources.items import Item
from distrep.sources.networks import find_network
from distrep.sources.stills import Stills, read_stills

# Pictures are decoded this many at a time, which spreads the cost of asking the child process.
_PICTURES_A_CALL = 16
# By now the name holds a version, and finding a network in a folder hashes its weights.
_found = lru_cache(maxsize=1)(find_network)


def describe_deep(
    items: Sequence[Item], settings: Features, timeout: float | None
) -> Iterator[Outcome]:
    """The network's batches run on across items, so only the last is short."""
    network = _found(settings.model)
    from distrep.pipeline.describe.network import load_network  # Its imports are an extra.

    tokens_of = load_network(network, settings.patches)
    side = settings.patches * network.patch_size
    read = partial(read_stills, side=side, rate=settings.frame_rate)
    a_call = 1 if any(kind_of(item.url) == "video" for item in items) else _PICTURES_A_CALL

    waiting: deque[Stills | UnreadableError] = deque()
    batch: list[np.ndarray] = []
    tokens: deque[np.ndarray] = deque()
    for stills in isolated_each(read, items, timeout, a_call):
        waiting.append(stills)
        for pixels in _pixels(stills):
            batch.append(pixels)
            if len(batch) == tokens_of.batch:
                tokens.extend(tokens_of(batch, settings.blend))
                batch.clear()
        yield from _finished(waiting, tokens, settings.patches)
    if batch:
        tokens.extend(tokens_of(batch, settings.blend))
    yield from _finished(waiting, tokens, settings.patches)


def _pixels(stills: Stills | UnreadableError) -> Sequence[np.ndarray]:
    return list(stills.pixels) if isinstance(stills, Stills) else []


def _finished(
    waiting: deque[Stills | UnreadableError], tokens: deque[np.ndarray], patches: int
) -> Iterable[Outcome]:
    """Take the items whose tokens are all there from the front of both queues."""
    while waiting and len(_pixels(waiting[0])) <= len(tokens):
        stills = waiting.popleft()
        if isinstance(stills, UnreadableError):
            yield stills
        else:
            values = np.concatenate([tokens.popleft() for _ in stills.pixels])
            extent = extent_of(stills.frame, *filter(None, [stills.span]))
            yield Description(values, _centres(stills, patches), extent)


def _centres(stills: Stills, patches: int) -> np.ndarray:
    """Of each still's patches, row by row."""
    shares = (np.indices((patches, patches))[::-1].reshape(2, -1).T + 0.5) / patches
    boxes = stills.boxes[:, np.newaxis]
    centres = (boxes[..., :2] + shares * boxes[..., 2:]).reshape(-1, 2)
    if stills.times is not None:
        centres = np.column_stack([centres, stills.times.repeat(patches**2)])
    return centres.astype(np.float32)
