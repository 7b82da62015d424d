"""The main job, from the top: extract and split, then sample, encode, train and test each split."""

import logging
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from distrep.errors import DistrepError, InputError
from distrep.pipeline.duplicates import duplicate_pairs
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
from distrep.pipeline.train import TrainingSet, train
from distrep.settings import Recipe
from distrep.store.store import Commit, DamagedError

logger = logging.getLogger(__name__)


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
                logger.warning("%s; computing it again", error)
                job.store.revoke(error.commit)
    except BaseException as error:
        job.journal.state = "failed" if isinstance(error, Exception) else "stopped"
        job.journal.error = str(error) if isinstance(error, DistrepError) else type(error).__name__
        raise
    finally:
        with suppress(DistrepError, OSError):
            job.journal.save(job.store)


def _run(job: Job, request: Request) -> Summary:
    items = request.listing.items
    extraction = extract(job, items, request.describer, request.retry_failed)
    timed = extraction.layout and extraction.layout.axes == 3
    recipe = request.timed_recipe if timed else request.recipe
    ok, failed = int(np.count_nonzero(extraction.counts)), len(extraction.failures)
    counts = ItemCounts(ok, len(items) - ok - failed, failed)
    summary = Summary(counts, job.journal.stages, msgspec.to_builtins(recipe))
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

    names, labels = np.unique(np.array([item.label for item in items], object), return_inverse=True)
    data = _Labelled(extraction, names.tolist(), labels)
    plan = plan_trials(job, extraction, labels, duplicate_pairs(job, extraction, labels), recipe)
    summary.split = plan.account
    for pair in plan.leaks:
        trained, tested = sorted((items[n] for n in pair), key=lambda item: item.split == "test")
        problems.append(Problem(tested.path, "duplicate across the split", f"like {trained.path}"))
    note_problems(job, summary, problems)

    last = Record.of(job.store) if request.update else None
    # Only the first trial's model is kept, so only it needs probabilities.
    uncalibrated = msgspec.structs.replace(recipe.train, calibrate=False)
    others = msgspec.structs.replace(recipe, train=uncalibrated)
    results = [
        _run_trial(job, request, others if number else recipe, data, plan, trial, last)
        for number, trial in enumerate(plan.trials)
    ]
    encoding, model, _ = results[0]
    summary.encoding = encoding.summary() if encoding else None
    tests = [result.tested for result in results if result.tested]
    if tests:
        summary.mean_class_accuracy, summary.metrics = measure(tests, labels, data.classes)
    if encoding and model:
        summary.training, summary.model_digest = model.facts["summary"], model.facts["digest"]
        save_run(job, summary, encoding, model, tests)
    return summary


def _run_trial(
    job: Job,
    request: Request,
    recipe: Recipe,
    data: _Labelled,
    plan: Plan,
    trial: Trial,
    last: Record | None,
) -> _Result:
    examples = _training_set(data, trial, plan.units, recipe)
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
    if not (request.reaches("predict") and len(trial.test)):
        return _Result(encoding, model)
    return _Result(encoding, model, evaluate(job, encoding, model, trial.test))


def _training_set(data: _Labelled, trial: Trial, units: np.ndarray, recipe: Recipe) -> TrainingSet:
    keys = data.extraction.keys
    usable = trial.train[data.extraction.counts[trial.train] > 0]
    items = np.array(sorted(usable, key=lambda item: (keys[item], data.labels[item])), np.int64)
    present, labels = np.unique(data.labels[items], return_inverse=True)
    classes = [data.classes[label] for label in present]
    if len(classes) < 2:
        found = f"only '{classes[0]}' has" if classes else "none has"
        raise InputError(f"training needs two classes, but {found} training items with descriptors")
    background = recipe.source.background if recipe.source.background in data.classes else None
    if untrained := sorted(set(data.classes) - {*classes, background}):
        logger.warning("'%s' has no training items with descriptors", "', '".join(untrained))
    ranks = np.unique(units[items], return_inverse=True)[1]
    return TrainingSet(items, keys[items].tolist(), labels, classes, ranks, background)
