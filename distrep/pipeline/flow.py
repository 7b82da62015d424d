"""The main job, from the top: extract and split, then sample, encode, train and test each split."""

import logging
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from distrep.errors import DistrepError, InputError
from distrep.pipeline.duplicates import duplicate_pairs, in_key_order
from distrep.pipeline.encode import Encoding, encode
from distrep.pipeline.evaluate import Tested, evaluate
from distrep.pipeline.extract import Extraction, extract
from distrep.pipeline.job import Job
from distrep.pipeline.metrics import measure
from distrep.pipeline.outputs import note_problems, save_run
from distrep.pipeline.records import PROBLEMS, ItemCounts, Problem, Record, Summary
from distrep.pipeline.request import Request
from distrep.pipeline.sample import kept_encoder, sample
from distrep.pipeline.splits import Plan, Trial, plan_trials
from distrep.pipeline.train.linear import StoredCheckpoints
from distrep.pipeline.train.stage import TrainingSet, train
from distrep.pipeline.upkeep import revoke_damaged
from distrep.settings import Recipe
from distrep.sources.files import without_secrets
from distrep.store.store import Commit, DamagedError

logger = logging.getLogger(__name__)

_CLASSES_NAMED = 10


class _Labelled(NamedTuple):
    """The extracted items, with each one's label as an index into `classes`."""

    extraction: Extraction
    classes: list[str]
    labels: np.ndarray


class _Result(NamedTuple):
    """What one trial gave, as far as it was asked to go."""

    encoding: Encoding | None = None
    model: Commit | None = None
    tested: Tested | None = None


def run_job(job: Job, request: Request) -> Summary:
    """Run or resume the job. Damaged results are revoked, and so computed again."""
    damaged: Counter[str] = Counter()
    try:
        while True:
            try:
                summary = _run(job, request)
                job.journal.state = "finished" if request.reaches("predict") else "stopped"
                return summary
            except DamagedError as error:
                damaged[error.commit.record] += 1
                if damaged[error.commit.record] > 2:
                    raise
                _recover(job, error)
            except MemoryError:
                raise DistrepError(
                    f"there is not enough memory for the {job.journal.stage} stage. "
                    "Finished work is kept"
                ) from None
    except BaseException as error:
        job.journal.state = "failed" if isinstance(error, Exception) else "stopped"
        job.journal.error = str(error) if isinstance(error, DistrepError) else type(error).__name__
        raise
    finally:
        with suppress(DistrepError, OSError):
            job.journal.save(job.store)


def _recover(job: Job, first: DamagedError) -> None:
    """What damaged one partition has often damaged more, and one pass finds them all."""
    job.store.revoke(first.commit)
    others = list(job.store.commits(first.commit.shelf).values())
    for error in [first, *(revoke_damaged(job, others) if others else ())]:
        logger.warning("%s; computing it again", error)
    for tally in job.journal.stages.values():
        tally.partitions_reused = 0


def _run(job: Job, request: Request) -> Summary:
    items = request.listing.items
    extraction = extract(job, items, request.describer, request.retry_failed)
    timed = extraction.layout and extraction.layout.axes == 3
    recipe = request.timed_recipe if timed else request.recipe
    ok, failed = int(np.count_nonzero(extraction.counts)), len(extraction.failures)
    counts = ItemCounts(ok, len(items) - ok - failed, failed)
    summary = Summary(counts, job.journal.stages, _shown(msgspec.to_builtins(recipe)))
    problems = [Problem(items[n].path, "failed", why) for n, why in extraction.failures.items()]
    problems += [Problem(path, "passed over", why) for path, why in request.listing.passed_over]
    note_problems(job, summary, problems)
    if failed > recipe.source.max_failed * len(items):
        raise DistrepError(
            f"{failed:,} of {len(items):,} items failed, past the budget in source.max_failed. "
            f"The first is {problems[0].path}: {problems[0].reason}. "
            f"{job.store}/{PROBLEMS} lists them all"
        )
    if not request.reaches("sample"):
        return summary

    classes = sorted({item.label or "" for item in items})
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[item.label or ""] for item in items])
    data = _Labelled(extraction, classes, labels)
    plan = plan_trials(job, extraction, labels, duplicate_pairs(job, extraction, labels), recipe)
    summary.split = plan.account
    for pair in plan.leaks:
        trained, tested = sorted((items[n] for n in pair), key=lambda item: item.split == "test")
        problems.append(Problem(tested.path, "duplicate across the split", f"like {trained.path}"))
    note_problems(job, summary, problems)

    # All are checked before the first is trained.
    examples = [_training_set(data, trial, plan.units, recipe) for trial in plan.trials]
    _warn_of_gaps(data, plan, examples, recipe)
    last = Record.of(job.store) if request.update else None
    # Only the first trial's model is kept, so only it needs probabilities.
    uncalibrated = msgspec.structs.replace(recipe.train, calibrate=False)
    others = msgspec.structs.replace(recipe, train=uncalibrated)
    results = [
        _run_trial(job, request, others if number else recipe, data, examples[number], trial, last)
        for number, trial in enumerate(plan.trials)
    ]
    encoding, model, _ = results[0]
    summary.encoding = encoding.summary() if encoding else None
    tests = [result.tested for result in results if result.tested]
    if tests:
        summary.mean_class_accuracy, summary.metrics = measure(tests, labels, data.classes)
    if encoding and model:
        summary.training, summary.model_digest = model.facts["summary"], model.facts["digest"]
        save_run(job, summary, encoding, model, tests, request.reaches("predict"))
    return summary


def _run_trial(
    job: Job,
    request: Request,
    recipe: Recipe,
    data: _Labelled,
    examples: TrainingSet,
    trial: Trial,
    last: Record | None,
) -> _Result:
    if last:
        encoder = kept_encoder(job, last.encoder, data.extraction, trial.test, recipe)
    else:
        encoder = sample(job, data.extraction, examples.items, data.labels, recipe)
    if not request.reaches("encode"):
        return _Result()
    encoding = encode(job, data.extraction, encoder, recipe.encode)
    if not request.reaches("train"):
        return _Result(encoding)
    start = job.store.commit(last.model.shelf, last.model.partition) if last else None
    model = train(job, encoding, examples, recipe, start)
    StoredCheckpoints(job, model.shelf).discard()
    if not (request.reaches("predict") and len(trial.test)):
        return _Result(encoding, model)
    return _Result(encoding, model, evaluate(job, encoding, model, trial.test))


def _training_set(data: _Labelled, trial: Trial, units: np.ndarray, recipe: Recipe) -> TrainingSet:
    usable = trial.train[data.extraction.counts[trial.train] > 0]
    items = in_key_order(data.extraction, usable, data.labels)
    present, labels = np.unique(data.labels[items], return_inverse=True)
    classes = [data.classes[label] for label in present]
    if len(classes) < 2:
        found = f"only '{classes[0]}' has" if classes else "none has"
        raise InputError(f"training needs two classes, but {found} training items with descriptors")
    background = recipe.source.background if recipe.source.background in data.classes else None
    ranks = np.unique(units[items], return_inverse=True)[1]
    keys = data.extraction.keys[items].tolist()
    return TrainingSet(items, keys, labels, classes, ranks, background)


def _warn_of_gaps(data: _Labelled, plan: Plan, examples: list[TrainingSet], recipe: Recipe) -> None:
    always_trained = set.intersection(*(set(each.classes) for each in examples))
    if untrained := set(data.classes) - always_trained - {recipe.source.background}:
        logger.warning("no training items with descriptors in: %s", _listed(untrained))
    tested = np.unique(np.concatenate([data.labels[trial.test] for trial in plan.trials]))
    untested = set(data.classes) - {data.classes[label] for label in tested}
    if untested and recipe.split.test_share != 0:
        logger.warning("no test items, and so no accuracy, in: %s", _listed(untested))


def _shown(settings: Any) -> Any:
    """A setting may be a URL with a password in it."""
    if isinstance(settings, dict):
        return {key: _shown(value) for key, value in settings.items()}
    return without_secrets(settings) if isinstance(settings, str) else settings


def _listed(classes: set[str]) -> str:
    more = len(classes) - _CLASSES_NAMED
    return ", ".join(sorted(classes)[:_CLASSES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
