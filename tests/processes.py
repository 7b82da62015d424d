"""Starting real programs for a test, waiting on them, and leaving none behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[1] / "deploy"


def require(condition, what):
    """CI installs every service, so there a missing one is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_programs(*names):
    for name in names:
        require(shutil.which(name), f"{name} on the PATH")


def environment(**variables):
    """This process's, with the `distrep` and `dask` under test first on the PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}


def call(*command, env=None, check=True, **options):
    done = subprocess.run(
        list(map(str, command)),
        env=env or environment(),
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert not (check and done.returncode), done.stderr
    return done


@contextmanager
def running(*command, log, env=None, **options):
    with Path(log).open("a") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            env=env or environment(),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def until(condition, what, seconds=120):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
