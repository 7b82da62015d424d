"""What a run tells its user about single files."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from distrep.errors import DistrepError
from distrep.pipeline.extraction import Extraction
from distrep.pipeline.job import Job
from distrep.pipeline.predictions import csv_bytes
from distrep.pipeline.records import Problem, Summary
from distrep.sources.source import Listing
from distrep.store.outputs import PROBLEMS

_PROBLEMS_IN_SUMMARY = 50


def unread(extraction: Extraction, listing: Listing) -> list[Problem]:
    items, failures = extraction.items, extraction.failures
    failed = [Problem(items[number].path, "failed", why) for number, why in failures.items()]
    return failed + [Problem(path, "passed over", why) for path, why in listing.passed_over]


def leaks(extraction: Extraction, pairs: np.ndarray) -> list[Problem]:
    """Each pair is a test item of the source's own split, and a training item."""
    problems = []
    for tested, other in ((extraction.items[number] for number in pair) for pair in pairs):
        one_file = tested.path == other.path
        like = f"{tested.id} is like {other.id}" if one_file else f"like {other.path}"
        problems.append(Problem(tested.path, "duplicate across the split", like))
    return problems


def note_problems(job: Job, summary: Summary, problems: Sequence[Problem]) -> None:
    counts: Counter[str] = Counter()
    summary.problems = []
    for problem in problems:
        counts[problem.kind] += 1
        if counts[problem.kind] <= _PROBLEMS_IN_SUMMARY:
            summary.problems.append(problem)
    summary.problem_counts = dict(counts)
    rows = map(msgspec.structs.astuple, problems)
    job.store.put(PROBLEMS, csv_bytes(Problem.__struct_fields__, rows))


def refuse_past_budget(job: Job, extraction: Extraction, budget: float) -> None:
    items, failures = extraction.items, extraction.failures
    if len(failures) > budget * len(items):
        first = min(failures)
        raise DistrepError(
            f"{len(failures):,} of {len(items):,} items failed, past the budget in "
            f"source.max_failed. The first is {items[first].path}: {failures[first]}. "
            f"{job.store}/{PROBLEMS} lists them all"
        )
