"""How distrep compiles its kernels.

Kernels are serial and release the GIL: Dask owns the parallelism, and numba's own thread pool
aborts under concurrent calls. They are cached on disk, so an install compiles each one once.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered and fused, which lets them vectorise. The order is fixed at compile time,
# so results repeat on one CPU type. Infinities and NaNs keep their meaning.
_FLOAT_FREEDOMS = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": _FLOAT_FREEDOMS}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call."""
    return cast("Callable[P, R]", numba.njit(**_OPTIONS)(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel so short that counting references to its arguments would cost more than its work."""
    return cast("Callable[P, R]", numba.njit(**_OPTIONS, forceinline=True)(function))
