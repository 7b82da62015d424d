"""`distrep.run`, which the command line calls too, and the run that it returns."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from distrep.cluster.choice import ClusterChoice, OnDemand
from distrep.errors import InputError
from distrep.outages import outages_told
from distrep.pipeline.flow import run_job
from distrep.pipeline.job import Job, Progress, Silent
from distrep.pipeline.model import Model
from distrep.pipeline.outputs import read_evaluation
from distrep.pipeline.predictions import Prediction
from distrep.pipeline.records import Record, Summary
from distrep.pipeline.request import make_request
from distrep.predictor import Predictor
from distrep.report.page import update_report
from distrep.store.store import Store

if TYPE_CHECKING:
    from distrep.pipeline.arrays import Descriptors, ItemCodes


@dataclass(frozen=True)
class Run:
    """A finished run. Its results stay its own when a later run shares the store.

    Attributes
    ----------
    summary : Summary
        All that `distrep run --json` prints, as attributes. `to_dict` gives it as a dictionary.
    """

    store: Store
    summary: Summary
    record: Record | None = None
    extractor: Callable[[str], Any] | str | None = None

    def __fspath__(self) -> str:
        return self.store.url

    def __repr__(self) -> str:
        return f"Run({str(self.store)!r}, mean_class_accuracy={self.mean_class_accuracy})"

    @property
    def mean_class_accuracy(self) -> float | None:
        """On the test items, or None if there were none."""
        return self.summary.mean_class_accuracy

    @property
    def model_digest(self) -> str | None:
        return self.summary.model_digest

    @property
    def model(self) -> Predictor:
        model = Model.read(self.store, self._trained.model, self._trained.encoder)
        return Predictor(model, self.extractor)

    @property
    def predictions(self) -> list[Prediction]:
        """For the test items, in the order of the source."""
        return read_evaluation(self.store, self._trained)[0]

    def descriptors(self) -> "Descriptors":
        """Every item's descriptors and positions, as Dask arrays."""
        from distrep.pipeline.arrays import open_descriptors  # It loads dask.array.

        return open_descriptors(self.store, self._trained)

    def codes(self, *, sparse: bool = False) -> "ItemCodes":
        """As a Dask array of (items, cells, dimensions), or a SciPy matrix with a row an item."""
        from distrep.pipeline.arrays import code_matrix, open_codes

        return (code_matrix if sparse else open_codes)(self.store, self._trained)

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.summary)

    @property
    def _trained(self) -> Record:
        if self.record is None:
            raise InputError(f"{self.store}: this run stopped before it had a trained model")
        return self.record


def open_run(store: str | os.PathLike[str]) -> Run:
    """The last run that trained a model in a store."""
    with outages_told(os.fspath(store)):
        opened = Store.open(store)
        record = Record.required(opened)
        return Run(opened, record.summary, record)


def run(
    source: Any,
    store: str | os.PathLike[str],
    recipe: str | os.PathLike[str] = "latent",
    *,
    settings: Mapping[str, Any] | None = None,
    folds: int | str | None = None,
    until: str = "report",
    update: bool = False,
    retry_failed: bool = False,
    extractor: Callable[[str], Any] | str | None = None,
    client: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Run:
    """Train a model on labelled items and test it. Calling again with the same store resumes.

    Parameters
    ----------
    source : path, URL, DataFrame or list
        A folder of class folders, a CSV manifest, a table with a manifest's columns, or a list of
        (path, label) pairs.
    store : path or URL
        An earlier run's store, or a place where there is nothing.
    recipe : str or path
        A built-in recipe's name, or a TOML file.
    settings : dict, optional
        Applied on top of the recipe, such as `{"anchors.count": 2048}`.
    folds : int or "groups", optional
        Cross-validate, and keep a model that is trained on all items.
    until : "extract", "sample", "encode", "train", "predict" or "report"
        The last stage to run.
    update : bool
        Keep the last run's anchors, encode only new items, and start from its model.
    retry_failed : bool
        Read again the unchanged files that failed before.
    extractor : function or its name, optional
        From a file's path to its descriptors, or to (descriptors, positions).
    client, workers, scheduler, cluster : optional
        At most one: a Dask `Client`, the size of a local cluster (0 works in this process), a
        scheduler's address, or a TOML file that describes a cluster to start. By default each
        core gets a worker, or for a small job a thread.
    progress : optional
        Told how far each stage has come.

    Raises
    ------
    InputError
        If the call or the input is wrong.
    DistrepError
        If the job failed. What was finished is kept.
    """
    choice = ClusterChoice(client, workers, scheduler, cluster)
    settings = {**(settings or {}), **({} if folds is None else {"split.folds": folds})}
    request = make_request(
        source, recipe, settings, extractor, until=until, update=update, retry_failed=retry_failed
    )
    with outages_told(os.fspath(store)):
        opened = Store.create(store)
    urls = [item.url for item in request.listing.items]
    with outages_told(), closing(OnDemand(choice, urls, opened)) as connected:
        job = Job(opened, connected, progress or Silent())
        summary = run_job(job, request)
        update_report(opened, write=request.reaches("report"))
    return Run(opened, summary, job.record, extractor or request.recipe.features.extractor)
