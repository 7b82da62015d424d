"""The files that a run leaves at the top of its store, and the tables behind its report."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from distrep.pipeline.encode import Encoding
from distrep.pipeline.evaluate import Tested
from distrep.pipeline.job import Job
from distrep.pipeline.predictions import Prediction, predictions_csv
from distrep.pipeline.records import Record, Summary
from distrep.sources.files import without_secrets
from distrep.store.outputs import PREDICTIONS
from distrep.store.store import Arrays, Commit, Store, shelf


class Entry(msgspec.Struct, array_like=True):
    """One item of a run, and the partitions and rows that hold its descriptors and codes.

    `extent` is its start and end along x, y and time, as far as it has those.
    """

    id: str
    url: str
    label: str | None
    descriptors: int
    extent: list[float] = []
    extracted: tuple[str, int] | None = None
    encoded: tuple[str, int] | None = None


def save_run(
    job: Job,
    summary: Summary,
    encoding: Encoding,
    model: Commit,
    tests: Sequence[Tested],
    tested: bool,
) -> Record:
    """Write the predictions, then the record that makes this the store's model.

    A job that stopped before it `tested` leaves alone the results of the same model and items.
    """
    shelves = {"extract": encoding.extraction.shelf, "encode": encoding.shelf}
    index = _table(job, {"entries": _as_array(_entries(encoding))}, **shelves)
    former = None if tested else Record.of(job.store)
    if former and (former.summary.model_digest, former.index) == (summary.model_digest, index):
        return former
    items = encoding.extraction.items
    numbers = [number for test in tests for number in test.items.tolist()]
    splits = [split for split, test in enumerate(tests, 1) for _ in test.items]
    predictions = [
        Prediction.of(items[number], verdict, test.classes)
        for test in tests
        for number, verdict in zip(test.items, test.verdicts, strict=True)
    ]
    if len(tests) > 1:  # Only the model that is kept is calibrated.
        predictions = [each._replace(probabilities={}) for each in predictions]
    order = np.argsort(numbers, kind="stable").tolist()
    predictions = [predictions[at] for at in order]
    truths = [items[numbers[at]].label for at in order]
    table = predictions_csv(predictions, truth=truths, split=[splits[at] for at in order])

    evaluation = None
    if tests:
        heat = np.concatenate([test.heat for test in tests])[order]
        arrays = {"items": np.sort(numbers), "heat": heat, "predictions": _as_array(predictions)}
        evaluation = _table(job, arrays, grid=encoding.grid)
    # A result that could not be loaded afterwards would be none.
    for commit in filter(None, (model, encoding.encoder, index, evaluation)):
        job.store.read(commit)

    partitions = {
        place: ["all"] if place.startswith("train/") else list(job.store.commits(place))
        for place in job.journal.shelves
    }
    partitions[encoding.extraction.shelf] = [each.partition for each in encoding.extraction.commits]
    partitions[encoding.shelf] = [each.partition for each in encoding.commits.values()]
    job.store.put(PREDICTIONS, table)
    record = Record(summary, model, encoding.encoder, index, evaluation, partitions)
    record.save(job.store)
    job.journal.earlier = []
    return record


def read_entries(store: Store, record: Record) -> list[Entry]:
    """Every item of the run, in the order of its source."""
    return msgspec.json.decode(store.read(record.index)["entries"].tobytes(), type=list[Entry])


def read_evaluation(
    store: Store, record: Record
) -> tuple[list[Prediction], np.ndarray, np.ndarray]:
    """The test predictions, the number of each one's entry, and each one's heat by cell."""
    if record.evaluation is None:
        return [], np.arange(0), np.empty((0, 0))
    arrays = store.read(record.evaluation)
    predictions = msgspec.json.decode(arrays["predictions"].tobytes(), type=list[Prediction])
    return predictions, arrays["items"], arrays["heat"]


def _table(job: Job, arrays: Arrays, **facts: Any) -> Commit:
    place = shelf("tables", arrays, facts)
    return job.use(place).get("all") or job.store.write(place, "all", arrays, **facts)


def _as_array(value: object) -> np.ndarray:
    return np.frombuffer(msgspec.json.encode(value), np.uint8)


def _entries(encoding: Encoding) -> list[Entry]:
    extraction, entries = encoding.extraction, []
    for number, (item, count) in enumerate(
        zip(extraction.items, extraction.counts.tolist(), strict=True)
    ):
        entry = Entry(item.id, without_secrets(item.url), item.label, count)
        if count:
            source, row = (
                extraction.commits[extraction.partition[number]],
                int(extraction.row[number]),
            )
            entry.extent, entry.extracted = source.facts["extents"][row], (source.partition, row)
            entry.encoded = encoding.commits[source.partition].partition, int(encoding.row[number])
        entries.append(entry)
    return entries
