"""Time every feature beside its fastest peer, or a baseline, and print a Markdown table.

Functions and estimators get one thread and are timed by the processor's clock. Commands and
`distrep.run` get the whole machine, and are timed from start to exit. The ratio is the other's time
over distrep's, so a baseline that does less than distrep, such as decoding, gives less than 1.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from threadpoolctl import threadpool_limits

from benchmarks.common import Row, data_folder

PARTS = (
    *("sift", "search", "approximate", "kmeans", "em", "solver", "structural", "estimators"),
    *("jobs", "commands", "video", "deep"),
)


def duration(seconds):
    unit, length = ("s", 1) if seconds >= 1 else ("ms", 1e-3)
    return f"{seconds / length:.3g} {unit}"


def line(row: Row):
    fastest, *others = sorted(row.others, key=row.others.get)
    notes = [row.note] + [f"{name}: {row.others[name] / row.seconds:.3g}" for name in others]
    ratio = f"{row.others[fastest] / row.seconds:.3g}"
    cells = row.feature, row.input, duration(row.seconds), fastest, ratio
    return "| " + " | ".join([*cells, "; ".join(filter(None, notes))]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--script", help="the whole job's peer: see benchmarks/speed/jobs.py")
    parser.add_argument("--folder", type=Path, help="keeps the inputs and the peers' indexes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{min(unknown)}'")
    data_folder()
    print("| feature | input | distrep | beside | ratio | notes |\n|---|---|--:|---|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        setting = SimpleNamespace(folder=folder, script=options.script)
        for part in options.parts or PARTS:
            module = import_module(f"benchmarks.speed.{part}")
            with threadpool_limits(1):
                for row in module.rows(setting):
                    print(line(row), flush=True)


main()
