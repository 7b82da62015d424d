"""Naming each item by what it holds, so that a move, a new label or a new neighbour costs nothing.

An item's key is the digest of its file, followed by that of its span and region if it has any.
Digests are remembered beside each file's size and time of change, which only spares a rehash.
"""

from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from distrep.errors import DistrepError, UnreadableError
from distrep.pipeline.job import Job
from distrep.ragged import runs
from distrep.sources.files import file_digest, file_stamp, is_url
from distrep.sources.items import Item
from distrep.store.digests import fingerprint
from distrep.store.store import Store, shelf

DIGEST_LENGTH = 32
_SHELF = shelf("identify", "xxh3-128")
_FILES_PER_TASK = 512
_BYTES_PER_TASK = 2**30
# Looking at this many local files is quicker than starting a cluster.
_LOOKED_AT_HERE = 200_000


class Identified(NamedTuple):
    item: Item
    key: str
    stamp: str

    @property
    def file(self) -> str:
        return self.key[:DIGEST_LENGTH]

    @property
    def file_bytes(self) -> int:
        return _size(self.stamp)


def identify(job: Job, items: Sequence[Item]) -> list[Identified | UnreadableError]:
    with job.stage("identify") as tally:
        stamps = _stamps(job, list(dict.fromkeys(item.url for item in items)))
        commits = job.use(_SHELF).values()
        known = {mark: digest for each in commits for mark, digest in each.facts["digests"].items()}
        digests: dict[str, str | UnreadableError] = {}
        unknown = []
        for url, stamp in stamps.items():
            if isinstance(stamp, UnreadableError):
                digests[url] = stamp
            elif digest := known.get(_mark(url, stamp)):
                digests[url] = digest
            else:
                unknown.append((url, stamp))

        sizes = [_size(stamp) for _, stamp in unknown]
        chunks = [unknown[run] for run in runs(sizes, _FILES_PER_TASK, _BYTES_PER_TASK)]
        for _, found in job.map(_digest_files, chunks, list(map(len, chunks)), job.store):
            digests |= found
        tally.partitions_computed += len(chunks)
        tally.partitions_reused += len(commits)
        return [_identified(item, digests[item.url], stamps[item.url]) for item in items]


def refuse_changed(chunk: list[Identified]) -> None:
    """A result is stored under the digest that its file had before it was read."""
    for each in {each.item.url: each for each in chunk}.values():
        try:
            cause = None if file_stamp(each.item.url) == each.stamp else "it changed"
        except UnreadableError as error:
            cause = str(error)
        if cause:
            raise DistrepError(f"{each.item.path}: {cause} during the job: run it again")


def _identified(
    item: Item, digest: str | UnreadableError, stamp: str | UnreadableError
) -> Identified | UnreadableError:
    if isinstance(digest, UnreadableError):
        return digest
    selection = item.start, item.end, item.region, item.track
    suffix = "" if selection == (None,) * 4 else fingerprint(selection)[:16]
    return Identified(item, digest + suffix, str(stamp))


def _stamps(job: Job, urls: list[str]) -> dict[str, str | UnreadableError]:
    if len(urls) <= _LOOKED_AT_HERE and not any(map(is_url, urls)):
        return _stamp_files(urls)
    chunks = [
        urls[first : first + _FILES_PER_TASK] for first in range(0, len(urls), _FILES_PER_TASK)
    ]
    found = dict(job.map(_stamp_files, chunks, list(map(len, chunks))))
    return {url: stamp for number in sorted(found) for url, stamp in found[number].items()}


def _stamp_files(urls: list[str]) -> dict[str, str | UnreadableError]:
    stamps: dict[str, str | UnreadableError] = {}
    for url in urls:
        try:
            stamps[url] = file_stamp(url)
        except UnreadableError as error:
            stamps[url] = error
    return stamps


def _digest_files(files: list[tuple[str, str]], store: Store) -> dict[str, str | UnreadableError]:
    digests: dict[str, str | UnreadableError] = {}
    remembered = {}
    for url, stamp in files:
        try:
            digests[url] = remembered[_mark(url, stamp)] = file_digest(url)
        except UnreadableError as error:
            digests[url] = error
    store.write(_SHELF, fingerprint(remembered), {}, digests=remembered)
    return digests


def _mark(url: str, stamp: str) -> str:
    """Hashed, because a URL may hold a secret."""
    return xxhash.xxh3_128_hexdigest(f"{url}\n{stamp}".encode(errors="surrogateescape"))


def _size(stamp: str) -> int:
    size = stamp.partition(":")[0]
    return int(size) if size.isdigit() else 0
