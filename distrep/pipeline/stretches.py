"""How a long video is divided: by the clock, so that no cluster changes the division."""

STRETCH = 60.0  # Seconds.

_SECONDS_PER_TIMEOUT = 10


def stretch_of(time: float | None) -> int:
    return int((time or 0) // STRETCH)


def allowance(timeout: float | None, seconds: float) -> float | None:
    """The time allowed for reading so much video: `features.timeout` for every ten seconds."""
    return timeout and timeout * max(seconds / _SECONDS_PER_TIMEOUT, 1)
