"""The commands of examples/video/README.md, on generated folders laid out like the real sets."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from making_scenes import MOTIONS, Act, write_scene, write_virat_events

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = re.findall(r"^distrep .*", (EXAMPLES / "video" / "README.md").read_text(), re.MULTILINE)
# The same protocols, for sets of a few dozen clips.
SMALLER = {
    "kth": "split.groups=3 split.repeats=2",
    "youtube": "split.per_class=3 split.groups=3 split.repeats=2 source.classes=3",
    "aerial": "split.folds=2",
    "adl": "anchors.count=32",
    "virat": "anchors.count=256",
}
NAMES = {
    "kth": "KTH/person0{n}_{action}_d1_uncomp.avi",
    "youtube": "YOUTUBE/{action}/v_{action}_0{n}/v_{action}_0{n}_01.mp4",
    "aerial": "AERIAL/{action}/{n}.mp4",
    "adl": "ADL/{action}/{action}S{n}R1.avi",
}


def write_set(folder, name):
    if name == "virat":
        for n, place in enumerate(["VIRAT"] * 3 + ["UNSEEN"]):
            acts = [Act(label, 3 * k, 3 * k + 2, 40 + 9 * n, 50) for k, label in enumerate(MOTIONS)]
            path = folder / place / f"VIRAT_S_0{n}0000.mp4"
            write_scene(path, acts, 9, size=(160, 120), seed=5 * n)
            write_virat_events(path.with_suffix(".viratdata.events.txt"), acts)
        return
    for kind, action in enumerate(["boxing", "jogging", "walking"]):
        for n in range(1, 5):
            act = Act(list(MOTIONS)[kind], 0, 2, 24 + 3 * n, 26 + 5 * n)
            path = folder / NAMES[name].format(n=n, action=action)
            write_scene(path, [act], 2, seed=10 * kind + n)


@pytest.mark.parametrize("name", SMALLER)
def test_the_commands_run_and_learn(tmp_path, name):
    write_set(tmp_path, name)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    commands = [shlex.split(line) for line in COMMANDS if f"runs/{name}" in line]
    for words in commands:
        if words[1] in ("run", "sweep"):
            words += [f"--set={each}" for each in SMALLER[name].split()]
        if words[1] != "report":
            words += ["--workers=0", "--json"]
        call = [sys.executable, "-m", *words]
        done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        if words[1] != "report":
            key = '"overall":[^}]*"recall"' if words[1] == "scan" else '"mean_class_accuracy"'
            figures = re.findall(key + r":([\d.]+)", done.stdout)
            assert max(map(float, figures)) > 0.7
    assert len(commands) > 1
