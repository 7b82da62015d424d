"""Kill workers and the client at random moments, and count the runs that end in the same model.

    python -m benchmarks.kills --runs 50

Each run is the default recipe on a small set of pasted digits, with two workers. One worker is
killed, and so is the client. The same job then resumes, with 0, 1 or 2 workers. Moments are
drawn among the job's progress reports, a stage first, so that short stages are hit too and no kill
is spent on start-up.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import distrep
from distrep.demo import MANIFEST, make_digits
from distrep.pipeline.train import linear

SETTINGS = {"anchors.count": 256}
STAGES = ("extract", "sample", "encode", "train", "predict")
LONGEST_DELAY = 0.02


class Killer:
    """A progress display that kills, a little after so many reports of a stage."""

    def __init__(self, kills: list[tuple[str, str, int, float]]) -> None:
        self.kills, self.reports, self.stage = kills, Counter[str](), ""
        self.timers: list[threading.Timer] = []

    def start(self, stage: str, total: int | None, unit: str) -> None:
        self.stage = stage

    def advance(self, amount: int, note: str = "") -> None:
        self.reports[self.stage] += 1
        for victim, stage, report, delay in self.kills:
            if (stage, report) == (self.stage, self.reports[stage]):
                self.timers.append(threading.Timer(delay, kill, [victim]))
                self.timers[-1].start()


def kill(victim: str) -> None:
    workers = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if "spawn_main" in " ".join(child.cmdline()):
                workers.append(child)
    if victim == "client" or workers:
        print(json.dumps({"killed": victim}), flush=True)
        (psutil.Process() if victim == "client" else random.choice(workers)).kill()


def job(folder: str, store: str, workers: int, kills: list) -> None:
    linear._CHECKPOINT_SECONDS = 0.1  # A job this small would never save one.
    killer = Killer(kills)
    source = Path(folder, MANIFEST)
    done = distrep.run(source, store, settings=SETTINGS, workers=workers, progress=killer)
    for timer in killer.timers:
        timer.join()
    print(json.dumps({"digest": done.model_digest, "reports": killer.reports}))


def attempt(*arguments: object) -> list[dict]:
    """What a job in a process of its own printed. Its orphans are left to race the next one."""
    with tempfile.TemporaryFile("w+") as printed:
        command = [sys.executable, __file__, "--job", json.dumps(arguments, default=os.fspath)]
        quiet = os.environ | {"PYTHONWARNINGS": "ignore:resource_tracker"}
        ended = subprocess.run(command, stdout=printed, env=quiet, check=False)
        if ended.returncode not in (0, -signal.SIGKILL):
            return [{"digest": "failed"}]
        printed.seek(0)
        return list(map(json.loads, printed))


def main(runs: int, seed: int) -> bool:
    draw, equal, killed = random.Random(seed), 0, Counter[str]()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "digits")
        make_digits(folder, classes=3, train=16, test=6)
        (undisturbed,) = attempt(folder, Path(scratch, "undisturbed"), 0, [])

        def moment(victim: str, stage: str) -> tuple[str, str, int, float]:
            report = draw.randint(1, undisturbed["reports"][stage])
            return victim, stage, report, draw.uniform(0, LONGEST_DELAY)

        for number in range(1, runs + 1):
            began, store = time.monotonic(), Path(scratch, f"run-{number}")
            stages = sorted(draw.choices(STAGES, k=2), key=STAGES.index)
            kills = list(map(moment, ("worker", "client"), stages))
            said = attempt(folder, store, 2, kills)
            if not any("digest" in line for line in said):
                said += attempt(folder, store, draw.choice((0, 1, 2)), [])
            killed.update(line["killed"] for line in said if "killed" in line)
            same = said[-1].get("digest") == undisturbed["digest"]
            equal += same
            print(
                f"run {number}: a worker in {stages[0]}, the client in {stages[1]}: "
                f"{'equal' if same else 'NOT EQUAL'}, {time.monotonic() - began:.0f} s",
                flush=True,
            )
    print(f"{killed['worker']} workers and {killed['client']} clients killed")
    print(f"{equal} of {runs} digests equal the undisturbed run's")
    return equal == runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        job(*options.job)
    else:
        sys.exit(not main(options.runs, options.seed))
