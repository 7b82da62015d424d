"""Block-coordinate ascent on the structural SVM's dual, over a working set of constraints.

Each item spreads its cost over its constraints (class, window) as multipliers `alpha`. The first
constraint is the truth, the item's own class at its imputed window, and holds what is unspent:

    weights = sum over items and constraints of alpha * (features(truth) - features(constraint))

A visit to an item scores its constraints once, solves its small quadratic programme on their Gram
matrix by pairwise steps, and then changes the weights once.
"""

from typing import NamedTuple

import numpy as np

from distrep import simd
from distrep.encoding.codes import Codes
from distrep.encoding.rows import add_row, add_row_in_lanes, dot_row, dot_row_in_lanes
from distrep.hashing import shuffle
from distrep.jit import inlined, kernel
from distrep.learning.lanes import LaneWeights
from distrep.simd import LANES

_MAX_PASSES = 40
# An item with less than this share of the mean gap sits out all but every few passes.
_QUIET = 0.1
_FULL_PASS_EVERY = 3
# An item's own programme is solved until its worst violation has shrunk by this factor.
_LOCAL_PROGRESS = 0.01
_STEPS_PER_CONSTRAINT = 8
_LANE_BYTES_PER_CONSTRAINT = 2**21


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


def for_passes(weights: np.ndarray, width: int, rivals: float) -> LaneWeights:
    """A copy of the weights in the layout that is quicker to pass over.

    In lanes, an entry of a row touches one cache line for all of 16 classes. By class, it touches
    only those that have a constraint, and neighbouring entries share lines. So lanes win while
    the weights are small for an item's constraints, and lose for residuals, which are vectors
    already.
    """
    blocks = -(-len(weights) // LANES)
    small = weights[0].nbytes * LANES * blocks**3 <= (1 + rivals) * _LANE_BYTES_PER_CONSTRAINT
    return LaneWeights.of(weights, LANES if small and width == 1 else 1)


@kernel
def _gram_matrices(block: Block) -> tuple[np.ndarray, np.ndarray]:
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
        squares[a] = _squared_length(sums.values[sums.offsets[a] : sums.offsets[a + 1]])
    return squares[a]


@inlined
def _squared_length(values: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(values.size):
        total += np.float32(values.flat[at]) ** 2
    return total


@kernel
def ascend(block: Block, weights: LaneWeights, goal: float, salt: np.uint64) -> None:
    """Visit the items in random order, until their mean duality gap is `goal` or less."""
    grams = _gram_matrices(block)
    scratch = np.empty(len(block.alphas)), np.empty(len(block.alphas)), np.empty(LANES, np.float32)
    gaps, quiet = np.zeros(len(block.offsets) - 1), 0.0
    for number in range(_MAX_PASSES):
        due = np.flatnonzero(gaps > quiet) if number % _FULL_PASS_EVERY else np.arange(len(gaps))
        shuffle(due, salt + np.uint64(number))
        _visit(block, grams, due, weights, max(quiet, _QUIET * goal), gaps, scratch)
        if gaps.mean() <= goal:
            return
        quiet = _QUIET * gaps.mean()


@inlined
def _visit(
    block: Block,
    grams: tuple[np.ndarray, np.ndarray],
    items: np.ndarray,
    weights: LaneWeights,
    negligible: float,
    gaps: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """`gaps` receives the duality gap that each item had on arrival."""
    (products, starts), (values, changes, spare) = grams, scratch
    for item in items:
        first, end = block.offsets[item], block.offsets[item + 1]
        own = slice(first, end)
        _augmented_scores(block, first, end, weights, values, spare)
        gaps[item] = _gap(block.alphas[own], values[own])
        if gaps[item] > negligible:
            _solve_item(block.alphas[own], values[own], products[starts[item] :], changes[own])
            _add_item(block, first, end, changes, weights, spare)


@kernel
def add_features(block: Block, amounts: np.ndarray, weights: LaneWeights) -> None:
    """Add every constraint's features to the weights, in these amounts."""
    spare = np.empty(LANES, np.float32)
    for item in range(len(block.offsets) - 1):
        _add_item(block, block.offsets[item], block.offsets[item + 1], amounts, weights, spare)


@inlined
def _augmented_scores(
    block: Block, first: int, end: int, weights: LaneWeights, values: np.ndarray, spare: np.ndarray
) -> None:
    shift, last = simd.lowest_bit(weights.lanes), weights.lanes - 1
    for at in range(first, end):
        values[at] = block.classes[at] != block.classes[first]
    for region in range(block.rows.shape[1]):
        for at in range(first, end):
            if _repeats_term(block, first, at, region, weights.lanes):
                continue
            own, row = weights.blocks[block.classes[at] >> shift, region], block.rows[at, region]
            if weights.lanes == 1:
                spare[0] = dot_row(own, block.sums, row)
            else:
                simd.store(spare, 0, dot_row_in_lanes(own, block.sums, row))
            for other in range(at, end):
                if _same_term(block, at, other, region, weights.lanes):
                    values[other] += block.scales[at, region] * spare[block.classes[other] & last]


@inlined
def _add_item(
    block: Block, first: int, end: int, amounts: np.ndarray, weights: LaneWeights, spare: np.ndarray
) -> None:
    shift, last = simd.lowest_bit(weights.lanes), weights.lanes - 1
    # Backwards, because the weights that were scored last are still in the cache.
    for region in range(block.rows.shape[1] - 1, -1, -1):
        for at in range(first, end):
            if _repeats_term(block, first, at, region, weights.lanes):
                continue
            simd.store(spare, 0, simd.full(LANES, 0))
            pending = False
            for other in range(at, end):
                if _same_term(block, at, other, region, weights.lanes):
                    spare[block.classes[other] & last] += amounts[other] * block.scales[at, region]
                    pending |= amounts[other] != 0
            own, row = weights.blocks[block.classes[at] >> shift, region], block.rows[at, region]
            if pending and weights.lanes == 1:
                add_row(own, block.sums, row, spare[0])
            elif pending:
                add_row_in_lanes(own, block.sums, row, simd.load(LANES, spare, 0))


@inlined
def _same_term(block: Block, a: int, b: int, region: int, lanes: int) -> bool:
    """Constraints share their context and often a window, which a block of classes meets once."""
    same_block = block.classes[a] ^ block.classes[b] < lanes
    return same_block & (block.rows[a, region] == block.rows[b, region])


@inlined
def _repeats_term(block: Block, first: int, at: int, region: int, lanes: int) -> bool:
    earlier = at - 1
    while earlier >= first and not _same_term(block, earlier, at, region, lanes):
        earlier -= 1
    return earlier >= first


@inlined
def _gap(alphas: np.ndarray, values: np.ndarray) -> float:
    highest, gap = -np.inf, 0.0
    for value in values:
        highest = max(highest, value)
    for at in range(len(values)):
        gap += alphas[at] * (highest - values[at])
    return gap


@inlined
def _solve_item(
    alphas: np.ndarray, values: np.ndarray, gram: np.ndarray, fallen: np.ndarray
) -> None:
    """Move multipliers from low values to high ones, noting how much each of them has `fallen`."""
    size = len(alphas)
    for at in range(size):
        fallen[at] = 0
    enough = 0.0
    for _ in range(_STEPS_PER_CONSTRAINT * size):
        high, highest, low, lowest = 0, -np.inf, 0, np.inf
        for at in range(size):
            value, donor = values[at], values[at] if alphas[at] > 0 else np.inf
            high, highest = at if value > highest else high, max(highest, value)
            low, lowest = at if donor < lowest else low, min(lowest, donor)
        violation = highest - lowest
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
