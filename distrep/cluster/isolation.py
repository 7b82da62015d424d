"""Reading files in a child process, so that one that crashes or hangs takes nothing else with it.

Dask's workers may not use `multiprocessing`, so the child is a plain subprocess that answers
pickled calls on its pipes. It is kept for the next call, and ends when its parent does.
"""

import atexit
import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from distrep.errors import DistrepError, UnreadableError

R = TypeVar("R")
T = TypeVar("T")

_PIPE_BYTES = 2**20
_LONGEST_SECONDS = 1e6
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


def isolated(read: Callable[[T], R], file: T, timeout: float | None) -> R | UnreadableError:
    return next(isolated_each(read, [file], timeout))


@atexit.register
def dismiss_idle(but: int = 0) -> None:
    """End the children that have no call to answer."""
    with suppress(queue.Empty):
        while _idle.qsize() > but:
            _end(_idle.get_nowait())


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
    request = pickle.dumps((timeout, _import_path(), pickle.dumps((function, arguments))))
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
    with _deaf_to_ctrl_c():
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(_import_path())},
        )
    assert child.stdout
    if sys.platform == "linux":
        import fcntl

        # A user's pipes share an allowance, which a node full of workers can use up.
        with suppress(OSError):
            fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    if not child.stdout.read(1):
        raise DistrepError(f"the process for decoding did not start (exit status {_end(child)})")
    return child


def _import_path() -> list[str]:
    return list(map(os.path.abspath, sys.path))


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A child inherits the mask, and so prints no traceback if Ctrl-C comes while it starts."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end(child: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), child:
        child.kill()
    return child.wait()


def serve(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # What a library reads or prints must not come from the calls, or end up among the answers.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        answers.write(b"!")
        answers.flush()
        while True:
            timeout, sys.path[:], call = pickle.load(calls)
            try:
                function, arguments = pickle.loads(call)
                # This watchdog is a C thread, so it fires even while a decoder holds the GIL.
                seconds = min(timeout, _LONGEST_SECONDS)
                faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
                answer: tuple[bool, Any] = False, function(*arguments)
            except Exception as error:
                answer = True, error
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(answer, answers, protocol=5)
            answers.flush()
    os._exit(0)


def _end_with(parent: int) -> None:
    """An idle child sees its pipe close, but a busy one would go on until its timeout."""
    while os.getppid() == parent or sys.platform == "win32":
        time.sleep(0.5)
    os._exit(0)
