"""Detects errors that a thread, an executor or an asyncio task keeps from reaching pytest."""

import inspect
import sys
import threading
from pathlib import Path
from types import FrameType

import pytest

from .exception_monitor import ExceptionMonitor
from .installed_files import is_installed_file

#: Packages that log and discard the error of a callback, even in the test's own thread.
_SCHEDULER_PACKAGES = ("asyncio", "concurrent")


class UnhandledErrorTracker:
    """Records the errors of one test's ``bv`` calls and ``assert_*`` methods, in any thread.

    Attributes
    ----------
    active_threads
        The thread of each ``bv`` call that is in progress.
    """

    def __init__(self, item: pytest.Item) -> None:
        self.active_threads: list[threading.Thread] = []
        self._asserting_threads: list[threading.Thread] = []
        self._test_path = item.path
        self._errors: list[tuple[BaseException, threading.Thread]] = []
        self._monitor = ExceptionMonitor()
        self._lock = threading.Lock()
        self._is_closed = False

    def track_call(self) -> _TrackedBlock:
        """Return a context manager that records the error, if any, of one ``bv`` call."""
        return _TrackedBlock(self, self.active_threads)

    def track_assertion(self) -> _TrackedBlock:
        """Return a context manager that records the error, if any, of one ``assert_*`` call."""
        return _TrackedBlock(self, self._asserting_threads)

    def record_error(self, error: BaseException) -> None:
        """Record ``error``, which is propagating in the current thread."""
        with self._lock:
            if not self._is_closed:
                self._errors.append((error, threading.current_thread()))
                self._monitor.watch(error)

    def close(self) -> None:
        """Discard the recorded errors, and ignore later ones."""
        with self._lock:
            self._is_closed = True
            self._errors.clear()
            self._monitor.stop()

    def raise_unhandled(self) -> None:
        """Raise the first recorded error that the test did not catch. Call it in the test's thread.

        Also fails the test if a tracked call is still in progress, since its outcome is unknown.
        """
        __tracebackhide__ = True
        if self.active_threads or self._asserting_threads:
            call = "A call of bv" if self.active_threads else "An assert_* method of a result"
            pytest.fail(
                f"{call} was still running when the test ended. Wait for its thread.", pytrace=False
            )
        for error, thread in self._errors:
            if self._is_unhandled(error, thread):
                error.add_note("This was raised in a thread or a task whose result was not read.")
                raise error

    def _is_unhandled(self, error: BaseException, thread: threading.Thread) -> bool:
        """Return whether ``error``, raised in ``thread``, stopped outside the test's own code."""
        error = self._monitor.get_outermost_wrapper(error)
        if error.__traceback__ is None:
            # unittest's assertRaises removes the traceback of the error that it catches.
            return False
        if self._monitor.has_exited_last_frame(error):
            # No Python frame caught it, so C code holds it: an asyncio task, for example.
            return True
        frame = error.__traceback__.tb_frame
        if not self._monitor.is_active and frame.f_code.co_flags & inspect.CO_COROUTINE:
            # Without events it is unknown whether the coroutine caught it, so assume the worst.
            return True
        if thread is threading.current_thread():
            # Libraries such as Hypothesis catch errors here on the test's behalf.
            return _get_package_name(frame) in _SCHEDULER_PACKAGES
        return self._is_library_frame(frame)

    def _is_library_frame(self, frame: FrameType) -> bool:
        """Return whether ``frame`` runs the standard library or a distribution other than pytest."""
        path = Path(frame.f_code.co_filename)
        package_name = _get_package_name(frame)
        if path == self._test_path or package_name == "_pytest":
            return False
        if package_name == "pytest_bv" or package_name in sys.stdlib_module_names:
            return True
        return is_installed_file(path)


class _TrackedBlock:
    """Lists the current thread in ``threads`` while a block runs, and records the block's error."""

    def __init__(self, tracker: UnhandledErrorTracker, threads: list[threading.Thread]) -> None:
        self._tracker = tracker
        self._threads = threads

    def __enter__(self) -> None:
        self._threads.append(threading.current_thread())

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self._tracker.record_error(error)
        self._threads.remove(threading.current_thread())


def _get_package_name(frame: FrameType) -> str:
    """Return the top-level package of the module that ``frame`` runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]
