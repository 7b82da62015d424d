"""A trained model as users hold it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from distrep.cluster.choice import ClusterChoice
from distrep.errors import InputError
from distrep.outages import outages_told
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.describe.ready import extractor_name
from distrep.pipeline.job import Progress, Silent, resumable
from distrep.pipeline.model import Model
from distrep.pipeline.model_file import load_model, save_model
from distrep.pipeline.predict import predict_items, predict_resumably
from distrep.pipeline.predictions import Prediction
from distrep.settings import MIN_SCORE, Features
from distrep.sources.source import read_source

if TYPE_CHECKING:
    from distrep.pipeline.scan.results import Scan


@dataclass(frozen=True, repr=False)
class Predictor:
    """What `distrep.load` returns."""

    model: Model
    extractor: Callable[[str], Any] | str | None = None

    def __repr__(self) -> str:
        return f"Predictor({len(self.classes)} classes, digest={self.digest!r})"

    @property
    def classes(self) -> list[str]:
        return self.model.card.classes

    @property
    def digest(self) -> str:
        return self.model.digest

    @property
    def describer(self) -> Describer:
        """A model never names code to run, so one trained with an extractor is given it again."""
        features = self.model.card.features
        if _function_name(features.extractor) != _function_name(self.extractor):
            needs = f"the extractor {features.extractor}" if features.extractor else "no extractor"
            raise InputError(f"this model was trained with {needs}: predict with the same")
        return Describer.of(features, self.extractor)

    def predict(
        self,
        source: Any,
        *,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        workers: int | None = None,
        scheduler: str | None = None,
        cluster: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> list[Prediction]:
        """One prediction for each item, in order. A file that cannot be read is `failed`.

        Parameters
        ----------
        source : path, URL, DataFrame or list
            One file, a folder, a manifest, or a list of paths. Labels are not needed.
        store : path or URL, optional
            Keeps the results, so that another call reads only the files that are new or changed.
        client, workers, scheduler, cluster, progress : optional
            As for `distrep.run`.
        """
        choice = ClusterChoice(client, workers, scheduler, cluster)
        items, describer = read_source(source, labelled=False).items, self.describer
        progress = progress or Silent()
        with resumable(store, choice, [item.url for item in items], progress) as (connected, job):
            if job:
                verdicts = predict_resumably(job, items, self.model, describer)
            else:
                verdicts = predict_items(items, self.model, describer, connected, progress)
        return [Prediction.of(*pair, self.classes) for pair in zip(items, verdicts, strict=True)]

    def scan(
        self,
        videos: Any,
        *,
        truth: Any = None,
        rule: str = "virat",
        min_score: float = MIN_SCORE,
        timeout: float = Features().timeout,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        workers: int | None = None,
        scheduler: str | None = None,
        cluster: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> "Scan":
        """Find the events in untrimmed video. The result's `events` are rows like `predict`'s.

        Parameters
        ----------
        videos : path, URL or list of them
            Each is a video, or a folder or manifest of videos. Every file is scanned whole, once.
        truth : path, URL, DataFrame or list, optional
            A manifest of the true events, or VIRAT's events file or a folder of them. The result
            then has an `evaluation`.
        rule : "virat" or "strict"
            When an event matches a true one: see `distrep.events.matching`.
        min_score : float
            Weaker events are left out. A typical training item scores 1.
        timeout : float
            The seconds allowed for ten seconds of video, after which it fails.
        store, client, workers, scheduler, cluster, progress : optional
            As for `predict`. The store keeps weak events too, so `min_score` can change freely.
        """
        from distrep.pipeline.scan.flow import ScanRequest, run_scan  # It loads FFmpeg.

        choice = ClusterChoice(client, workers, scheduler, cluster)
        request = ScanRequest.of(self.model, videos, truth, rule, min_score, timeout)
        return run_scan(request, store, choice, progress or Silent())

    def draw(
        self, scan: "Scan", destination: str | os.PathLike[str], *, progress: Progress | None = None
    ) -> None:
        """Copy a scan's videos, with their events drawn on them, to an `.mp4` file or a folder."""
        from distrep.pipeline.scan.copies import copy_paths, draw_copies

        paths = copy_paths(os.fspath(destination), [video.item for video in scan.videos])
        draw_copies(scan.videos, paths, self.model.card.classes, progress or Silent())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, which `distrep.load` and `distrep predict` take."""
        save_model(self.model, path)


def _function_name(extractor: Callable[[str], Any] | str | None) -> str | None:
    return None if extractor is None else extractor_name(extractor).rpartition(":")[2]


def load(
    model: str | os.PathLike[str], *, extractor: Callable[[str], Any] | str | None = None
) -> Predictor:
    """Open the model in a run's store, or in a file that was exported from one.

    `extractor` is needed only for a model that was trained with the user's own.
    """
    with outages_told(os.fspath(model)):
        return Predictor(load_model(model), extractor)
