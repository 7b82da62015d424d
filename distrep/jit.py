"""How distrep compiles its kernels.

Kernels are serial and release the GIL: Dask owns the parallelism, and numba's own thread pool
aborts under concurrent calls. They are cached on disk, so an install compiles each one once.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import xxhash

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered and fused, which lets them vectorise. The order is fixed at compile time,
# so results repeat on one CPU type. Infinities and NaNs keep their meaning.
_FLOAT_FREEDOMS = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "cache": True,
    "error_model": "numpy",
    "fastmath": _FLOAT_FREEDOMS,
}
_IMPORT = re.compile(r"^from (distrep[\w.]*) import (\w*)", re.MULTILINE)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call."""
    return _compiled(function)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel so short that counting references to its arguments would cost more than its work."""
    return _compiled(function, forceinline=True)


def _compiled(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    # numba's cache watches only a kernel's own file, so it would keep code from before an upgrade
    # of anything that the kernel calls. It files kernels by name, so the name carries those too.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return cast("Callable[P, R]", numba.njit(**_OPTIONS, **options)(function))


@cache
def _source_digest(module: str) -> str:
    """Of a module, and of all in this package that it imports, but for settings and errors."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    if module in ("distrep.settings", "distrep.errors") or not path.is_file():
        return ""
    source = path.read_text("utf-8")
    imported = (_source_digest(m) + _source_digest(f"{m}.{n}") for m, n in _IMPORT.findall(source))
    return xxhash.xxh3_64_hexdigest((source + "".join(imported)).encode())
