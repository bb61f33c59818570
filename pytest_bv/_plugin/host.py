"""The plugin's implementation of the `Host` callbacks."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

from .._host import HOST_STACK, Host
from .installed_files import is_installed_file
from .running_test import RUNNING_TEST_KEY

#: The names of the files that pytest imports itself, besides those in the ini key python_files.
_TEST_FILE_PATTERNS = ("conftest.py", "test_*.py", "*_test.py")


def install_host(config: pytest.Config) -> None:
    """Make the pytest run of ``config`` the active host, until that run ends."""
    host = Host(
        count_processes=_count_xdist_workers,
        is_unimportable=partial(_is_test_module, config),
        track_assertion=partial(_track_assertion, config),
        notify_analysis=partial(_record_analysis, config),
    )
    HOST_STACK.append(host)
    config.add_cleanup(HOST_STACK.pop)  # type: ignore[arg-type]


def _count_xdist_workers() -> int:
    """Return the number of xdist workers in this run, or 1 without xdist."""
    return int(os.getenv("PYTEST_XDIST_WORKER_COUNT", "1"))


def _is_test_module(config: pytest.Config, module: ModuleType) -> bool:
    """Return whether ``module`` is the project's test code, which only pytest may be able to import.

    Modules of installed distributions are importable by name, even if pytest rewrites them.
    """
    # Attribute access could trigger the import of a lazy module.
    file_name = getattr(module, "__dict__", {}).get("__file__")
    if not file_name or module.__name__.partition(".")[0] == "pytest_bv":
        return False
    path = Path(file_name)
    patterns = (*_TEST_FILE_PATTERNS, *config.getini("python_files"))
    is_rewritten = getattr(module, "__loader__", None) is config.pluginmanager.rewrite_hook
    return (is_rewritten or any(map(path.match, patterns))) and not is_installed_file(path)


def _track_assertion(config: pytest.Config) -> AbstractContextManager[None]:
    """Return a context manager that reports an assertion's error to the running test, if any."""
    running_test = config.stash.get(RUNNING_TEST_KEY, None)
    return nullcontext() if running_test is None else running_test.error_tracker.track_assertion()


def _record_analysis(config: pytest.Config) -> None:
    """Record that the running test, if any, has started an analysis."""
    running_test = config.stash.get(RUNNING_TEST_KEY, None)
    if running_test is not None:
        running_test.has_run_analysis = True
