"""Reading files in a child process, so that one that crashes or hangs takes nothing else with it.

Dask's workers may not use `multiprocessing`, so the child is a plain subprocess that answers
pickled calls on its pipes. It is kept for the next call, and ends when its parent does.
"""

import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from distrep.errors import DistrepError, UnreadableError

R = TypeVar("R")
T = TypeVar("T")

_PIPE_BYTES = 2**20
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
_idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()


def isolated_each(
    read: Callable[[T], R], files: Sequence[T], timeout: float | None, batch: int = 1
) -> Iterator[R | UnreadableError]:
    """`read(file)` for each file, or why it cannot be read. With no timeout, in this process.

    If a batch ends the child, its files are read again one by one, to find the culprit.
    """
    if timeout is None:
        yield from (_read_each(read, [file])[0] for file in files)
        return
    for first in range(0, len(files), batch):
        some = files[first : first + batch]
        try:
            outcomes: Iterable[R | UnreadableError] = _in_child(timeout, _read_each, read, some)
        except UnreadableError as error:
            outcomes = isolated_each(read, some, timeout) if len(some) > 1 else [error]
        yield from outcomes


def _read_each(read: Callable[[T], R], files: Sequence[T]) -> list[R | UnreadableError]:
    outcomes: list[R | UnreadableError] = []
    for file in files:
        try:
            outcomes.append(read(file))
        except UnreadableError as error:
            outcomes.append(error)
    return outcomes


def _in_child(timeout: float, function: Callable[..., R], *arguments: Any) -> R:
    """A first crash is forgiven, as its cause may be an earlier call or a signal from outside."""
    request = pickle.dumps((timeout, function, arguments))
    for fresh in (False, True):
        child = _start() if fresh else _idle_or_new()
        assert child.stdin
        assert child.stdout
        began = time.monotonic()
        try:
            child.stdin.write(request)
            child.stdin.flush()
            failed, outcome = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = _end(child)
            if time.monotonic() - began >= timeout:
                raise UnreadableError(f"reading it took over {timeout:g} seconds") from None
            continue
        except BaseException:
            _end(child)
            raise
        _idle.put(child)
        if failed:
            raise outcome
        return outcome
    raise UnreadableError(f"reading it crashed the decoder (exit status {status})")


def _idle_or_new() -> subprocess.Popen[bytes]:
    try:
        return _idle.get_nowait()
    except queue.Empty:
        return _start()


def _start() -> subprocess.Popen[bytes]:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pipesize=_PIPE_BYTES,
        env=os.environ
        | _ONE_THREAD
        | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    assert child.stdout
    if not child.stdout.read(1):
        raise DistrepError(f"the process for decoding did not start (exit status {_end(child)})")
    return child


def _end(child: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), child:
        child.kill()
    return child.wait()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the answers.
    with open(os.devnull, "w") as nowhere, suppress(EOFError, BrokenPipeError):  # noqa: PTH123
        answers.write(b"!")
        answers.flush()
        while True:
            timeout, function, arguments = pickle.load(sys.stdin.buffer)
            # This watchdog is a C thread, so it fires even while a decoder holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
            try:
                answer: tuple[bool, Any] = False, function(*arguments)
            except Exception as error:
                answer = True, error
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(answer, answers, protocol=5)
            answers.flush()
    os._exit(0)
