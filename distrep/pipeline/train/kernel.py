"""Training the intersection-kernel SVM: the workers compute its Gram matrix, block by block."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from distrep.learning.intersection import intersection_gram, pyramid_histograms
from distrep.learning.windows import WindowSpace
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.job import Job
from distrep.ragged import runs
from distrep.store.store import shelf

_VERSION = 1
# Long lists in the inverted index are quicker to walk, so blocks are as large as is comfortable.
_BLOCK_BYTES = 2**27
_FEWEST_BLOCKS = 3


def gram_matrix(job: Job, encoding: Encoding, items: np.ndarray, space: WindowSpace) -> np.ndarray:
    """It is kept in the store, so that another C, or a restart, does not compute it again."""
    keys = encoding.extraction.keys[items].tolist()
    place = shelf("train", "gram", _VERSION, encoding.shelf, keys, space)
    if commit := job.use(place).get("all"):
        return job.store.read(commit)["gram"]
    gram = _from_blocks(job, encoding, items, space)
    job.store.write(place, "all", {"gram": gram})
    return gram


def _from_blocks(job: Job, encoding: Encoding, items: np.ndarray, space: WindowSpace) -> np.ndarray:
    parts, members = encoding.parts(items)
    most = -(-len(parts) // _FEWEST_BLOCKS)
    blocks = list(runs([part.nbytes for part in parts], most, _BLOCK_BYTES))
    pairs = list(combinations_with_replacement(blocks, 2))
    tasks = [(parts[rows], parts[columns]) for rows, columns in pairs]
    gram = np.empty((len(items), len(items)))
    job.progress.start("train", len(tasks), "blocks")
    for number, block in job.cluster.map(_gram_block, tasks, space):
        rows, columns = (np.concatenate(members[side]) for side in pairs[number])
        gram[np.ix_(rows, columns)], gram[np.ix_(columns, rows)] = block, block.T
        job.progress.advance(1)
    return gram


def histograms(encoding: Encoding, items: np.ndarray, space: WindowSpace) -> sparse.csr_array:
    parts, members = encoding.parts(items)
    return _histograms(parts, space)[np.argsort(np.concatenate(members))]


def _histograms(parts: list[CodedPart], space: WindowSpace) -> sparse.csr_array:
    """Part by part, so that the codes are never all in memory beside the histograms."""
    return sparse.vstack([pyramid_histograms(part.load(), space) for part in parts], format="csr")


def _gram_block(sides: tuple[list[CodedPart], list[CodedPart]], space: WindowSpace) -> np.ndarray:
    columns = _histograms(sides[1], space).tocsc()
    return intersection_gram(_histograms(sides[0], space), columns)
