"""Removes pytest-bv's frames from tracebacks, where they hide the message and show user data."""

from collections.abc import Mapping
from types import TracebackType

import pytest

from .._errors import FIT_NOTE_PREFIX, BVError


def is_model_error(error: BaseException) -> bool:
    """Return whether the user's model raised ``error`` during a fit."""
    if isinstance(error, BVError):
        return False
    return any(str(note).startswith(FIT_NOTE_PREFIX) for note in getattr(error, "__notes__", []))


def trim_traceback(excinfo: pytest.ExceptionInfo[BaseException]) -> str | None:
    """Remove pytest-bv's frames from ``excinfo`` in place, if it is an input or a model error.

    Other exceptions keep their frames, since they may be bugs in pytest-bv. If only pytest's frames
    remain, as with ``bv_result``, returns the message to show in place of the traceback.
    """
    if not (isinstance(excinfo.value, BVError) or is_model_error(excinfo.value)):
        return None
    error: BaseException | None = excinfo.value
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        error.__traceback__ = _remove_internal_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
    excinfo.traceback = pytest.ExceptionInfo.from_exception(excinfo.value).traceback
    package_names = {_get_package_name(entry.frame.f_globals) for entry in excinfo.traceback}
    return excinfo.exconly() if package_names <= {"_pytest", "pluggy"} else None


def _remove_internal_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Return a copy of ``traceback`` without the frames of pytest-bv's modules."""
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    trimmed = None
    for entry in reversed(entries):
        if _get_package_name(entry.tb_frame.f_globals) != "pytest_bv":
            trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trimmed


def _get_package_name(module_globals: Mapping[str, object]) -> str:
    """Return the top-level package of the module whose namespace is ``module_globals``."""
    return str(module_globals.get("__name__")).partition(".")[0]
