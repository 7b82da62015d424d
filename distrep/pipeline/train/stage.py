"""The train stage: from the training items' codes to a committed model."""

from typing import Any

import msgspec
import numpy as np

from distrep.encoding.encoder import arrays_under
from distrep.learning.calibration import Calibration
from distrep.learning.intersection import IntersectionClassifier
from distrep.learning.learners import KernelLearner
from distrep.learning.selection import Selection, item_costs, select
from distrep.learning.solver import State
from distrep.learning.windows import WindowSpace
from distrep.learning.working_set import constraints_of
from distrep.pipeline.describe.describer import READS, decisive
from distrep.pipeline.encode import Encoding
from distrep.pipeline.job import Job
from distrep.pipeline.model import Card, Judge, is_part_of_model, model_digest
from distrep.pipeline.train.habits import learn_habits
from distrep.pipeline.train.kernel import gram_matrix, histograms
from distrep.pipeline.train.linear import StoredCheckpoints, latent_learner
from distrep.pipeline.training_set import TrainingSet
from distrep.settings import Recipe
from distrep.store.store import Arrays, Commit, shelf

_VERSION = 5

Fitted = tuple[Arrays, Selection, dict[str, Any]]


def train(
    job: Job, encoding: Encoding, examples: TrainingSet, recipe: Recipe, last: Commit | None
) -> Commit:
    """Train a model, unless it is there. `last` is a model to start from, where one can."""
    extraction = encoding.extraction
    assert extraction.layout
    card = Card(
        features=decisive(extraction.describer.settings),
        encode=recipe.encode,
        train=recipe.train,
        layout=extraction.layout,
        classes=examples.classes,
        background=examples.background,
    )
    space = card.space
    inputs = _VERSION, encoding.shelf, card, recipe.seed, examples.keys, examples.labels
    cold = shelf("train", inputs, examples.units)
    if last and (not _can_continue(last, card) or job.store.commit(cold, "all")):
        last = None
    if last and last.facts["inputs"] == cold:
        place = last.shelf
    else:
        place = shelf("train", cold, last.facts["digest"]) if last else cold

    def compute() -> tuple[Arrays, dict[str, Any]]:
        if recipe.train.classifier == "intersection":
            arrays, selection, summary = _fit_kernel(job, encoding, examples, space, recipe)
        else:
            arrays, selection, summary = _fit_linear(
                job, encoding, examples, space, recipe, place, last
            )
        if selection.calibration:
            arrays |= {
                f"calibration.{name}": a for name, a in selection.calibration._asdict().items()
            }
        full_card = _with_habits(job, encoding, examples, card, arrays)
        return arrays, {
            "card": full_card,
            "digest": model_digest(full_card, encoding.encoder.digests, arrays),
            "summary": {"items": len(examples.items), "c": selection.c, **summary},
            "inputs": cold,
            "keys": examples.keys,
            "labels": examples.labels.tolist(),
        }

    with job.stage("train"):
        model = job.once(place, compute)
        StoredCheckpoints(job, place).discard()
        return model


def _with_habits(
    job: Job, encoding: Encoding, examples: TrainingSet, card: Card, arrays: Arrays
) -> Card:
    if READS.get(card.features.kind) != "video":
        return card
    judge = Judge(card, {name: a for name, a in arrays.items() if is_part_of_model(name)})
    habits = learn_habits(job, encoding, examples.items, examples.labels, judge)
    return msgspec.structs.replace(card, habits=habits)


def _fit_kernel(
    job: Job, encoding: Encoding, examples: TrainingSet, space: WindowSpace, recipe: Recipe
) -> Fitted:
    learner = KernelLearner(gram_matrix(job, encoding, examples.items, space), examples.labels)
    selection = select(learner, examples.labels, examples.units, recipe.train)
    coefficients, intercepts = learner.fit(selection.costs)
    support = np.flatnonzero(coefficients.any(axis=1))
    vectors = histograms(encoding, examples.items[support], space).tocsc()
    arrays = IntersectionClassifier(space, vectors, coefficients[support], intercepts).to_arrays()
    named = {f"classifier.{name}": array for name, array in arrays.items()}
    return named, selection, {"support_vectors": len(support)}


def _fit_linear(
    job: Job,
    encoding: Encoding,
    examples: TrainingSet,
    space: WindowSpace,
    recipe: Recipe,
    place: str,
    last: Commit | None,
) -> Fitted:
    labels, checkpoints = examples.labels, StoredCheckpoints(job, place)
    learner = latent_learner(job, encoding, examples.items, labels, space, recipe, checkpoints)
    if last:
        arrays = job.store.read(last)
        learner.start = _carried_over(arrays, last, examples)
        c, fitted = last.facts["summary"]["c"], arrays_under("calibration", arrays)
        counts = np.bincount(last.facts["labels"]), np.bincount(labels)
        calibration = Calibration(**fitted).rebalanced(*counts) if fitted else None
        selection = Selection(c, calibration, item_costs(labels, c, recipe.train.balanced))
    else:
        selection = select(learner, labels, examples.units, recipe.train)
    state = learner.fit(selection.costs)
    arrays = {f"solver.{name}": array for name, array in state.to_arrays().items()}
    arrays["classifier.weights"] = arrays.pop("solver.weights")
    history = [each._asdict() for each in state.history]
    return (
        arrays,
        selection,
        {"rounds": learner.rounds, "gap": state.history[-1].gap, "history": history},
    )


def _can_continue(last: Commit, card: Card) -> bool:
    former = msgspec.convert(last.facts["card"] | {"habits": None}, Card)
    return card.train.classifier == "linear" and former == card


def _carried_over(
    arrays: Arrays, last: Commit, examples: TrainingSet
) -> tuple[np.ndarray, np.ndarray]:
    """The last model's windows and constraints, for the items that still have their label."""
    state = State.from_arrays(arrays_under("solver", arrays) | {"weights": np.empty(0)})
    now = {
        pair: n for n, pair in enumerate(zip(examples.keys, examples.labels.tolist(), strict=True))
    }
    moved = np.array(
        [now.pop(pair, -1) for pair in zip(last.facts["keys"], last.facts["labels"], strict=True)]
    )
    imputed = np.zeros(len(examples.items), np.int32)
    imputed[moved[moved >= 0]] = state.imputed[moved >= 0]
    kept = state.constraints[moved[state.constraints["item"]] >= 0]
    return imputed, constraints_of(
        moved[kept["item"]], kept["label"], kept["window"], kept["alpha"]
    )
