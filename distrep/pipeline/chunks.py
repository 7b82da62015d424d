"""Dividing items into the tasks that read them. The division affects speed, and no result."""

from collections import Counter
from collections.abc import Sequence

from distrep.cluster.in_process import cores
from distrep.pipeline.describe.stretches import decoded_with
from distrep.pipeline.identify import Identified
from distrep.ragged import runs
from distrep.sources.items import Item

_ITEMS_PER_TASK = 128
_FILE_BYTES_PER_TASK = 2**25
_FEWEST_TASKS, _TASKS_PER_CORE = 8, 2


def task_chunks(
    items: Sequence[Item], files: Sequence[str], sizes: Sequence[float]
) -> list[list[int]]:
    """The numbers of each task's items. Those of one file stay together, and in order of time.

    Those that start in one stretch of a video are never parted, as each task would decode it.
    """
    order = sorted(range(len(items)), key=lambda n: (files[n], items[n].start or 0))
    fewest = max(_FEWEST_TASKS, _TASKS_PER_CORE * cores())
    most = min(-(-len(items) // fewest), _ITEMS_PER_TASK)

    def pass_of(at: int) -> object:
        return decoded_with(items[order[at]], files[order[at]])

    chunks: list[list[int]] = []
    for run in runs([sizes[number] for number in order], most, _FILE_BYTES_PER_TASK):
        start = run.start
        while 0 < start < run.stop and pass_of(start - 1) == pass_of(start):
            chunks[-1].append(order[start])
            start += 1
        if start < run.stop:
            chunks.append(order[start : run.stop])
    return chunks


def identified_chunks(todo: Sequence[Identified]) -> list[list[Identified]]:
    """In the order of their keys, which training follows. A file's items share its size."""
    todo = sorted(todo, key=lambda each: each.key)
    items, sharers = [each.item for each in todo], Counter(each.item.url for each in todo)
    sizes = [each.file_bytes / sharers[each.item.url] for each in todo]
    chunks = task_chunks(items, [each.file for each in todo], sizes)
    return [[todo[number] for number in chunk] for chunk in chunks]
