"""Named arrays as one chunked Zarr group.

Zarr reads a missing chunk as zeros and has no checksum by default, so nothing read here is to be
trusted until its digest has been compared.
"""

from collections.abc import Mapping

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from distrep.sources.files import is_url

_CHUNK_BYTES = 4 << 20


def write_group(url: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Descriptors and codes are dense bytes already, so they are not compressed."""
    group = zarr.create_group(_zarr_store(url, read_only=False))
    for name, array in arrays.items():
        stored = group.create_array(
            name,
            shape=array.shape,
            dtype=array.dtype,
            chunks=_chunks(array),
            compressors=None,
            config={"write_empty_chunks": True},
        )
        for rows in [slice(None)] if is_url(url) else _one_by_one(array):
            stored[rows] = array[rows]


def read_array(url: str, name: str, most_bytes: int) -> np.ndarray:
    """Altered metadata could ask for any amount of memory, or for millions of chunks."""
    stored = zarr.open_array(_zarr_store(url, read_only=True), path=name, mode="r", zarr_format=3)
    if stored.nbytes > most_bytes:
        raise ValueError("it is larger than its record says")
    if is_url(url):
        return np.asarray(stored[...])
    array = np.empty(stored.shape, stored.dtype)
    for rows in _one_by_one(array):
        array[rows] = stored[rows]
    return array


def _one_by_one(array: np.ndarray) -> list[slice]:
    """Many chunks at once help against a network. On a disk they only take other workers' cores."""
    rows = _chunks(array)[0]
    return [slice(first, first + rows) for first in range(0, len(array), rows)]


def _chunks(array: np.ndarray) -> tuple[int, ...]:
    """Whole rows, in chunks of one size: Zarr pads the last chunk to the size of the others."""
    count = max(-(-array.nbytes // _CHUNK_BYTES), 1)
    return tuple(max(side, 1) for side in (-(-len(array) // count), *array.shape[1:]))


def _zarr_store(url: str, read_only: bool) -> FsspecStore | LocalStore:
    if not is_url(url):
        return LocalStore(url, read_only=read_only)
    # s3fs's listing cache can report an existing key as absent.
    return FsspecStore.from_url(url, {"use_listings_cache": False}, read_only=read_only)
