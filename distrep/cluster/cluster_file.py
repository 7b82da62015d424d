"""The TOML file that describes a cluster to start. docs/clusters.md explains each key."""

import os
import re
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from distrep.errors import InputError
from distrep.settings import Count, Section

# These end up in a job script, where a space or a line break would start something else.
Word = Annotated[str, Meta(pattern=r"\A[\w.,:/@+-]+\Z")]
Directive = Annotated[str, Meta(pattern=r"\A-[^\n]+\Z")]

_MEMORY = re.compile(r"\d+(\.\d+)? ?[MGT]i?B?")
_WALLTIME = re.compile(r"(\d+-)?\d+(:\d\d){0,2}")
_LEAST_MEMORY = 500_000_000


class Slurm(Section, frozen=True):
    """Jobs that each hold a worker for every core. `memory` is for a whole job."""

    jobs: Count
    cores: Count
    memory: str
    walltime: str = "04:00:00"
    partition: Word | None = None
    account: Word | None = None
    directives: tuple[Directive, ...] = ()
    prologue: tuple[str, ...] = ()
    python: Word | None = None
    interface: Word | None = None
    logs: Annotated[str, Meta(pattern=r'\A[^\n"%]+\Z')] = "distrep-logs"
    tls: bool = True

    def __post_init__(self) -> None:
        _check_memory(self.memory, self.cores)
        if not _WALLTIME.fullmatch(self.walltime):
            raise ValueError(f"walltime must be like '04:00:00' or '1-00', not {self.walltime!r}")

    @property
    def workers(self) -> int:
        return self.jobs * self.cores

    @property
    def log_folder(self) -> Path:
        return Path(self.logs).expanduser().absolute()


class Kubernetes(Section, frozen=True):
    """Pods that each hold one worker. `memory` is for one pod."""

    image: Word
    workers: Count
    memory: str = "2GiB"
    namespace: Word | None = None
    env: dict[str, str] = {}  # noqa: RUF012
    secrets: tuple[Word, ...] = ()
    volumes: dict[Annotated[str, Meta(pattern="^/")], Word] = {}  # noqa: RUF012
    pod: dict[str, Any] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        _check_memory(self.memory, 1)


class _File(Section, frozen=True):
    slurm: Slurm | None = None
    kubernetes: Kubernetes | None = None


def memory_bytes(text: str) -> int:
    """
    >>> memory_bytes("2GB"), memory_bytes("512Mi")
    (2000000000, 536870912)
    """
    from dask.utils import parse_bytes

    if not _MEMORY.fullmatch(text):
        raise ValueError(f"memory must be like '8GB' or '512MiB', not {text!r}")
    return parse_bytes(text)


def read_cluster_file(path: str | os.PathLike[str]) -> Slurm | Kubernetes:
    """Also refuses a cluster that this machine lacks the means to start."""
    try:
        file = msgspec.convert(tomllib.loads(Path(path).read_text("utf-8-sig")), _File)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}") from None
    if file.slurm and not file.kubernetes:
        _require_extra(path, "slurm", "dask_jobqueue")
        if not shutil.which("sbatch"):
            raise InputError(f"{path}: sbatch is not on the PATH: run this on the SLURM cluster")
        return file.slurm
    if file.kubernetes and not file.slurm:
        _require_extra(path, "kubernetes", "kr8s")
        return file.kubernetes
    raise InputError(f"{path}: it must have one table, [slurm] or [kubernetes]")


def _check_memory(text: str, workers: int) -> None:
    if memory_bytes(text) < workers * _LEAST_MEMORY:
        raise ValueError(f"memory of {text} is under {_LEAST_MEMORY // 10**6} MB for each worker")


def _require_extra(path: str | os.PathLike[str], extra: str, module: str) -> None:
    if not (find_spec(module) and find_spec("cryptography")):
        raise InputError(f"{path}: it needs distrep installed with its extra [{extra}]")
