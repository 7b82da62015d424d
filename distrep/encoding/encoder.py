"""Everything that is fitted between descriptors and codes, and the encoding of one item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from distrep.anchors.index import AnchorIndex
from distrep.anchors.kmeans import kmeans
from distrep.anchors.reservoir import Reservoir
from distrep.encoding.codes import Codes
from distrep.encoding.em import responsibilities
from distrep.encoding.kernels import Kernel, fit_kernel
from distrep.encoding.pooling import cells_of, pool, powered
from distrep.errors import InputError
from distrep.features.projection import Projection
from distrep.settings import Anchors, Encode

# Unless told otherwise, floats are projected to at most this many bytes. Below the least, exact
# search on floats is cheap and rounding would show.
_FLOAT_DIMENSIONS = range(16, 257)
_SURVEY = 20_000
_SURVEY_PER_FITTED_ANCHOR = 64
_MAX_SURVEY = 2_000_000


class Encoded(NamedTuple):
    """An item's codes, and how many of its descriptors had no anchor, or too many, in reach."""

    codes: Codes
    uncovered: int
    cut_off: int


@dataclass(frozen=True)
class Encoder:
    """Descriptors in, a code for each cell of a grid out.

    Attributes
    ----------
    lone : bool ndarray of shape (anchors,)
        The anchors that occurred once among the training descriptors.
    means : ndarray of shape (anchors, dimensions), for residuals
        The mean of the training descriptors that each anchor is responsible for.
    """

    settings: Encode
    projection: Projection | None
    index: AnchorIndex
    lone: np.ndarray
    kernel: Kernel
    means: np.ndarray | None = None

    def __call__(self, values: np.ndarray, places: np.ndarray) -> Encoded:
        """Encode one item. `places` are its descriptors' positions, as shares of its extent."""
        descriptors = with_places(values, places, self.settings)
        if self.projection:
            descriptors = self.projection(descriptors)
        near = self.kernel.neighbourhoods(self.index, self.lone, descriptors)
        steps = None if self.settings.steps == "optimum" else self.settings.steps
        kernel_values, count = self.kernel.values(near.distances), len(self.lone)
        shares = responsibilities(
            near.anchors, kernel_values, count, steps, self.settings.tolerance
        )
        grid = grid_for(self.settings, axes=places.shape[1])
        residuals = None if self.means is None else (descriptors, self.means)
        codes = pool(near.anchors, shares, cells_of(places, grid), grid, count, residuals)
        uncovered = int(np.count_nonzero(near.anchors[:, 0] < 0))
        return Encoded(powered(codes, self.settings.power), uncovered, near.cut_off)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {f"index.{name}": array for name, array in self.index.to_arrays().items()}
        arrays |= {"lone": self.lone, "kernel": np.array(self.kernel)}
        if self.projection:
            arrays |= {f"projection.{name}": a for name, a in self.projection._asdict().items()}
        return arrays if self.means is None else arrays | {"means": self.means}

    @staticmethod
    def from_arrays(settings: Encode, arrays: Mapping[str, np.ndarray]) -> "Encoder":
        projection = arrays_under("projection", arrays)
        neighbours, radius, bandwidth = arrays["kernel"].tolist()
        return Encoder(
            settings,
            Projection(**projection) if projection else None,
            AnchorIndex.from_arrays(arrays_under("index", arrays)),
            arrays["lone"],
            Kernel(int(neighbours), radius, bandwidth),
            arrays.get("means"),
        )


def arrays_under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays named `prefix.name`, by name."""
    split = ((name.partition("."), array) for name, array in arrays.items())
    return {rest: array for (first, _, rest), array in split if first == prefix}


def grid_for(settings: Encode, axes: int) -> tuple[int, ...]:
    """Cells along x, y and time, for descriptors whose positions have this many axes."""
    return (settings.grid, settings.grid, settings.time_cells)[:axes] or (1, 1)


def with_places(values: np.ndarray, places: np.ndarray, settings: Encode) -> np.ndarray:
    """The descriptors as they are sampled and searched: with x and y, if those carry weight."""
    if not (settings.place_weight and places.shape[1]):
        return values
    return np.hstack([values, (255 * places[:, :2].clip(0, 1)).astype(values.dtype)])


def anchor_count(settings: Anchors, codebook: np.ndarray | None, descriptors: int) -> int:
    """How many anchors are wanted, for so many training descriptors."""
    if codebook is not None:
        return len(codebook)
    return max(round(settings.fraction * descriptors), 1) if settings.fraction else settings.count


def salts(seed: int) -> tuple[str, str]:
    """For the anchors' reservoir and for the survey's, which makes them independent."""
    return f"anchors {seed}", f"survey {seed}"


def survey_size(count: int, anchors: Anchors, settings: Encode) -> int:
    """How many training descriptors `fit_encoder` needs, beside `count` anchors."""
    if anchors.kind == "kmeans" or settings.pooling == "residuals":
        return max(_SURVEY, count, min(_SURVEY_PER_FITTED_ANCHOR * count, _MAX_SURVEY))
    return _SURVEY


@threadpool_limits.wrap(limits=1)  # Sums in BLAS depend on its number of threads.
def fit_encoder(
    candidates: Reservoir | np.ndarray,
    survey: np.ndarray,
    axes: int,
    anchors: Anchors,
    settings: Encode,
    seed: int,
) -> Encoder:
    """Fit to training descriptors, which have been through `with_places`.

    `candidates` is the sampled anchors, or the user's codebook. `survey` is a second sample, in
    random order, which sets the projection, the k-means centres, the search and the kernel.
    """
    sampled = isinstance(candidates, Reservoir)
    points = candidates.descriptors if isinstance(candidates, Reservoir) else candidates
    if points.shape[1] != survey.shape[1]:
        raise InputError(
            f"the codebook has {points.shape[1]} columns, but the descriptors {survey.shape[1]}"
        )
    projection = _fit_projection(survey[:_SURVEY], axes, settings)
    if projection:
        points, survey = projection(points), projection(survey)

    lone = np.zeros(len(points), bool)
    if sampled and anchors.kind == "kmeans":
        points = kmeans(survey, min(len(points), _distinct(survey)), seed=seed)
        lone = lone[: len(points)]
    elif isinstance(candidates, Reservoir):
        lone = candidates.copies == 1

    neighbours = 1 if settings.kernel == "hard" else settings.neighbours
    index = AnchorIndex(
        points,
        anchors.search,
        recall=anchors.recall,
        sample=survey,
        neighbours=neighbours + 1,
        seed=seed,
    )
    unit = projection.unit[0] if projection else 1.0
    encoder = Encoder(
        settings, projection, index, lone, fit_kernel(settings, index, lone, survey, unit)
    )
    if settings.pooling == "residuals":
        return replace(encoder, means=_anchor_means(encoder, survey))
    return encoder


def _distinct(descriptors: np.ndarray) -> int:
    """Rounding to bytes can make distinct descriptors equal."""
    return len(Reservoir.of(descriptors, len(descriptors), "").hashes)


def _fit_projection(sample: np.ndarray, axes: int, settings: Encode) -> Projection | None:
    places = 2 if settings.place_weight and axes else 0
    width = sample.shape[1] - places
    as_it_is = sample.dtype == np.uint8 and not settings.dimensions
    if not places and (as_it_is or width < _FLOAT_DIMENSIONS.start):
        return None
    dimensions = settings.dimensions or _FLOAT_DIMENSIONS[-1]
    return Projection.fit(sample, dimensions, settings.whiten, places, settings.place_weight)


def _anchor_means(encoder: Encoder, survey: np.ndarray) -> np.ndarray:
    """Each anchor counts as one of its own descriptors, so that none is left without a mean."""
    near = encoder.kernel.neighbourhoods(encoder.index, encoder.lone, survey)
    count = len(encoder.lone)
    shares = responsibilities(near.anchors, encoder.kernel.values(near.distances), count, 1, 0)
    rows, ranks = np.nonzero(shares)
    entries = shares[rows, ranks], (near.anchors[rows, ranks], rows)
    by_anchor = sparse.csr_array(entries, shape=(count, len(survey)), dtype=np.float32)
    totals = by_anchor @ survey.astype(np.float32) + encoder.index.anchors
    return (totals / (by_anchor.sum(axis=1)[:, np.newaxis] + 1)).astype(np.float32)
