"""The main job, from the top: extract and split, then sample, encode, train and test each split."""

from typing import NamedTuple

import msgspec

from distrep.pipeline.duplicates import duplicate_pairs
from distrep.pipeline.encode import Encoding, encode
from distrep.pipeline.evaluate import Tested, evaluate
from distrep.pipeline.extract import extract
from distrep.pipeline.job import Job
from distrep.pipeline.metrics import measure
from distrep.pipeline.outputs import save_run
from distrep.pipeline.problems import leaks, note_problems, refuse_past_budget, unread
from distrep.pipeline.recipes import shown
from distrep.pipeline.records import Record, Summary
from distrep.pipeline.recovery import with_recovery
from distrep.pipeline.request import Request
from distrep.pipeline.sample import kept_encoder, sample
from distrep.pipeline.splits import Trial, plan_trials
from distrep.pipeline.train.stage import train
from distrep.pipeline.training_set import Labelled, TrainingSet, training_set, warn_of_gaps
from distrep.settings import Recipe
from distrep.store.store import Commit


class _Result(NamedTuple):
    """What one trial gave, as far as it was asked to go."""

    encoding: Encoding | None = None
    model: Commit | None = None
    tested: Tested | None = None


def run_job(job: Job, request: Request) -> Summary:
    """Run or resume the job. Each stage reuses whatever the store has for it."""
    with job.journaled(whole=request.reaches("predict")):
        return with_recovery(job, lambda: _run(job, request))


def _run(job: Job, request: Request) -> Summary:
    extraction = extract(job, request.listing.items, request.describer, request.retry_failed)
    recipe = request.recipe_for(extraction.layout)
    summary = Summary(extraction.item_counts(), job.journal.stages, shown(recipe))
    problems = unread(extraction, request.listing)
    note_problems(job, summary, problems)
    refuse_past_budget(job, extraction, recipe.source.max_failed)
    if not request.reaches("sample"):
        return summary

    data = Labelled.of(extraction)
    duplicates = duplicate_pairs(job, extraction, data.labels)
    plan = plan_trials(job, extraction, data.labels, duplicates, recipe)
    summary.split = plan.account
    note_problems(job, summary, problems + leaks(extraction, plan.leaks))

    # All are checked before the first is trained.
    examples = [training_set(data, trial, plan.units, recipe) for trial in plan.trials]
    warn_of_gaps(data, plan, examples, recipe)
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
        summary.mean_class_accuracy, summary.metrics = measure(tests, data.labels, data.classes)
    if encoding and model:
        summary.training, summary.model_digest = model.facts["summary"], model.facts["digest"]
        job.record = save_run(job, summary, encoding, model, tests, request.reaches("predict"))
    return summary


def _run_trial(
    job: Job,
    request: Request,
    recipe: Recipe,
    data: Labelled,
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
    if not (request.reaches("predict") and len(trial.test)):
        return _Result(encoding, model)
    return _Result(encoding, model, evaluate(job, encoding, model, trial.test))
