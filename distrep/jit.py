"""How distrep compiles its kernels.

Kernels are serial and release the GIL: Dask owns the parallelism, and numba's own thread pool
aborts under concurrent calls. They are cached on disk, so an install compiles each one once.
"""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import xxhash
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered and fused, which lets them vectorise. The order is fixed at compile time,
# so results repeat on one CPU type. Infinities and NaNs keep their meaning.
_FLOAT_FREEDOMS = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "nopython": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": _FLOAT_FREEDOMS,
}
_LONGEST_WAIT = 60  # seconds
_IMPORT = re.compile(r"^from (distrep[\w.]*) import (\w*)", re.MULTILINE)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call."""
    # numba's cache watches only a kernel's own file, so it would keep code from before an upgrade
    # of anything that the kernel calls. It files kernels by name, so the name carries those too.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return cast("Callable[P, R]", _Kernel(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A part of other kernels, which Python cannot call. It may not make or return an array.

    That spares it the counting of references to its arguments, which can cost more than its work.
    """
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast("Callable[P, R]", CPUDispatcher(function, targetoptions=options))


class _Kernel(CPUDispatcher):
    def __init__(self, function: Callable) -> None:
        super().__init__(function, targetoptions=_OPTIONS)
        self._cache = _SharedCache(function)

    def __reduce__(self) -> Any:
        return self.py_func.__name__

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, self._cache.turn:
            return super().compile(sig)


class _SharedCache(FunctionCache):
    """Of the processes that miss a kernel, one compiles it, and the others wait and load it."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self.turn = ExitStack()
        self._lock = Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if found := super().load_overload(sig, target_context):
            return found
        from filelock import FileLock

        with suppress(OSError):  # A holder may be frozen, and compiling twice is harmless.
            self.turn.enter_context(FileLock(self._lock, timeout=_LONGEST_WAIT))
        return super().load_overload(sig, target_context)


@cache
def _source_digest(module: str) -> str:
    """Of a module, and of all in this package that it imports, but for settings and errors."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    if module in ("distrep.settings", "distrep.errors") or not path.is_file():
        return ""
    source = path.read_text("utf-8")
    imported = (_source_digest(m) + _source_digest(f"{m}.{n}") for m, n in _IMPORT.findall(source))
    return xxhash.xxh3_64_hexdigest((source + "".join(imported)).encode())
