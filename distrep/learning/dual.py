"""Block-coordinate ascent on the structural SVM's dual, over a working set of constraints.

Each item spreads its cost over its constraints (class, window) as multipliers `alpha`. The first
constraint is the truth, the item's own class at its imputed window, and holds what is unspent:

    weights = sum over items and constraints of alpha * (features(truth) - features(constraint))

A visit to an item scores its constraints once, solves its small quadratic programme on their Gram
matrix by pairwise steps, and then changes the weights once.
"""

from typing import NamedTuple

import numpy as np

from distrep.encoding.codes import Codes
from distrep.encoding.rows import add_row, dot_row
from distrep.jit import inlined, kernel

# An item's own programme is solved until its worst violation has shrunk by this factor.
_LOCAL_PROGRESS = 0.01
_STEPS_PER_CONSTRAINT = 8


class Block(NamedTuple):
    """The working sets of some items, with the features that they need.

    Attributes
    ----------
    offsets : (items + 1,)
        Where each item's constraints start. Those of one class are adjacent.
    classes, alphas : (constraints,)
    rows, scales : (constraints, regions)
        A constraint's features in a region are this row of `sums`, times this scale.
    sums : Codes
    """

    offsets: np.ndarray
    classes: np.ndarray
    alphas: np.ndarray
    rows: np.ndarray
    scales: np.ndarray
    sums: Codes


@kernel
def gram_matrices(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each item's Gram matrix of constraints, flat, and the offsets at which they start."""
    offsets = np.zeros(len(block.offsets), np.int64)
    for item in range(len(block.offsets) - 1):
        offsets[item + 1] = offsets[item] + (block.offsets[item + 1] - block.offsets[item]) ** 2
    grams = np.zeros(offsets[-1], np.float32)
    spread = np.zeros(block.sums.anchor_count * block.sums.values.shape[1], np.float32)
    squares = np.full(len(block.sums.offsets) - 1, -1.0)
    for item in range(len(block.offsets) - 1):
        first, size = block.offsets[item], block.offsets[item + 1] - block.offsets[item]
        for a in range(first, first + size):
            for b in range(a, first + size):
                if block.classes[a] != block.classes[b]:
                    break
                product = 0.0
                for region in range(block.rows.shape[1]):
                    rows = block.rows[a, region], block.rows[b, region]
                    scale = block.scales[a, region] * block.scales[b, region]
                    product += scale * _row_product(block.sums, rows[0], rows[1], spread, squares)
                grams[offsets[item] + (a - first) * size + b - first] = product
                grams[offsets[item] + (b - first) * size + a - first] = product
    return grams, offsets


@inlined
def _row_product(sums: Codes, a: int, b: int, spread: np.ndarray, squares: np.ndarray) -> float:
    if a != b:
        add_row(spread, sums, a, np.float32(1))
        product = dot_row(spread, sums, b)
        add_row(spread, sums, a, np.float32(-1))
        return float(product)
    if squares[a] < 0:
        values = sums.values[sums.offsets[a] : sums.offsets[a + 1]].ravel()
        square = np.float32(0)
        for entry in range(len(values)):
            square += np.float32(values[entry]) ** 2
        squares[a] = square
    return squares[a]


@kernel
def ascend(
    block: Block,
    grams: np.ndarray,
    gram_offsets: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    negligible: float,
) -> None:
    """Visit the items in `order`, noting in `gaps` the duality gap that each had on arrival."""
    values, changes = np.empty((2, len(block.alphas)))
    for item in order:
        first, end = block.offsets[item], block.offsets[item + 1]
        _augmented_scores(block, first, end, weights, values)
        highest, gaps[item] = -np.inf, 0
        for at in range(first, end):
            highest = max(highest, values[at])
        for at in range(first, end):
            gaps[item] += block.alphas[at] * (highest - values[at])
        if gaps[item] > negligible:
            own, gram = slice(first, end), grams[gram_offsets[item] :]
            _solve_item(block.alphas[own], values[own], gram, changes[own])
            _add_item(block, first, end, changes, weights)


@kernel
def add_features(block: Block, amounts: np.ndarray, weights: np.ndarray) -> None:
    """Add every constraint's features to the weights, in these amounts."""
    for item in range(len(block.offsets) - 1):
        _add_item(block, block.offsets[item], block.offsets[item + 1], amounts, weights)


@inlined
def _augmented_scores(
    block: Block, first: int, end: int, weights: np.ndarray, values: np.ndarray
) -> None:
    for at in range(first, end):
        values[at] = block.classes[at] != block.classes[first]
    for region in range(block.rows.shape[1]):
        product = 0.0
        for at in range(first, end):
            if at == first or not _same_term(block, at - 1, at, region):
                own = weights[block.classes[at], region]
                product = float(dot_row(own, block.sums, block.rows[at, region]))
            values[at] += block.scales[at, region] * product


@inlined
def _add_item(block: Block, first: int, end: int, amounts: np.ndarray, weights: np.ndarray) -> None:
    for region in range(block.rows.shape[1]):
        amount = 0.0
        for at in range(first, end):
            amount += amounts[at] * block.scales[at, region]
            if at + 1 == end or not _same_term(block, at, at + 1, region):
                if amount != 0:
                    own = weights[block.classes[at], region]
                    add_row(own, block.sums, block.rows[at, region], np.float32(amount))
                amount = 0.0


@inlined
def _same_term(block: Block, a: int, b: int, region: int) -> bool:
    """Windows of one class share their context, which is then scored and updated only once."""
    return block.classes[a] == block.classes[b] and block.rows[a, region] == block.rows[b, region]


@inlined
def _solve_item(
    alphas: np.ndarray, values: np.ndarray, gram: np.ndarray, fallen: np.ndarray
) -> None:
    """Move multipliers from low values to high ones, noting how much each of them has `fallen`."""
    size = len(alphas)
    fallen[:] = 0
    enough = 0.0
    for _ in range(_STEPS_PER_CONSTRAINT * size):
        high, low = 0, -1
        for at in range(size):
            if values[at] > values[high]:
                high = at
            if alphas[at] > 0 and (low < 0 or values[at] < values[low]):
                low = at
        violation = values[high] - values[low]
        if violation <= enough:
            break
        enough = max(enough, _LOCAL_PROGRESS * violation)
        curvature = gram[high * size + high] + gram[low * size + low] - 2 * gram[high * size + low]
        step = alphas[low] if curvature <= 0 else min(alphas[low], violation / curvature)
        alphas[high] += step
        alphas[low] -= step
        fallen[high] -= step
        fallen[low] += step
        for at in range(size):
            values[at] -= step * (gram[high * size + at] - gram[low * size + at])
