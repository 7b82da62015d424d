"""Training the latent SVM: the workers hold the codes and search them, and the centre solves."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from distrep.cluster.in_process import fits_here
from distrep.cluster.packs import Pack
from distrep.encoding.codes import Codes
from distrep.errors import InputError
from distrep.learning.lanes import Weights
from distrep.learning.learners import LatentLearner
from distrep.learning.search import Found, Searcher
from distrep.learning.solver import Examples, State
from distrep.learning.windows import WindowSpace
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.job import Job
from distrep.ragged import grouped, ungrouped
from distrep.settings import Recipe
from distrep.store.store import Commit, DamagedError

_CHECKPOINT_SECONDS = 10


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
        # Beside its codes, an item has a norm for each box, and in a pass a score for each class.
        extra_bytes = 4 * (len(space.tables.boxes) + int(labels.max()) + 1)
        sizes = [part.nbytes + extra_bytes * len(part.rows) for part in parts]
        self._held = job.cluster.hold(partial(_load, space), parts, sizes)
        self.ahead = self._held.ahead
        self._members = members
        self._labels = labels
        self._part = ungrouped([np.full(len(some), n) for n, some in enumerate(members)], members)
        self._places: _Places | None = None

    def search(self, weights: Weights, window_count: int, imputed: np.ndarray) -> Found:
        def argument(items: np.ndarray) -> tuple:
            return window_count, self._labels[items], imputed[items]

        return Found(*self._in_item_order(_loss_augmented, argument, weights))

    def scores(self, weights: Weights) -> np.ndarray:
        return self._in_item_order(_best_windows, lambda _: None, weights)[0]

    def box_rows(self, items: np.ndarray, boxes: np.ndarray) -> tuple[Codes, np.ndarray]:
        # Asked for part by part, the answers are usually in order, which spares a copy.
        where, (parts, pairs) = self._where(), grouped(self._part[items])
        arguments: dict[int, dict[int, tuple]] = defaultdict(dict)
        for part, some in zip(parts, pairs, strict=True):
            arguments[where.pack[part]][part] = where.row[items[some]], boxes[some]
        answers = self._held.map(_box_rows, arguments, None).values()
        found = {part: answer for some in answers for part, answer in some.items()}
        sums, scales = zip(*(found[part] for part in parts), strict=True)
        joined, back = Codes.join(sums), np.argsort(np.concatenate(pairs))
        in_order = (np.diff(back) == 1).all()
        return joined if in_order else joined.take(back), np.concatenate(scales)[back]

    def _in_item_order(
        self,
        task: Callable[..., Sequence[np.ndarray]],
        argument: Callable[[np.ndarray], Any],
        weights: Weights,
    ) -> list[np.ndarray]:
        members = self._where().members
        found = self._held.map(task, dict(enumerate(map(argument, members))), weights)
        columns = zip(*(found[number] for number in range(len(members))), strict=True)
        return [ungrouped(column, members) for column in columns]

    def _where(self) -> "_Places":
        packs = self._held.packs()
        if not self._places or self._places.packs != packs:
            self._places = _Places(packs, self._members)
        return self._places


class _Places:
    """Each part's pack, each pack's items, and each item's row there."""

    def __init__(self, packs: Sequence[Pack], part_members: list[np.ndarray]) -> None:
        self.packs = packs
        self.pack = {part: number for number, pack in enumerate(packs) for part in pack}
        self.members = [np.concatenate([part_members[part] for part in pack]) for pack in packs]
        self.row = ungrouped([np.arange(len(some)) for some in self.members], self.members)


def _load(space: WindowSpace, parts: list[CodedPart]) -> Searcher:
    return Searcher(Codes.join([part.load() for part in parts]), space)


def _loss_augmented(searcher: Searcher, arguments: tuple, weights: Weights) -> Found:
    return searcher.loss_augmented(weights, *arguments)


def _best_windows(searcher: Searcher, _: None, weights: Weights) -> Sequence[np.ndarray]:
    return searcher.best_windows(weights)


def _box_rows(searcher: Searcher, requests: dict[int, tuple], _: None) -> dict[int, tuple]:
    return {part: searcher.box_rows(*request) for part, request in requests.items()}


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
