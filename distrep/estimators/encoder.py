"""`AnchorEncoder`: from each item's local descriptors to one sparse row."""

import math
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from contextlib import suppress
from functools import cache, reduce
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from distrep.anchors.checks import checked_vectors
from distrep.anchors.reservoir import Reservoir
from distrep.encoding.codes import Codes
from distrep.encoding.encoder import (
    Encoder,
    anchor_count,
    fit_encoder,
    grid_for,
    salts,
    survey_size,
    with_places,
)
from distrep.errors import InputError
from distrep.estimators.grid_codes import GridCodes
from distrep.estimators.items import descriptions, is_table
from distrep.estimators.parameters import recipe_of
from distrep.pipeline.describe.description import Layout
from distrep.settings import Anchors, Encode

_ANCHORS, _ENCODE = Anchors(), Encode()
_KEYS = {
    "n_anchors": "anchors.count",
    "fraction": "anchors.fraction",
    "anchors": "anchors.kind",
    "search": "anchors.search",
    "recall": "anchors.recall",
    "random_state": "seed",
    **{
        name: f"encode.{name}"
        for name in (
            *("dimensions", "whiten", "place_weight", "kernel", "neighbours", "bandwidth"),
            *("radius", "coverage", "steps", "tolerance", "pooling", "power", "grid", "time_cells"),
        )
    },
}
_SAMPLED_AT_ONCE = 2**18
_BATCHES_PER_JOB = 4

# Looking for the BLAS libraries takes longer than encoding a picture.
_thread_pools = cache(ThreadpoolController)


class AnchorEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Encode each item's descriptors as mixture weights on anchors, in the cells of a grid.

    `X` is a list of items. Each is an array of shape (descriptors, dimensions), or a `Described`,
    or a tuple (values, positions) or (values, positions, (width, height)). Without a size, the
    grid spans the item's positions, and without positions it has one cell. An item with no
    descriptors gets a row of zeros. A 2-D array is taken as items of one descriptor each.

    Parameters
    ----------
    n_anchors : int
        Fewer, if the items do not have so many distinct descriptors.
    fraction : float, optional
        Take this share of the descriptors as anchors, in place of `n_anchors`.
    anchors : "sampled", "kmeans", or array of shape (anchors, dimensions)
        Where the anchors come from. An array is your own codebook.
    search, recall
        `AnchorIndex`'s method and target recall.
    dimensions, whiten
        PCA keeps this many components, each divided by its spread to the power `whiten`. With
        both 0, distances are those between the descriptors as given.
    place_weight : float
        Above 0, x and y are part of each descriptor.
    kernel : "gaussian", "truncated-gaussian", "ball" or "hard"
    neighbours : int
        The most anchors that one descriptor counts towards.
    bandwidth, radius, coverage
        By default the data set the kernel's width, and a radius that reaches `coverage` of them.
    steps : int or "optimum"
        EM steps. One is soft assignment, and "optimum" goes on until within `tolerance`.
    pooling : "weights" or "residuals"
    power : float
        A row is the item's weights, which sum to 1, to this power. At 0.5 it has unit length.
    grid, time_cells : int, optional
        Cells along x and y, and along time. By default, those of the `latent` recipe.
    n_jobs : int, optional
        For `transform`, by joblib: threads, unless a backend is configured.
    random_state : int or RandomState

    Attributes
    ----------
    anchors_ : ndarray of shape (anchors, dimensions after PCA)
    grid_ : tuple of int
    n_features_in_ : int, the dimensions of a descriptor

    References
    ----------
    S. Bhattacharya, R. Sukthankar, R. Jin and M. Shah, "A probabilistic representation for
    efficient large scale visual recognition tasks", CVPR 2011.

    Examples
    --------
    The paper's toy example, in which two descriptors share the middle one of three anchors:

    >>> encoder = AnchorEncoder(anchors=[[0], [2], [4]], kernel="ball", radius=1.5, power=1)
    >>> items = [np.array([[1.0], [3.0]]), np.array([[0.0]]), np.empty((0, 1))]
    >>> encoder.fit_transform(items).toarray().tolist()
    [[0.25, 0.5, 0.25], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        *,
        n_anchors: int = _ANCHORS.count,
        fraction: float | None = None,
        anchors: str | ArrayLike = _ANCHORS.kind,
        search: str = _ANCHORS.search,
        recall: float = _ANCHORS.recall,
        dimensions: int = _ENCODE.dimensions,
        whiten: float = _ENCODE.whiten,
        place_weight: float = _ENCODE.place_weight,
        kernel: str = _ENCODE.kernel,
        neighbours: int = _ENCODE.neighbours,
        bandwidth: float | None = None,
        radius: float | str = _ENCODE.radius,
        coverage: float = _ENCODE.coverage,
        steps: int | str = _ENCODE.steps,
        tolerance: float = _ENCODE.tolerance,
        pooling: str = _ENCODE.pooling,
        power: float = _ENCODE.power,
        grid: int | None = None,
        time_cells: int | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_anchors = n_anchors
        self.fraction = fraction
        self.anchors = anchors
        self.search = search
        self.recall = recall
        self.dimensions = dimensions
        self.whiten = whiten
        self.place_weight = place_weight
        self.kernel = kernel
        self.neighbours = neighbours
        self.bandwidth = bandwidth
        self.radius = radius
        self.coverage = coverage
        self.steps = steps
        self.tolerance = tolerance
        self.pooling = pooling
        self.power = power
        self.grid = grid
        self.time_cells = time_cells
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Draw the anchors, and fit the projection, the search and the kernel. `y` is ignored."""
        items = self._items(X, reset=True)
        facts = [(d.layout, len(d.values), d.values.dtype) for d in descriptions(items, None) if d]
        if not facts:
            raise InputError("no item has any descriptors")
        layouts, counts, dtypes = zip(*facts, strict=True)
        layout, dtype = layouts[0], np.result_type(*set(dtypes))
        own = None if isinstance(self.anchors, str) else checked_vectors(self.anchors, "anchors")
        unset = {} if own is None else {"anchors": None}
        unset |= {"n_anchors": None} if self.fraction else {}
        recipe = recipe_of(self, "latent", _KEYS, layout.axes, **unset)

        count = anchor_count(recipe.anchors, own, sum(counts))
        sizes = count, survey_size(count, recipe.anchors, recipe.encode)
        rows = (
            with_places(each.values.astype(dtype, copy=False), each.places, recipe.encode)
            for each in filter(None, descriptions(items, layout))
        )
        sampled, survey = _reservoirs(rows, sizes, recipe.seed)
        self._encoder = fit_encoder(
            sampled if own is None else own,
            survey.descriptors,
            layout.axes,
            recipe.anchors,
            recipe.encode,
            recipe.seed,
        )
        self._layout, self.n_features_in_ = layout, layout.width
        self.anchors_, self.grid_ = (
            self._encoder.index.anchors,
            grid_for(recipe.encode, layout.axes),
        )
        return self

    def transform(self, X: Any) -> GridCodes:
        """A sparse `float32` matrix of shape (items, cells x anchors), which knows its grid.

        With residuals, each anchor has a column for each of its dimensions.
        """
        check_is_fitted(self)
        items, jobs = self._items(X, reset=False), effective_n_jobs(self.n_jobs)
        size = -(-len(items) // (1 if jobs == 1 else jobs * _BATCHES_PER_JOB))
        with _thread_pools().limit(limits=1, user_api="blas"):
            batches = Parallel(self.n_jobs, prefer="threads")(
                delayed(_encode)(self._encoder, self._layout, items[first : first + size], first)
                for first in range(0, len(items), size)
            )
        rows, extents = zip(*batches, strict=True)
        matrix = rows[0] if len(rows) == 1 else sparse.vstack(rows, format="csr")
        with suppress(ValueError):  # Some estimators take only 32-bit indices.
            matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return GridCodes.of(matrix, self.grid_, np.concatenate(extents))

    def fit_transform(self, X: Any, y: object = None) -> GridCodes:
        """`fit`, then `transform`."""
        X = _repeatable(X)
        return self.fit(X).transform(X)

    @property
    def _n_features_out(self) -> int:
        return math.prod(self.grid_) * _cell_width(self._encoder)

    def _items(self, X: Any, reset: bool) -> list[Any]:
        if is_table(X := _repeatable(X)):
            return list(validate_data(self, X, reset=reset)[:, np.newaxis])
        if not len(X):
            raise InputError("there are no items")
        return list(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _repeatable(items: Any) -> Any:
    return list(items) if isinstance(items, Iterator | ValuesView) else items


def _reservoirs(by_item: Iterable[np.ndarray], sizes: Sequence[int], seed: int) -> list[Reservoir]:
    """The anchors' reservoir and the survey's."""
    found = (
        [Reservoir.of(rows, *each) for each in zip(sizes, salts(seed), strict=True)]
        for rows in _gathered(by_item, max(_SAMPLED_AT_ONCE, *sizes))
    )
    return reduce(lambda some, others: list(map(Reservoir.merge, some, others)), found)


def _gathered(arrays: Iterable[np.ndarray], enough: int) -> Iterator[np.ndarray]:
    waiting, rows = [], 0
    for array in arrays:
        waiting.append(array)
        if (rows := rows + len(array)) >= enough:
            yield np.concatenate(waiting)
            waiting, rows = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _cell_width(encoder: Encoder) -> int:
    return len(encoder.lone) if encoder.means is None else encoder.means.size


def _encode(
    encoder: Encoder, layout: Layout, items: Sequence[Any], first: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Some items' rows and extents."""
    grid, power = grid_for(encoder.settings, layout.axes), encoder.settings.power
    cells = math.prod(grid)
    nothing = Codes(np.zeros(cells + 1, np.int64), *_no_entries(encoder), len(encoder.lone))
    coded, extents = [], np.tile([0.0, 1.0], (len(items), len(grid), 1))
    for extent, each in zip(extents, descriptions(items, layout, first), strict=True):
        if each is None:
            coded.append(nothing)
            continue
        codes = encoder(each.values, each.places).codes
        coded.append(codes._replace(values=_rescaled(codes.values, power)))
        extent[: layout.axes] = each.extent
    return Codes.join(coded).to_scipy(cells), extents


def _no_entries(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    width = _cell_width(encoder) // len(encoder.lone)
    return np.empty(0, np.uint16), np.empty((0, width), np.float32)


def _rescaled(values: np.ndarray, power: float) -> np.ndarray:
    """As if the magnitudes had summed to 1 before they were raised to `power`."""
    values = values.astype(np.float32)
    if largest := np.abs(values).max(initial=0):
        values /= largest * (np.abs(values / largest) ** (1 / power)).sum() ** power
    return values
