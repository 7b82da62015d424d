import os
import signal
import sys

import psutil
import pytest
from making_clusters import is_alive
from processes import running, until

from distrep.cluster.isolation import isolated_each
from distrep.errors import UnreadableError

# Sent by name, as real decoders are. Each "file" is an expression to evaluate.
decode = eval
CRASH = "__import__('os').kill(__import__('os').getpid(), 9)"
HANG_WITH_THE_GIL = "__import__('ctypes').PyDLL(None).sleep(600)"
OWN_ID = "__import__('os').getpid()"


def test_only_the_file_that_crashes_is_lost_from_its_batch():
    first, crashed, last = isolated_each(decode, ["1", CRASH, "3"], 60, batch=3)
    assert (first, last) == (1, 3)
    assert isinstance(crashed, UnreadableError)
    assert "crashed the decoder" in str(crashed)


def test_a_decoder_that_hangs_holding_the_gil_is_ended():
    (hung,) = isolated_each(decode, [HANG_WITH_THE_GIL], 0.2)
    assert str(hung) == "reading it took over 0.2 seconds"
    assert list(isolated_each(decode, ["2"], 1e300)) == [2]


def test_a_child_that_was_killed_between_files_costs_no_file():
    (child,) = isolated_each(decode, [OWN_ID], 60)
    os.kill(child, signal.SIGKILL)
    assert list(isolated_each(decode, ["1", "2"], 60)) == [1, 2]


def test_a_decoder_may_print_and_read():
    files = ["print('noise', flush=True)", "__import__('sys').stdin.read()", "3"]
    assert list(isolated_each(decode, files, 60)) == [None, "", 3]


def test_an_error_that_is_not_the_files_fault_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(isolated_each(decode, ["1 / 0"], 60))


def test_a_kept_child_sees_a_folder_added_to_the_path(tmp_path, monkeypatch):
    list(isolated_each(decode, ["1"], 60))
    (tmp_path / "latecomer.py").write_text("value = 5")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(isolated_each(decode, ["__import__('latecomer').value"], 60)) == [5]


def test_a_busy_child_ends_with_its_parent(tmp_path):
    busy = f"open('{tmp_path}/busy', 'w'), __import__('time').sleep(600)"
    script = f"from {isolated_each.__module__} import *; list(isolated_each(eval, [{busy!r}], 600))"
    with running(sys.executable, "-c", script, log=tmp_path / "log") as parent:
        until((tmp_path / "busy").exists, "the decoder")
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
        until(lambda: not is_alive(child), "the child to end", 30)
