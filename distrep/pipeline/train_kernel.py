"""Training the intersection-kernel SVM: the workers compute its Gram matrix, block by block."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from distrep.encoding.codes import Codes
from distrep.learning.intersection import intersection_gram, pyramid_histograms
from distrep.learning.windows import WindowSpace
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.identify import runs
from distrep.pipeline.job import Job

# Long lists in the inverted index are quicker to walk, so blocks are as large as is comfortable.
_BLOCK_BYTES = 2**26
_FEWEST_BLOCKS = 3


def gram_matrix(job: Job, encoding: Encoding, items: np.ndarray, space: WindowSpace) -> np.ndarray:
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
    return pyramid_histograms(Codes.join([part.load() for part in parts]), space)


def _gram_block(sides: tuple[list[CodedPart], list[CodedPart]], space: WindowSpace) -> np.ndarray:
    rows, columns = (_histograms(parts, space) for parts in sides)
    return intersection_gram(rows, columns.tocsc())
