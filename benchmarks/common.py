"""What the benchmarks share: where the real data is, and how a call is timed."""

import json
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image


def data_folder():
    folder = Path(os.environ.get("DISTREP_DATA", ""))
    if not (folder / "scene15").is_dir():
        print("skipped: DISTREP_DATA must name a folder that holds scene15/")
        sys.exit()
    return folder


def grey_pictures(name, count):
    """A fixed random choice from one of the data sets, and their labels."""
    paths = sorted((data_folder() / name).glob("*/*.jpg"))
    chosen = np.random.default_rng(0).permutation(paths)[:count]
    pictures = [np.asarray(Image.open(path).convert("L")) for path in chosen]
    return pictures, np.unique([path.parent.name for path in chosen], return_inverse=True)[1]


def cpu_seconds(call, repeats=3):
    """The least processor time of a few calls, and the last one's result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


class Measured(NamedTuple):
    """A command's wall time, its JSON output, and its peak memory in bytes.

    `centre` is the command's own process, `largest` the largest of those that it started, and
    `together` the peak of their sum, with shared pages counted once.
    """

    seconds: float
    output: dict
    centre: int
    largest: int
    together: int


def measure(*command, environment=None):
    began, peaks, together = time.perf_counter(), {}, 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, env=environment)
        while not ended(process):
            family = [process, *process.children(recursive=True)]
            with suppress(OSError, TypeError):
                together = max(together, sum(kilobytes(p, "smaps_rollup", "Pss") for p in family))
                peaks |= {each.pid: kilobytes(each, "status", "VmHWM") for each in family}
        seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        output.seek(0)
        centre = peaks.pop(process.pid, 0)
        memory = (1024 * each for each in (centre, max(peaks.values(), default=0), together))
        return Measured(seconds, json.load(output), *memory)


def ended(process):
    """Wait up to half a second."""
    with suppress(psutil.TimeoutExpired):
        process.wait(0.5)
    return process.returncode is not None


def kilobytes(process, file, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/{file}").read_text())[1])


def distrep(*arguments):
    return measure(sys.executable, "-m", "distrep", *arguments, "--json")
