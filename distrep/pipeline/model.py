"""A trained model: a card of settings and names, and arrays of numbers. There are no pickles."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from distrep.encoding.codes import Codes
from distrep.encoding.encoder import Encoder, arrays_under, grid_for
from distrep.errors import UnreadableError
from distrep.events.habits import Habits
from distrep.learning.calibration import Calibration
from distrep.learning.intersection import IntersectionClassifier
from distrep.learning.linear import Decisions, LinearClassifier
from distrep.learning.windows import WindowSpace
from distrep.pipeline.describe.description import Description, Layout, Outcome
from distrep.pipeline.predictions import Verdict
from distrep.settings import Encode, Features, Train
from distrep.sources.networks import split_name
from distrep.store.digests import array_digest, fingerprint
from distrep.store.store import Arrays, Commit, Store


class Card(msgspec.Struct, frozen=True):
    """Only a model of motion in video has `habits`, which a scan needs."""

    features: Features
    encode: Encode
    train: Train
    layout: Layout
    classes: list[str]
    background: str | None
    habits: Habits | None = None

    @property
    def space(self) -> WindowSpace:
        return WindowSpace.of(self.train, grid_for(self.encode, self.layout.axes))


def is_part_of_model(name: str) -> bool:
    """A commit also holds the solver's state, from which a later run can start."""
    return not name.startswith("solver.")


def model_digest(card: Card, encoder_digests: Mapping[str, str], arrays: Arrays) -> str:
    """Covers all that decides a prediction, and no path, time or setting that does not."""
    network, version = split_name(card.features.model)
    extractor = card.features.extractor and "own"
    features = msgspec.structs.replace(card.features, model=version or network, extractor=extractor)
    digests = {name: array_digest(a) for name, a in arrays.items() if is_part_of_model(name)}
    described = features, card.encode, card.space, card.classes, card.background, card.habits
    return fingerprint(described, encoder_digests, digests)


@dataclass(frozen=True)
class Judge:
    """The half of a model that goes from codes to verdicts."""

    card: Card
    arrays: Arrays

    @staticmethod
    def read(store: Store, commit: Commit, names: Iterable[str] | None = None) -> "Judge":
        arrays = store.read(
            commit, filter(is_part_of_model, commit.digests) if names is None else names
        )
        return Judge(msgspec.convert(commit.facts["card"], Card), arrays)

    @cached_property
    def classifier(self) -> LinearClassifier | IntersectionClassifier:
        arrays = arrays_under("classifier", self.arrays)
        if self.card.train.classifier == "linear":
            return LinearClassifier(self.card.space, arrays["weights"])
        return IntersectionClassifier.from_arrays(self.card.space, arrays)

    @cached_property
    def calibration(self) -> Calibration | None:
        arrays = arrays_under("calibration", self.arrays)
        return Calibration(**arrays) if arrays else None

    def verdicts(self, decisions: Decisions, extents: np.ndarray) -> list[Verdict]:
        """`extents` is (items, axes, 2). The background class gets no box."""
        classes, scores = self.card.classes, decisions.scores.astype(np.float64)
        starts, ends = extents[..., :1], extents[..., 1:]
        boxes = starts + decisions.boxes[:, : extents.shape[1]] * (ends - starts)
        chances = self.calibration.probabilities(scores) if self.calibration else scores[:, :0]
        verdicts = []
        for best, own, box, odds in zip(scores.argmax(axis=1), scores, boxes, chances, strict=True):
            edges = [] if classes[best] == self.card.background else box.ravel().tolist()
            verdicts.append(Verdict("ok", classes[best], own[best].item(), edges, odds.tolist()))
        return verdicts

    def without_evidence(self, reason: str | None) -> Verdict:
        """For an item that failed, or that has no descriptors and so can only be background."""
        return (
            Verdict("failed", reason=reason) if reason else Verdict("empty", self.card.background)
        )


@dataclass(frozen=True)
class Model:
    """The whole way from descriptors to verdicts."""

    judge: Judge
    encoder_arrays: Arrays
    digest: str

    @staticmethod
    def read(store: Store, model: Commit, encoder: Commit) -> "Model":
        return Model(Judge.read(store, model), store.read(encoder), model.facts["digest"])

    def fresh(self) -> "Model":
        """A copy with nothing cached, to send to another process."""
        return Model(Judge(self.card, self.judge.arrays), self.encoder_arrays, self.digest)

    @property
    def card(self) -> Card:
        return self.judge.card

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.from_arrays(self.card.encode, self.encoder_arrays)

    def verdict(self, outcome: Outcome) -> Verdict:
        if isinstance(outcome, UnreadableError):
            return self.judge.without_evidence(str(outcome))
        if not len(outcome.values):
            return self.judge.without_evidence(None)
        if outcome.layout != self.card.layout:
            reason = f"its descriptors have {outcome.layout}, but the model's {self.card.layout}"
            return self.judge.without_evidence(reason)
        decisions = self.judge.classifier.decide(self.codes(outcome))
        return self.judge.verdicts(decisions, outcome.extent[np.newaxis])[0]

    def codes(self, description: Description) -> Codes:
        return self.encoder(description.values, description.places).codes
