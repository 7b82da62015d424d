"""Keeping BLAS on one thread while tasks run, because its sums depend on its number of threads."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


class _Limit:
    """OpenBLAS has one limit for the whole process, and only the thread that set it can lift it.

    So a thread of its own holds the limit while any task runs. Other libraries have one for each
    thread, which each task sets for itself.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._undo = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        libraries = _libraries(len(sys.modules))
        with self._lock:
            if not self._tasks and any(each.num_threads != 1 for each in libraries.lib_controllers):
                keeper, kept = self._undo.enter_context(ThreadPoolExecutor(1)), ExitStack()
                self._undo.callback(keeper.submit, kept.close)
                keeper.submit(lambda: kept.enter_context(libraries.limit(limits=1))).result()
            self._tasks += 1
        try:
            with libraries.limit(limits=1):
                yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._undo.close()


@lru_cache(maxsize=1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _Limit()
