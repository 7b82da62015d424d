"""Writing one whole file: a record in a store, or a result where a user asked for it."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from distrep.errors import DistrepError, InputError
from distrep.sources.files import absolute_url, file_system, is_url, without_secrets
from distrep.sources.naming import STORE_MARKER

MARKER, RECORD, JOURNAL = STORE_MARKER, "run.json", "journal.json"
PREDICTIONS, PROBLEMS, REPORT = "predictions.csv", "problems.csv", "report.html"
# A file of one of these names belongs to a store, if this other file is beside it.
_OWN_BESIDE = {
    MARKER: MARKER,
    RECORD: MARKER,
    JOURNAL: MARKER,
    PREDICTIONS: RECORD,
    PROBLEMS: RECORD,
}


def replace_file(url: str, data: bytes) -> None:
    """A reader sees the old file or the new one, and never a part."""
    if is_url(url):
        file_system(url).pipe_file(url, data)
        return
    path = Path(url)
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name[:100]}.{secrets.token_hex(6)}")
    try:
        aside.write_bytes(data)
        aside.replace(path)
    finally:
        with suppress(OSError):
            aside.unlink()


def check_destination(path: str, inputs: Iterable[str] = ()) -> None:
    """Refuse, before the work is done, a file that could not be written or that is an input."""
    url = absolute_url(path)
    if _resolved(url) in (_resolved(absolute_url(each)) for each in inputs):
        raise InputError(f"{without_secrets(path)}: it is an input, and would be overwritten")
    folder, _, name = _resolved(url).rpartition("/")
    files = file_system(url if is_url(url) else "file://")
    if name in _OWN_BESIDE and files.exists(f"{folder}/{_OWN_BESIDE[name]}"):
        raise InputError(f"{without_secrets(path)}: it is a store's own, and would be overwritten")
    if is_url(url):
        return
    if Path(url).is_dir():
        raise InputError(f"{path}: it is a folder: name a file to write")
    nearest = next(parent for parent in Path(url).parents if parent.exists())
    if not (os.access(url, os.W_OK) or (nearest.is_dir() and os.access(nearest, os.W_OK))):
        raise InputError(f"{path}: cannot write in {nearest}")


def write_output(path: str | os.PathLike[str], data: bytes) -> None:
    url = absolute_url(os.fspath(path))
    try:
        if is_stream(url):
            with Path(url).open("ab") as stream:
                stream.write(data)
        else:
            replace_file(_resolved(url), data)
    except OSError as error:
        raise DistrepError(f"{without_secrets(url)}: cannot be written: {error}") from None


def is_stream(path: str) -> bool:
    """A pipe, a device, or a file that is open already, as standard output is: never replaced."""
    if path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/")):
        return True
    return not is_url(path) and Path(path).exists() and not Path(path).is_file()


def _resolved(url: str) -> str:
    return url if is_url(url) else os.path.realpath(url)
