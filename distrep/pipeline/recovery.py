"""Running a job to its end: damaged results are made again."""

import logging
from collections import Counter
from collections.abc import Callable

from distrep.pipeline.job import Job
from distrep.pipeline.records import Summary
from distrep.pipeline.upkeep import revoke_damaged
from distrep.store.store import DamagedError

logger = logging.getLogger(__name__)


def with_recovery(job: Job, work: Callable[[], Summary]) -> Summary:
    """A damaged result is revoked, and `work` is called again, so that it computes that anew."""
    damaged: Counter[str] = Counter()
    while True:
        try:
            return work()
        except DamagedError as error:
            damaged[error.commit.record] += 1
            if damaged[error.commit.record] > 2:
                raise
            _recover(job, error)


def _recover(job: Job, first: DamagedError) -> None:
    """What damaged one partition has often damaged more, and one pass finds them all."""
    job.store.revoke(first.commit)
    others = list(job.store.commits(first.commit.shelf).values())
    for error in [first, *(revoke_damaged(job, others) if others else ())]:
        logger.warning("%s; computing it again", error)
    for tally in job.journal.stages.values():
        tally.partitions_reused = 0
