"""Looking after a store: what it holds, whether that is sound, and what can go."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from distrep.pipeline.job import Job
from distrep.pipeline.records import Journal, Record, Summary
from distrep.store.store import Commit, DamagedError, Store

# Digests, splits and verdicts serve later jobs too, and a split cannot be made again.
_ALWAYS_KEPT = ("identify", "split", "verdicts")
_STAGE_FOLDERS = (
    *_ALWAYS_KEPT,
    *("extract", "duplicates", "sample", "encode", "train", "predict", "tables", "scan"),
)


class StageStatus(Struct):
    """`items` is how many the stage needs, where it goes item by item."""

    partitions: int = 0
    nbytes: int = 0
    items_done: int = 0
    items: int = 0


class Status(Struct):
    """The latest job's state and stages, and the summary of the last run that trained a model."""

    state: str
    stage: str
    error: str | None
    stages: dict[str, StageStatus]
    summary: Summary | None


class Leftover(NamedTuple):
    name: str
    why: str
    nbytes: int


def status(store: Store) -> Status:
    journal, record = Journal.of(store) or Journal(), Record.of(store)
    stages: dict[str, StageStatus] = {}
    for shelf, items in journal.shelves.items():
        stage = stages.setdefault(shelf.partition("/")[0], StageStatus())
        commits = store.commits(shelf).values()
        stage.partitions += len(commits)
        stage.nbytes += sum(commit.nbytes for commit in commits)
        if items:
            stage.items += items
            stage.items_done += min(sum(commit.facts["items"] for commit in commits), items)
    return Status(
        journal.state, journal.stage, journal.error, stages, record.summary if record else None
    )


def verify(job: Job) -> tuple[int, list[str]]:
    """Read every commit against its digests. Returns their number, and what is wrong.

    A damaged commit is revoked, so that the next run computes it again.
    """
    store = job.store
    commits = [commit for shelf in _shelves(store) for commit in store.commits(shelf).values()]
    present = {commit.record for commit in commits}
    record = Record.of(store)
    needed = (
        [f"{s}/{p}.json" for s, names in record.partitions.items() for p in names] if record else []
    )
    faults = [f"{name.removesuffix('.json')} is missing" for name in needed if name not in present]
    job.progress.start("verify", len(commits), "partitions")
    for _, error in job.cluster.map(_damage, commits, store):
        job.progress.advance(1)
        if error:
            faults.append(str(error))
            store.revoke(error.commit)
    return len(commits), sorted(faults)


def leftovers(store: Store) -> list[Leftover]:
    """What neither the last model nor a job that has been started since needs."""
    record, journal = Record.of(store), Journal.of(store)
    needed = record.partitions if record else {}
    unfinished = journal.shelves if journal and journal.state != "finished" else {}
    found = []
    for shelf in _shelves(store):
        whole = not record or shelf in unfinished or shelf.startswith(_ALWAYS_KEPT)
        if not whole and shelf not in needed:
            found.append((shelf, "superseded"))
            continue
        commits = store.commits(shelf).values()
        committed = {name: commit for commit in commits for name in (commit.record, commit.group)}
        # Records sort first, so that an interrupted removal leaves no record without its group.
        for name in sorted(store.names(shelf), key=lambda name: not name.endswith(".json")):
            if not (commit := committed.get(f"{shelf}/{name}")):
                found.append((f"{shelf}/{name}", "abandoned"))
            elif not whole and commit.partition not in needed[shelf]:
                found.append((f"{shelf}/{name}", "superseded"))
    return [Leftover(name, why, store.files.du(store.path(name))) for name, why in found]


def _shelves(store: Store) -> Iterator[str]:
    """Only folders that distrep names: a user may keep files of their own in a store."""
    for stage in _STAGE_FOLDERS:
        yield from (f"{stage}/{name}" for name in store.names(stage) if len(name) == 32)


def _damage(commit: Commit, store: Store) -> DamagedError | None:
    try:
        for name in commit.digests:
            store.read(commit, [name])
    except DamagedError as error:
        return DamagedError(*error.args)
    return None
