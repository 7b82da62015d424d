"""Reaching one file, on a local disk or at an fsspec URL.

A `url` here is a URL with a scheme, or a local path taken literally. fsspec is imported only for
the former, and would read `::` in the latter as a chain of file systems.
"""

import errno
import hashlib
import io
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import xxhash

from distrep.errors import InputError, UnreadableError

Kind = Literal["picture", "video", "descriptors"]

_EXTENSIONS: dict[Kind, str] = {
    "picture": "avif bmp gif heic heif hif j2k jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif "
    "tiff webp",
    "video": "3g2 3gp asf avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv",
    "descriptors": "bvecs fvecs npy npz stip txt",
}
_KINDS = {extension: kind for kind, names in _EXTENSIONS.items() for extension in names.split()}

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
# A password may hold slashes, but what follows a port is a path.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^/]*|[^/:\[]*:(?!\d*/)[^@]*)@")
_QUERY = re.compile(r"\?[^=/]*=.*")
# What file systems call the mark that changes with a file's content, the surest first.
_CHANGE_MARKS = ("ETag", "etag", "mtime", "Last-Modified", "last_modified", "modify", "created")
_MISSING = "the path does not exist"
_FORBIDDEN = "permission to read it is denied"


def is_url(path: str) -> bool:
    return "://" in path and _SCHEME.match(path) is not None


def absolute_url(path: str) -> str:
    """A URL as it is; a local path, `file://` ones too, made absolute."""
    path = path.removeprefix("file://")
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def without_secrets(url: str) -> str:
    """The URL with no user, password or query, fit to be shown or stored."""
    if not is_url(url):
        return url
    if url.startswith(("http://", "https://")):
        url = url.partition("?")[0]
    return _USER_AND_PASSWORD.sub("", _QUERY.sub("", url))


def without_secrets_in(message: str) -> str:
    """
    >>> without_secrets_in("403, url='https://me:word@host/a.png?signature=1'")
    "403, url='https://host/a.png'"
    """
    return re.sub(r"\w+://[^\s\"']+", lambda found: without_secrets(found[0]), message)


def extension_of(url: str) -> str:
    """The file name's extension in lower case, without its dot."""
    _, dot, extension = (without_secrets(url) if "://" in url else url).rpartition(".")
    return extension.lower() if dot and "/" not in extension else ""


def kind_of(url: str) -> Kind | None:
    """What a file holds, going by its extension."""
    return _KINDS.get(extension_of(url))


def file_system(url: str) -> Any:
    """The fsspec file system that serves a URL. Its methods take the whole URL."""
    import fsspec

    try:
        # s3fs's listing cache can report an existing key as absent.
        return fsspec.url_to_fs(url.partition("::")[0], use_listings_cache=False)[0]
    except (ImportError, ValueError) as error:
        raise InputError(f"{without_secrets(url)}: cannot open such a URL: {error}") from error


def open_file(url: str) -> BinaryIO:
    """Open a file for reading and seeking.

    Raises `UnreadableError` if it is missing or forbidden. A network error is raised as it is,
    because another attempt may succeed.
    """
    with plain_reasons(url):
        if not is_url(url):
            return _on_disk(Path(url)).open("rb")
        file = file_system(url).open(url, "rb")
        if file.size is not None:
            return file
        with file:  # A server that does not tell the size cannot seek either.
            return io.BytesIO(file.read())


def read_file(url: str, *, max_bytes: int) -> bytes:
    """A whole file, so that an error in decoding it is never mistaken for one in fetching it."""
    with open_file(url) as file:
        size = file.seek(0, io.SEEK_END)
        if size > max_bytes:
            raise UnreadableError(f"the file has {size:,} bytes, past the limit of {max_bytes:,}")
        file.seek(0)
        return file.read()


def file_stamp(url: str) -> str:
    """The file's size and its time of change or ETag: while they stay, so does its digest."""
    with plain_reasons(url):
        if not is_url(url):
            # pathlib would be most of the time that a million files take.
            status = os.stat(url if url.isascii() else _on_disk(Path(url)))  # noqa: PTH116
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                raise UnreadableError("it is a pipe or a device, not a file")
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        facts = file_system(url).info(url)
    mark = next((facts[name] for name in _CHANGE_MARKS if facts.get(name)), None)
    # Size alone would hide an edit.
    return f"{facts['size']}:{mark or file_digest(url)}"


def file_digest(url: str) -> str:
    """The XXH3-128 digest of the file's content, in hexadecimal."""
    with open_file(url) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


@contextmanager
def plain_reasons(url: str) -> Iterator[None]:
    """Turn the failures that another attempt would not mend into `UnreadableError`."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        # fsspec reports whatever goes wrong over HTTP as a missing file.
        cause = error.__cause__
        if url.startswith("http") and cause and not isinstance(cause, FileNotFoundError):
            status = getattr(cause, "status", None)
            if status in (401, 403):
                raise UnreadableError(_FORBIDDEN) from None
            if status not in (404, 410):
                raise cause from None
        raise UnreadableError(_MISSING) from None
    except PermissionError:
        raise UnreadableError(_FORBIDDEN) from None
    except IsADirectoryError:
        raise UnreadableError("it is a folder, not a file") from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise UnreadableError(error.strerror) from None
        raise


def _on_disk(path: Path) -> Path:
    """The path with its accents as the disk has them: macOS and Windows spell them differently."""
    if str(path).isascii() or path.exists():
        return path
    folder = _on_disk(path.parent)
    spellings = (folder / unicodedata.normalize(form, path.name) for form in ("NFC", "NFD"))
    return next(filter(Path.exists, spellings), folder / path.name)
