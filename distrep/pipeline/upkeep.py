"""Looking after a store: what it holds, whether that is sound, and what can go."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from distrep.pipeline.job import Job
from distrep.pipeline.records import Journal, Record, Summary
from distrep.store.outputs import RECORD
from distrep.store.store import Commit, DamagedError, Store

# Digests, splits and verdicts serve later jobs too, and a split cannot be made again.
_ALWAYS_KEPT = ("identify", "split", "verdicts", "scan")
_STAGE_FOLDERS = (
    *_ALWAYS_KEPT,
    *("extract", "duplicates", "sample", "encode", "train", "predict", "tables"),
)
# Only what distrep names is ever removed: a user may keep files of their own in a store.
_SHELF = re.compile(r"[0-9a-f]{32}")
_OWN_NAME = re.compile(r"\.?([0-9a-f]{32}(-\d+)?|all|copy|fit-\d+)(\.json)?(\.json|\.[0-9a-f]{12})")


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
    record = Record.of(store)
    journal = Journal.of(store) or Journal("finished" if record else "stopped", "the start")
    state = "killed" if journal.state == "started" and not journal.may_be_running else journal.state
    stages: dict[str, StageStatus] = {}
    for shelf, items in journal.shelves.items():
        stage = stages.setdefault(shelf.partition("/")[0], StageStatus())
        commits = store.commits(shelf).values()
        stage.partitions += len(commits)
        stage.nbytes += sum(commit.nbytes for commit in commits)
        if items:
            stage.items += items
            stage.items_done += min(sum(commit.facts.get("items", 0) for commit in commits), items)
    return Status(state, journal.stage, journal.error, stages, record.summary if record else None)


def verify(job: Job) -> tuple[int, list[str]]:
    """Read every commit against its digests. Returns their number, and what is wrong.

    A damaged commit is revoked, so that the next run computes it again.
    """
    store, record = job.store, Record.of(job.store)
    commits = [commit for shelf in _shelves(store) for commit in store.commits(shelf).values()]
    present, faults = {commit.record for commit in commits}, []
    if record:
        needed = [f"{shelf}/{name}" for shelf, names in record.partitions.items() for name in names]
        faults += [f"{name} is missing" for name in needed if f"{name}.json" not in present]
        commits += {each for each in record.commits if each.record in present} - set(commits)
    elif store.get(RECORD) is not None:
        faults.append(f"{RECORD} is damaged")
    return len(commits), sorted(faults + list(map(str, revoke_damaged(job, commits))))


def revoke_damaged(job: Job, commits: list[Commit]) -> list[DamagedError]:
    errors = []
    job.progress.start("verify", len(commits), "partitions")
    for _, error in job.cluster.map(_damage, commits, job.store):
        job.progress.advance(1)
        if error:
            errors.append(error)
            job.store.revoke(error.commit)
    return errors


def leftovers(store: Store) -> list[Leftover]:
    """What neither the last model nor a job that has been left unfinished since needs."""
    record, journal = Record.of(store), Journal.of(store)
    needed = record.partitions if record else {}
    named = {commit.group for commit in record.commits} if record else set()
    to_resume = journal.to_resume if journal else []
    # What a running job has not committed yet is not abandoned.
    busy = journal.shelves if journal and journal.may_be_running else {}
    found = []
    for shelf in _shelves(store):
        whole = not record or shelf in to_resume or shelf.startswith(_ALWAYS_KEPT)
        names = store.names(shelf)
        own = list(filter(_OWN_NAME.fullmatch, names))
        if not whole and shelf not in needed and own == names:
            found.append((shelf, "superseded"))
            continue
        commits = store.commits(shelf).values()
        committed = {name: commit for commit in commits for name in (commit.record, commit.group)}
        # Records sort first, so that an interrupted removal leaves no record without its group.
        for name in sorted(own, key=lambda name: not name.endswith(".json")):
            path = f"{shelf}/{name}"
            if shelf in busy or path in named:
                continue
            if path not in committed:
                found.append((path, "abandoned"))
            elif not whole and committed[path].partition not in needed.get(shelf, ()):
                found.append((path, "superseded"))
    return [Leftover(name, why, store.files.du(store.path(name))) for name, why in found]


def _shelves(store: Store) -> Iterator[str]:
    for stage in _STAGE_FOLDERS:
        yield from (f"{stage}/{name}" for name in store.names(stage) if _SHELF.fullmatch(name))


def _damage(commit: Commit, store: Store) -> DamagedError | None:
    try:
        for name in commit.digests:
            store.read(commit, [name])
    except DamagedError as error:
        return DamagedError(*error.args)
    return None
