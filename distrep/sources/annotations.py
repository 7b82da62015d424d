"""What the sources with annotation files share."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from distrep.errors import InputError, UnreadableError
from distrep.sources.files import (
    file_system,
    is_url,
    plain_reasons,
    read_file,
    without_secrets,
)
from distrep.sources.video import VideoInfo, probe

_MAX_BYTES = 1 << 30


def names_in(folder: str) -> list[str]:
    """The names directly in a folder; none if there is no such folder."""
    with suppress(UnreadableError), plain_reasons(folder):
        if not is_url(folder):
            return [entry.name for entry in Path(folder).iterdir()]
        if not folder.startswith(("http://", "https://")):
            paths = file_system(folder).ls(folder, detail=False)
            return [name_of(path.rstrip("/")) for path in paths]
    return []


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def numbered_lines(url: str) -> Iterator[tuple[int, str]]:
    """A text file's lines that are not blank, stripped, with their numbers from 1."""
    try:
        text = read_file(url, max_bytes=_MAX_BYTES).decode("utf-8-sig", errors="replace")
    except UnreadableError as error:
        raise InputError(f"{without_secrets(url)}: {error}") from None
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            yield number, line.strip()


def bad_line(url: str, number: int, cause: str) -> InputError:
    return InputError(f"{without_secrets(url)}, line {number}: {cause}")


def timing_of(url: str, usual_rate: float) -> VideoInfo:
    """A video's `probe`, or a stand-in with no duration if it is unreadable.

    One bad video must not stop the listing. Its items fail later, each with the reason.
    """
    try:
        return probe(url)
    except UnreadableError:
        return VideoInfo(duration=0.0, width=0, height=0, rate=usual_rate, first_time=0.0)
