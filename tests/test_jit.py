import os
import subprocess
import sys

KERNEL = """
import pathlib, sys, time
from distrep.jit import kernel

@kernel
def twice(number):
    return 2 * number

pathlib.Path(sys.argv[1]).touch()
while len(list(pathlib.Path().glob("ready-*"))) < 3:
    time.sleep(0.001)
print(twice(21), sum(twice.stats.cache_misses.values()))
"""


def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": "cache"}, "text": True}
    options["stdout"] = subprocess.PIPE
    processes = [
        subprocess.Popen([sys.executable, "script.py", f"ready-{n}"], **options) for n in range(3)
    ]
    printed = sorted(process.communicate(timeout=120)[0] for process in processes)
    assert printed == ["42 0\n", "42 0\n", "42 1\n"]
