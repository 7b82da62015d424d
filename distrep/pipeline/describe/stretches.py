"""How a long video is divided: by the clock, so that no cluster changes the division."""

from distrep.sources.files import kind_of
from distrep.sources.items import Item

STRETCH = 60.0  # Seconds.

_SECONDS_PER_TIMEOUT = 10


def stretch_of(time: float | None) -> int:
    return int((time or 0) // STRETCH)


def allowance(timeout: float | None, seconds: float) -> float | None:
    """The time allowed for reading so much video: `features.timeout` for every ten seconds."""
    return timeout and timeout * max(seconds / _SECONDS_PER_TIMEOUT, 1)


def decoded_with(item: Item, file: str) -> object:
    """Equal for the items that one pass over a video serves, and that one task should so have."""
    return (file, stretch_of(item.start)) if kind_of(item.url) == "video" else item
