"""Decides whether the report files may quote the exception of a failed test or collector.

Report files are shared more widely than logs, and a message from the test, the model or a library
may quote the user's data. So only pytest-bv's own messages are shown, and otherwise the type.
This module is imported in every run.
"""

import traceback

import pytest

#: The attribute of a failed report that names the type of an exception which isn't pytest-bv's.
ERROR_TYPE_ATTRIBUTE = "pytest_bv_error_type"


def mark_foreign_error(
    report: pytest.TestReport | pytest.CollectReport, error: BaseException
) -> None:
    """Store the type of ``error`` on the failed ``report``, unless pytest-bv wrote its message."""
    if isinstance(error, pytest.Collector.CollectError) and error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, ModuleNotFoundError) and error.name:
        setattr(report, ERROR_TYPE_ATTRIBUTE, f"ModuleNotFoundError for {error.name!r}")
    elif not _is_plugin_error(error):
        setattr(report, ERROR_TYPE_ATTRIBUTE, type(error).__name__)


def _is_plugin_error(error: BaseException) -> bool:
    """Return whether ``error`` is an exception of pytest-bv, or its call of `pytest.fail`."""
    if type(error).__module__ == "pytest_bv":
        return True
    if not isinstance(error, pytest.fail.Exception):
        return False
    package_names = [
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    return [name for name in package_names if name != "_pytest"][-1:] == ["pytest_bv"]
