"""A run's descriptors and codes, opened for other tools. Items are in the order of the source.

Partitions hold items in another order. So each item is a chunk of its own, cut from a partition
that is read, and checked against its digest, once however many of its items are wanted.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from distrep.encoding.codes import Codes
from distrep.errors import DistrepError, InputError
from distrep.pipeline.encode import CodedPart
from distrep.pipeline.model import Card
from distrep.pipeline.outputs import read_entries
from distrep.pipeline.records import Record
from distrep.ragged import offsets_of
from distrep.store.digests import fingerprint
from distrep.store.store import Commit, Store

if TYPE_CHECKING:
    import dask.array as da

# A partition's name and a row there, or None for an item without descriptors.
Location = tuple[str, int] | None


class Descriptors(NamedTuple):
    """Item `i` has the rows from `offsets[i]` to `offsets[i + 1]`.

    Attributes
    ----------
    values : Dask array of shape (descriptors, dimensions)
    positions : Dask array of shape (descriptors, axes)
        x and y in pixels of the upright, full-size picture, and time in seconds.
    """

    values: "da.Array"
    positions: "da.Array"
    offsets: np.ndarray
    ids: list[str]
    labels: list[str | None]


class ItemCodes(NamedTuple):
    """A row for each item, which is zero if the item failed or was empty.

    `grid` is the number of cells along x, y and time. Cells are counted with x changing fastest.
    """

    values: Any
    grid: tuple[int, ...]
    ids: list[str]
    labels: list[str | None]


def open_descriptors(store: Store, record: Record) -> Descriptors:
    """The descriptors of a run. Nothing large is read until it is computed."""
    entries = read_entries(store, record)
    filled = [entry for entry in entries if entry.extracted]
    locations = [entry.extracted for entry in filled]
    commits = read_commits(store, record.index.facts["extract"], locations)
    facts = [commit.facts for commit in commits.values()]
    if any("values" not in commit.digests for commit in commits.values()):
        raise InputError(f"{store}: it holds no descriptors, as features.stored is false")

    def lazy(name: str, width: int, dtype: np.dtype) -> "da.Array":
        load = partial(_by_item, store, name, dtype)
        chunks = tuple(entry.descriptors for entry in filled), (width,)
        return _lazy(name, commits, locations, load, _copy_of_row, chunks, dtype)

    width, axes = facts[0]["layout"]
    return Descriptors(
        lazy("values", width, np.result_type(*{each["dtype"] for each in facts})),
        lazy("positions", axes, np.dtype(np.float32)),
        offsets_of([entry.descriptors for entry in entries]),
        [entry.id for entry in entries],
        [entry.label for entry in entries],
    )


def open_codes(store: Store, record: Record) -> ItemCodes:
    """The codes of a run, as a `float32` Dask array of shape (items, cells, dimensions)."""
    locations, commits, codes = _find_codes(store, record)
    facts = next(iter(commits.values())).facts
    shape = 1, facts["cells"], facts["dimensions"]
    chunks = (1,) * len(locations), *((side,) for side in shape[1:])
    load, cut = partial(_read_codes, store), partial(_dense_row, shape)
    return codes._replace(values=_lazy("codes", commits, locations, load, cut, chunks, np.float32))


def code_matrix(store: Store, record: Record) -> ItemCodes:
    """The codes of a run, as a SciPy CSR array with each item's cells side by side."""
    locations, commits, codes = _find_codes(store, record)
    parts = [_read_codes(store, each).to_scipy(each.facts["cells"]) for each in commits.values()]
    firsts = dict(zip(commits, offsets_of([part.shape[0] for part in parts]), strict=False))
    nothing = sparse.csr_array((1, parts[0].shape[1]), dtype=np.float32)
    stacked = sparse.vstack([*parts, nothing], format="csr")
    parts.clear()
    matrix = stacked[[firsts[at[0]] + at[1] if at else -1 for at in locations]]
    if max(matrix.nnz, matrix.shape[1]) < 2**31:  # scikit-learn's SVMs refuse wider indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return codes._replace(values=matrix)


def read_commits(store: Store, shelf: str, locations: Sequence[Location]) -> dict[str, Commit]:
    """The partitions that hold these locations, by name."""
    commits = {}
    for name in dict.fromkeys(at[0] for at in locations if at):
        if not (commit := store.commit(shelf, name)):
            raise DistrepError(f"{store}: {shelf}/{name} is missing: repeat `distrep run`")
        commits[name] = commit
    return commits


def _find_codes(
    store: Store, record: Record
) -> tuple[list[Location], dict[str, Commit], ItemCodes]:
    entries = read_entries(store, record)
    locations = [entry.encoded for entry in entries]
    ids, labels = [entry.id for entry in entries], [entry.label for entry in entries]
    commits = read_commits(store, record.index.facts["encode"], locations)
    grid = msgspec.convert(record.model.facts["card"], Card).space.grid
    return locations, commits, ItemCodes(None, tuple(grid), ids, labels)


def _lazy(
    kind: str,
    commits: dict[str, Commit],
    locations: Sequence[Location],
    load: Callable[[Commit], Any],
    cut: Callable[[Any, int], np.ndarray],
    chunks: tuple[tuple[int, ...], ...],
    dtype: Any,
) -> "da.Array":
    """An array whose chunks are `cut(load(commit), row)`, or `cut(None, 0)` without a location."""
    import dask.array as da

    name = f"{kind}-{fingerprint([each.group for each in commits.values()], locations)}"
    graph: dict[Any, Any] = {
        (f"read-{name}", part): (partial(load, commit),) for part, commit in commits.items()
    }
    for number, at in enumerate(locations):
        key = name, number, *[0] * (len(chunks) - 1)
        graph[key] = (cut, (f"read-{name}", at[0]), at[1]) if at else (cut, None, 0)
    return da.Array(graph, name, chunks, dtype)


def _by_item(store: Store, name: str, dtype: np.dtype, commit: Commit) -> list[np.ndarray]:
    flat = store.read(commit, [name])[name].astype(dtype, copy=False)
    return np.split(flat, offsets_of(commit.facts["counts"])[1:-1])


def _copy_of_row(by_item: list[np.ndarray], row: int) -> np.ndarray:
    """A view would keep its whole partition in memory."""
    return by_item[row].copy()


def _read_codes(store: Store, commit: Commit) -> Codes:
    return CodedPart(store, commit, np.arange(commit.facts["items"])).load()


def _dense_row(shape: tuple[int, int, int], codes: Codes | None, row: int) -> np.ndarray:
    if codes is None:
        return np.zeros(shape, np.float32)
    return codes.take(np.array([row]), shape[1]).to_scipy().toarray().reshape(shape)
