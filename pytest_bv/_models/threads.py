"""Limit the threads of BLAS and OpenMP, whose number changes rounding and how ties are broken."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from threadpoolctl import ThreadpoolController

from .estimators import is_estimator, iter_components
from .libraries import get_libraries_with_global_state, get_library


def can_use_openmp(model: Any) -> bool:
    """Return whether a component of ``model`` trains faster on several OpenMP threads."""
    return any(
        get_library(component).is_multithreaded(component)
        for component, _ in iter_components(model)
        if is_estimator(component)
    )


def get_openmp_thread_limit() -> int:
    """Return the number of threads that OpenMP is currently allowed."""
    pools = _find_thread_pools(len(sys.modules)).lib_controllers
    return min((pool.num_threads or 1 for pool in pools if pool.user_api == "openmp"), default=1)


@contextmanager
def limit_threads(count: int, *, openmp: bool = True) -> Iterator[None]:
    """Allow at most ``count`` threads within the context.

    With ``openmp=False``, only BLAS gets ``count``. OpenMP keeps its current limit, which then also
    applies to the libraries that manage their own threads.
    """
    with ExitStack() as stack:
        for library in get_libraries_with_global_state():
            stack.enter_context(
                library.limit_threads(count if openmp else get_openmp_thread_limit())
            )
        for pool in _find_thread_pools(len(sys.modules)).lib_controllers:
            previous_count = pool.num_threads or 0
            # After a fork, even setting the current number makes OpenBLAS start its threads.
            if (openmp or pool.user_api == "blas") and previous_count > count:
                pool.set_num_threads(count)
                stack.callback(pool.set_num_threads, previous_count)
        yield


class _ThreadPoolFinder(ThreadpoolController):  # type: ignore[misc]
    """Skips Python extension modules, which are most of the loaded libraries and have no pool."""

    def _make_controller_from_path(self, filepath: str) -> None:
        if not filepath.endswith(EXTENSION_SUFFIXES[0]):
            super()._make_controller_from_path(filepath)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Return the loaded thread pools, cached until an import changes ``module_count``.

    The search takes longer than many fits do.
    """
    return _ThreadPoolFinder()
