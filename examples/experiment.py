"""What the experiments share: their command line, and running one as a sweep."""

import argparse
import sys
from pathlib import Path

import distrep
from distrep.cli.options import parsed_settings
from distrep.cli.sweep import say_sweep
from distrep.cli.terminal import shown_progress
from distrep.sweeps.grid import parse_grid

SCENE15_SPLIT = {"split.per_class": 100, "split.repeats": 5}
BILEN = Path(__file__).parent / "recipes" / "bilen.toml"
WINDOWS = [
    {"train.windows": ["none"], "train.growth": [1]},  # the paper's BoF
    {"train.windows": ["pyramid"], "train.growth": [1], "train.levels": [2]},  # its SPM
    # A growth of 1 opens every window at once, and 3 lets the space grow.
    {"train.windows": ["crop", "split", "crop-uni-split", "crop-split"], "train.growth": [1, 3]},
]


def run_experiment(description, recipe, grids, split, read_folder=None):
    """Sweep `grids` on the data set that the command line names.

    A folder is split as the settings `split` say, and `read_folder` can list its items. A manifest
    is taken as it is.
    """
    name = Path(sys.argv[0]).stem
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data set's folder, or a manifest")
    parser.add_argument("--store", default=f"runs/{name}", help="default: %(default)s")
    parser.add_argument("--out", help="for the table and the plot; default: STORE/sweep")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE", help="change a setting")
    parser.add_argument(
        "--vary", action="append", default=[], metavar="KEY=V1,V2", help="try other values"
    )
    parser.add_argument("--workers", type=int, help="default: one a core")
    parser.add_argument("--scheduler", help="join this Dask scheduler")
    arguments = parser.parse_args()

    is_folder = arguments.data.is_dir()
    try:
        settings, others = parsed_settings(arguments.set), parse_grid(arguments.vary)
        own_split = any(key.startswith("split.") for key in settings)
        with shown_progress() as progress:
            found = distrep.sweep(
                read_folder(arguments.data) if is_folder and read_folder else arguments.data,
                arguments.store,
                [grid | others for grid in grids],
                recipe=recipe,
                settings=(split if is_folder and not own_split else {}) | settings,
                out=arguments.out,
                workers=arguments.workers,
                scheduler=arguments.scheduler,
                progress=progress,
            )
    except distrep.DistrepError as error:
        parser.exit(2 if isinstance(error, distrep.InputError) else 1, f"error: {error}\n")
    say_sweep(found)


def pictures_by_class(folder):
    """The (path, label) pairs of each sub-folder, largest class first."""
    classes = {
        each.name: [(str(path), each.name) for path in sorted(each.glob("[!.]*.*"))]
        for each in sorted(folder.resolve().iterdir())
        if each.is_dir()
    }
    return dict(sorted(classes.items(), key=lambda pair: -len(pair[1])))
