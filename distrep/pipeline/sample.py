"""The sample stage: reservoirs from the training items, and the encoder that is fitted to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce

import msgspec
import numpy as np

from distrep.anchors.reservoir import Reservoir
from distrep.encoding.encoder import (
    Encoder,
    anchor_count,
    fit_encoder,
    salts,
    survey_size,
    with_places,
)
from distrep.errors import InputError, UnreadableError
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.extraction import Extraction, Part, descriptions
from distrep.pipeline.job import Job
from distrep.settings import Anchors, Encode, Recipe
from distrep.sources.descriptors import read_descriptors
from distrep.sources.files import absolute_url, without_secrets
from distrep.store.digests import fingerprint
from distrep.store.store import Arrays, Commit, Store, shelf

_VERSION = 2
_MOST_TASKS = 256
_SURVEY = -1
_AFTER_FITTING = ("steps", "tolerance", "power", "grid", "time_cells")


@dataclass(frozen=True)
class _Request:
    """The size of each reservoir: the survey's, and the anchors' for each stratum from 0."""

    sizes: Mapping[int, int]
    seed: int
    settings: Encode
    describer: Describer
    dtype: np.dtype


def read_codebook(settings: Anchors) -> np.ndarray | None:
    if settings.codebook is None:
        return None
    try:
        codebook = read_descriptors(absolute_url(settings.codebook)).described.values
    except UnreadableError as error:
        raise InputError(f"{without_secrets(settings.codebook)}: {error}") from None
    if not len(codebook):
        raise InputError(f"{without_secrets(settings.codebook)}: the codebook has no rows")
    return codebook


def sample(
    job: Job, extraction: Extraction, train: np.ndarray, labels: np.ndarray, recipe: Recipe
) -> Commit:
    """Fit the encoder to the items `train`, which are in the order of their keys."""
    strata = labels[train] if recipe.anchors.balanced else np.zeros(len(train), np.int64)
    codebook, keys = read_codebook(recipe.anchors), extraction.keys[train].tolist()

    def compute() -> tuple[Arrays, dict]:
        count = anchor_count(recipe.anchors, codebook, int(extraction.counts[train].sum()))
        sizes = {int(s): -(-count // len(np.unique(strata))) for s in np.unique(strata)}
        sizes[_SURVEY] = survey_size(count, recipe.anchors, recipe.encode)
        reservoirs = _fill(job, extraction, train, strata, sizes, recipe)
        survey = reservoirs.pop(_SURVEY).descriptors
        sampled = Reservoir.union([reservoirs[stratum] for stratum in sorted(reservoirs)], count)
        assert extraction.layout
        candidates = sampled if codebook is None else codebook
        encoder = fit_encoder(
            candidates, survey, extraction.layout.axes, recipe.anchors, recipe.encode, recipe.seed
        )
        facts = {
            "anchors": len(encoder.lone),
            "search": encoder.index.method,
            "recall": encoder.index.measured_recall,
        }
        settings = fingerprint(extraction.shelf, _fitted_by(recipe))
        return encoder.to_arrays(), {"summary": facts, "keys": keys, "settings": settings}

    with job.stage("sample"):
        settings = _fitted_by(recipe), recipe.seed, codebook
        return job.once(
            shelf("sample", _VERSION, extraction.shelf, settings, keys, strata), compute
        )


def kept_encoder(
    job: Job, commit: Commit, extraction: Extraction, test: np.ndarray, recipe: Recipe
) -> Commit:
    """An earlier run's encoder, if it suits these settings and has seen no test item."""
    if commit.facts["settings"] != fingerprint(extraction.shelf, _fitted_by(recipe)):
        raise InputError("--update needs the features, anchors and encode settings of the last run")
    seen = set(commit.facts["keys"])
    if leaked := next((extraction.items[n] for n in test if extraction.keys[n] in seen), None):
        raise InputError(f"{leaked.path}: it is now a test item, but the kept anchors came from it")
    with job.stage("sample") as tally:
        if not (kept := job.use(commit.shelf).get(commit.partition)):
            raise InputError(f"{job.store}: the last run's anchors are lost: run without --update")
        tally.partitions_reused += 1
        return kept


@lru_cache(maxsize=1)
def load_encoder(store: Store, commit: Commit, settings: Encode) -> Encoder:
    """Each worker reads the anchors once. Scattered data would die with its worker."""
    return Encoder.from_arrays(settings, store.read(commit))


def _fitted_by(recipe: Recipe) -> object:
    """The settings that the fit depends on. Runs that differ only in others share their anchors."""
    encode = msgspec.structs.asdict(recipe.encode)
    return recipe.anchors, {key: encode[key] for key in encode if key not in _AFTER_FITTING}


def _fill(
    job: Job,
    extraction: Extraction,
    train: np.ndarray,
    strata: np.ndarray,
    sizes: dict[int, int],
    recipe: Recipe,
) -> dict[int, Reservoir]:
    parts, members = extraction.parts(train)
    dtype = np.result_type(*{part.commit.facts["dtype"] for part in parts})
    request = _Request(sizes, recipe.seed, recipe.encode, extraction.describer, dtype)
    labelled = [(part, strata[some]) for part, some in zip(parts, members, strict=True)]
    # A task merges several partitions, so that the centre has less to receive.
    count = min(-(-len(parts) // 4), _MOST_TASKS)
    tasks = [labelled[first::count] for first in range(count)]
    items = [sum(len(part.rows) for part, _ in task) for task in tasks]
    return reduce(
        _merged, (found for _, found in job.map(_sample_parts, tasks, items, job.store, request))
    )


def _sample_parts(
    parts: list[tuple[Part, np.ndarray]], store: Store, request: _Request
) -> dict[int, Reservoir]:
    return reduce(_merged, (_sample_part(*each, store, request) for each in parts))


def _sample_part(
    part: Part, strata: np.ndarray, store: Store, request: _Request
) -> dict[int, Reservoir]:
    # A manifest may repeat an item many times, to give it weight.
    pairs = np.column_stack([part.rows, strata])
    _, firsts, repeats = np.unique(pairs, axis=0, return_index=True, return_counts=True)
    part = Part(part.commit, part.rows[firsts], part.items and [part.items[n] for n in firsts])
    by_item = [
        with_places(each.values.astype(request.dtype, copy=False), each.places, request.settings)
        for each in descriptions(part, store, request.describer)
    ]
    rows = np.concatenate(by_item)
    owners, copies = np.repeat([strata[firsts], repeats], list(map(len, by_item)), axis=1)
    for_anchors, for_survey = salts(request.seed)
    found = {_SURVEY: Reservoir.of(rows, request.sizes[_SURVEY], for_survey, copies)}
    for stratum in np.unique(strata).tolist():
        own = slice(None) if (strata == stratum).all() else owners == stratum
        found[stratum] = Reservoir.of(rows[own], request.sizes[stratum], for_anchors, copies[own])
    return found


def _merged(some: dict[int, Reservoir], others: dict[int, Reservoir]) -> dict[int, Reservoir]:
    return others | {n: each.merge(others[n]) if n in others else each for n, each in some.items()}
