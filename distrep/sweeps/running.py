"""Running every combination in one store and on one cluster.

Nothing here plans what to share. Each stage is filed under just the settings that it depends on,
so a combination finds whatever an earlier one, or an earlier run, has left.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial, reduce
from typing import Any

from distrep.cluster.choice import ClusterChoice, OnDemand
from distrep.errors import InputError
from distrep.outages import outages_told
from distrep.pipeline.flow import run_job
from distrep.pipeline.job import Job, Progress, Silent
from distrep.pipeline.recipes import flattened
from distrep.pipeline.request import Request, make_request
from distrep.pipeline.splits import uses_own_split
from distrep.sources.files import without_secrets
from distrep.store.outputs import PROBLEMS, RECORD, check_destination, write_output
from distrep.store.store import Store
from distrep.sweeps.grid import Grid, combinations
from distrep.sweeps.table import PLOT, TABLE, Row, Sweep, described

logger = logging.getLogger(__name__)


class _SharedStages(Store):
    """A store as a sweep uses it. The files at its top speak for the last run, and stay."""

    def put(self, name: str, data: bytes) -> None:
        if "/" in name or (name == PROBLEMS and RECORD not in self.names("")):
            super().put(name, data)


def sweep(
    source: Any,
    store: str | os.PathLike[str],
    vary: Grid | Sequence[Grid],
    *,
    recipe: str | os.PathLike[str] = "latent",
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    folds: int | str | None = None,
    retry_failed: bool = False,
    extractor: Callable[[str], Any] | None = None,
    client: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Train and test under every combination of some settings. Calling again resumes.

    The store's own model, if it has one, stays as it is. To make a combination the store's model,
    call `distrep.run` with its settings, which finds all the work done.

    Parameters
    ----------
    vary : dict, or list of dicts
        The values of each setting, such as `{"train.c": [1, 10]}`. Several keys make a grid, and
        the first is the plot's axis. A list of grids is run one after another.
    out : folder, optional
        For `sweep.csv` and `sweep.png`. By default, `sweep` in the store.
    source, store, recipe, settings, and the rest
        As for `distrep.run`.

    Raises
    ------
    InputError
        If any combination is wrong, before work starts on the first.
    """
    choice = ClusterChoice(client, workers, scheduler, cluster)
    fixed = dict(flattened(settings or {})) | ({} if folds is None else {"split.folds": folds})
    chosen = combinations(vary)
    keys = list(dict.fromkeys(key for combination in chosen for key in combination))
    if both := [key for key in keys if key in fixed]:
        raise InputError(f"{both[0]} is both set and varied")
    source = list(source) if isinstance(source, Iterator) else source
    request_for = partial(make_request, source, recipe, extractor=extractor, listings={})
    requests = [
        # Failed files are read again once, not for every combination.
        request_for(fixed | each, until="predict", retry_failed=retry_failed and not number)
        for number, each in enumerate(chosen)
    ]
    if not all(map(_has_tests, requests)):
        raise InputError("a sweep compares accuracies, so it needs test items: try --folds")
    folder = os.fspath(out or f"{os.fspath(store).rstrip('/')}/sweep").rstrip("/")
    inputs = [os.fspath(source)] if isinstance(source, str | os.PathLike) else []
    for name in TABLE, PLOT:
        check_destination(f"{folder}/{name}", inputs)

    with outages_told(os.fspath(store)):
        shared = _SharedStages(Store.create(store).url)
    urls = [item.url for item in requests[0].listing.items]
    found = Sweep(keys, [], without_secrets(folder))
    with outages_told(), closing(OnDemand(choice, urls, shared)) as connected:
        for number, (combination, request) in enumerate(zip(chosen, requests, strict=True), 1):
            logger.info("%d of %d: %s", number, len(chosen), described(combination))
            summary = run_job(Job(shared, connected, progress or Silent()), request)
            if summary.mean_class_accuracy is None:
                raise InputError(f"a sweep needs test items, and the split is {summary.split}")
            used = {key: reduce(dict.__getitem__, key.split("."), summary.settings) for key in keys}
            found.rows.append(Row(used, summary))
            write_output(f"{folder}/{TABLE}", found.to_csv())

    from distrep.sweeps.plot import plot_png  # Workers import this module, and need no matplotlib.

    write_output(f"{folder}/{PLOT}", plot_png(found))
    return found


def _has_tests(request: Request) -> bool:
    split, items = request.recipe.split, request.listing.items
    if uses_own_split(items, split):
        return any(item.split == "test" for item in items)
    return split.test_share != 0
