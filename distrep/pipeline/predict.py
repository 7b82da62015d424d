"""Applying a model to new items. Descriptors and codes are not kept, only the verdicts."""

from collections.abc import Sequence

import msgspec

from distrep.cluster.base import Cluster
from distrep.errors import UnreadableError
from distrep.pipeline.chunks import identified_chunks, task_chunks
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.identify import Identified, identify, refuse_changed
from distrep.pipeline.job import Job, Progress
from distrep.pipeline.model import Model
from distrep.pipeline.predictions import Verdict
from distrep.sources.items import Item
from distrep.store.digests import fingerprint
from distrep.store.store import shelf

_VERSION = 2
_USUAL_BYTES = 2**19  # of a file that has not been looked at


def predict_items(
    items: Sequence[Item], model: Model, describer: Describer, cluster: Cluster, progress: Progress
) -> list[Verdict]:
    chunks = task_chunks(items, [item.url for item in items], [_USUAL_BYTES] * len(items))
    parts = [[items[number] for number in chunk] for chunk in chunks]
    verdicts: dict[int, Verdict] = {}
    progress.start("predict", len(items), "items")
    # A lone file has no neighbours to protect from its decoder.
    for number, some in cluster.map(_verdicts, parts, model, describer, len(items) > 1):
        verdicts |= dict(zip(chunks[number], some, strict=True))
        progress.advance(len(some))
    return [verdicts[number] for number in range(len(items))]


def predict_resumably(
    job: Job, items: Sequence[Item], model: Model, describer: Describer
) -> list[Verdict]:
    """Verdicts are stored by the item's content, so that only new and failed files are read."""
    identified = identify(job, items)
    with job.stage("predict") as tally:
        place = shelf("verdicts", _VERSION, model.digest, describer.fingerprint)
        known: dict[str, Verdict] = {}
        for commit in job.use(place, len(items)).values():
            known |= msgspec.convert(commit.facts["verdicts"], dict[str, Verdict])
            tally.partitions_reused += 1
        todo = {e.key: e for e in identified if isinstance(e, Identified) and e.key not in known}
        chunks = identified_chunks(list(todo.values()))
        for _, found in job.map(
            _checked_verdicts, chunks, list(map(len, chunks)), model, describer
        ):
            known |= found
            if done := {key: each for key, each in found.items() if each.status != "failed"}:
                job.store.write(place, fingerprint(list(done)), {}, items=len(done), verdicts=done)
            tally.partitions_computed += 1
    return [
        model.verdict(e) if isinstance(e, UnreadableError) else known[e.key] for e in identified
    ]


def _verdicts(
    items: list[Item], model: Model, describer: Describer, isolate: bool
) -> list[Verdict]:
    return [model.verdict(outcome) for outcome in describer(items, isolate=isolate)]


def _checked_verdicts(
    chunk: list[Identified], model: Model, describer: Describer
) -> dict[str, Verdict]:
    verdicts = _verdicts([each.item for each in chunk], model, describer, True)
    refuse_changed(chunk)
    return {each.key: verdict for each, verdict in zip(chunk, verdicts, strict=True)}
