"""Training the latent SVM: the workers hold the codes and search them, and the centre solves."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from distrep.cluster.in_process import fits_here
from distrep.encoding.codes import Codes
from distrep.errors import InputError
from distrep.learning.lanes import Weights
from distrep.learning.learners import LatentLearner
from distrep.learning.search import Found, Searcher
from distrep.learning.solver import Examples, State
from distrep.learning.windows import WindowSpace
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.job import Job
from distrep.ragged import grouped, runs, ungrouped
from distrep.settings import Recipe
from distrep.store.store import Commit, DamagedError

_CHECKPOINT_SECONDS = 10
# The search of a part reads all the weights. Where its codes are far smaller than those, cores
# only wait for the memory that they share, so partitions are held joined, up to this size.
_JOINED_BYTES, _FEWEST_JOINED = 2**22, 8


def latent_learner(
    job: Job,
    encoding: Encoding,
    items: np.ndarray,
    labels: np.ndarray,
    space: WindowSpace,
    recipe: Recipe,
    checkpoints: "StoredCheckpoints",
) -> LatentLearner:
    parts, members = encoding.parts(items)
    facts = parts[0].commit.facts
    _refuse_huge_weights(int(labels.max()) + 1, len(space.tables.gains), facts["dimensions"])
    held = HeldItems(job, parts, members, labels, space)
    item_bytes = sum(part.nbytes for part in parts) / len(items)
    shape = facts["anchor_count"], facts["dimensions"] // facts["anchor_count"]
    examples = Examples(
        labels, *shape, item_bytes, held.search, held.scores, held.box_rows, held.ahead
    )
    job.progress.start("train", None, "rounds")
    return LatentLearner(examples, space, recipe.train, recipe.seed, checkpoints)


def _refuse_huge_weights(classes: int, regions: int, dimensions: int) -> None:
    """The system would grant the memory, and kill the process once it was used."""
    nbytes = round(Weights.copies(classes) * 4 * classes * regions * dimensions)
    if not fits_here(nbytes):
        raise InputError(
            f"training {classes:,} classes on {regions:,} regions of {dimensions:,} dimensions "
            f"takes over {nbytes / 1e9:,.1f} GB, which is more memory than there is here: "
            "lower anchors.count or train.levels"
        )


class HeldItems:
    """The training items on the workers. Answers come back in item order, however they are held."""

    def __init__(
        self,
        job: Job,
        parts: list[CodedPart],
        members: list[np.ndarray],
        labels: np.ndarray,
        space: WindowSpace,
    ) -> None:
        norm_bytes = 4 * len(space.tables.boxes)
        sizes = [part.nbytes + norm_bytes * len(part.rows) for part in parts]
        joined = list(runs(sizes, max(len(parts) // _FEWEST_JOINED, 1), _JOINED_BYTES))
        self._held = job.cluster.hold(
            partial(_load, space), [parts[run] for run in joined], [sum(sizes[r]) for r in joined]
        )
        self.ahead = self._held.ahead
        self._members = members = [np.concatenate(members[run]) for run in joined]
        self._labels = labels
        self._part = ungrouped([np.full(len(some), n) for n, some in enumerate(members)], members)
        self._row = ungrouped([np.arange(len(some)) for some in members], members)

    def search(self, weights: Weights, window_count: int, imputed: np.ndarray) -> Found:
        arguments = [(window_count, self._labels[some], imputed[some]) for some in self._members]
        return Found(*self._in_item_order(_loss_augmented, arguments, weights))

    def scores(self, weights: Weights) -> np.ndarray:
        return self._in_item_order(_best_windows, [None] * len(self._members), weights)[0]

    def box_rows(self, items: np.ndarray, boxes: np.ndarray) -> tuple[Codes, np.ndarray]:
        numbers, places = grouped(self._part[items])
        requests = zip(numbers, places, strict=True)
        arguments = {number: (self._row[items[some]], boxes[some]) for number, some in requests}
        found = self._held.map(_box_rows, arguments, None)
        sums, scales = zip(*(found[number] for number in arguments), strict=True)
        joined, back = Codes.join(sums), np.argsort(np.concatenate(places))
        in_order = (np.diff(back) == 1).all()
        return joined if in_order else joined.take(back), np.concatenate(scales)[back]

    def _in_item_order(
        self, task: Callable[..., Sequence[np.ndarray]], arguments: list[Any], weights: Weights
    ) -> list[np.ndarray]:
        found = self._held.map(task, dict(enumerate(arguments)), weights)
        columns = zip(*(found[number] for number in range(len(arguments))), strict=True)
        return [ungrouped(column, self._members) for column in columns]


def _load(space: WindowSpace, parts: list[CodedPart]) -> Searcher:
    return Searcher(Codes.join([part.load() for part in parts]), space)


def _loss_augmented(searcher: Searcher, arguments: tuple, weights: Weights) -> Found:
    return searcher.loss_augmented(weights, *arguments)


def _best_windows(searcher: Searcher, _: None, weights: Weights) -> Sequence[np.ndarray]:
    return searcher.best_windows(weights)


def _box_rows(searcher: Searcher, arguments: tuple, _: None) -> tuple[Codes, np.ndarray]:
    return searcher.box_rows(*arguments)


class StoredCheckpoints:
    """Saves a state now and then. When that happens affects how much a restart repeats, no more."""

    def __init__(self, job: Job, shelf: str) -> None:
        self._job = job
        self._shelf = shelf
        self._saved: dict[str, Commit] = job.use(shelf)
        self._due = time.monotonic() + _CHECKPOINT_SECONDS

    def restore(self, fit: int) -> State | None:
        """A fit from the start ends the same, so a checkpoint that is gone is no fault."""
        if commit := self._saved.get(f"fit-{fit}"):
            with suppress(DamagedError):
                return State.from_arrays(self._job.store.read(commit))
        return None

    def offer(self, fit: int, state: State) -> None:
        now = state.history[-1]
        self._job.progress.advance(1, f"{now.windows:.0f} windows, gap {now.gap:.1%}")
        name = f"fit-{fit}"
        if time.monotonic() >= self._due or (state.done and name in self._saved):
            former = self._saved.get(name)
            self._saved[name] = self._job.store.write(self._shelf, name, state.to_arrays())
            if former:
                self._job.store.remove(former.group)
            self._due = time.monotonic() + _CHECKPOINT_SECONDS

    def discard(self) -> None:
        """Not the model, which a run that races this one may have committed meanwhile."""
        for name, commit in self._saved.items():
            if name.startswith("fit-"):
                self._job.store.revoke(commit)
