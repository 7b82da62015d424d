"""What the benchmarks share: where the real data is, and how a call or a command is timed."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Row(NamedTuple):
    """distrep's seconds for some work, and those of its peers or baselines, by name."""

    feature: str
    input: str
    seconds: float
    others: dict[str, float]
    note: str = ""


def data_folder():
    folder = Path(os.environ.get("DISTREP_DATA", ""))
    if not (folder / "scene15").is_dir():
        print("skipped: DISTREP_DATA must name the folder that docs/measurements.md describes")
        sys.exit()
    return folder.resolve()


def skipped(what):
    print(f"skipped: {what}", file=sys.stderr)


def cpu_seconds(call):
    """A call's processor time, and its result."""
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def raced(ours, others, budget=2.0):
    """The least time of our call, and of each of the others.

    They take turns, so that a slow spell falls on all alike: twice, and on until `budget` seconds
    are spent. One that is far behind the fastest of the others drops out.
    """
    calls, best, began = {None: ours, **others}, {}, time.perf_counter()
    for turn in range(200):
        for name, call in calls.items():
            best[name] = min(cpu_seconds(call)[0], best.get(name, float("inf")))
        if turn and time.perf_counter() - began > budget:
            break
        bar = max(3 * min(best[name] for name in others), budget)
        calls = {name: call for name, call in calls.items() if name is None or best[name] < bar}
    return best.pop(None), best


class Measured(NamedTuple):
    """A command's wall time, its output, and its peak memory in bytes.

    `centre` is the command's own process, `largest` the largest of those that it started, and
    `together` the peak of their sum, with shared pages counted once.
    """

    seconds: float
    printed: bytes
    centre: int
    largest: int
    together: int

    @property
    def output(self):
        return json.loads(self.printed)


def measure(*command):
    peaks, sums, ended = {}, [0], threading.Event()

    def watch():
        while not ended.wait(0.5):
            with suppress(OSError, TypeError, psutil.Error):
                family = [process, *process.children(recursive=True)]
                sums.append(sum(_bytes(each, "smaps_rollup", "Pss") for each in family))
                peaks.update({each.pid: _bytes(each, "status", "VmHWM") for each in family})

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        process, watcher = psutil.Process(child.pid), threading.Thread(target=watch)
        watcher.start()
        child.wait()
        seconds = time.perf_counter() - began
        ended.set()
        watcher.join()
        output.seek(0), errors.seek(0)
        if child.returncode:
            sys.exit(f"failed: {' '.join(child.args)}\n{errors.read().decode()[-2000:]}")
        centre = peaks.pop(child.pid, 0)
        return Measured(seconds, output.read(), centre, max(peaks.values(), default=0), max(sums))


def quickest(command, *arguments, repeats=3):
    return min((command(*arguments) for _ in range(repeats)), key=lambda run: run.seconds)


def python(code, *arguments):
    return measure(sys.executable, "-c", code, *arguments)


def distrep(*arguments):
    return measure(sys.executable, "-m", "distrep", *arguments)


def _bytes(process, file, field):
    text = Path(f"/proc/{process.pid}/{file}").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", text)[1])
