"""The lock that serializes fits, since global RNGs and warning filters belong to the process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from .._errors import BVError

_LOCK = threading.RLock()
#: A wait counts as a deadlock once the process and its children have used less than
#: `_IDLE_CPU_SECONDS` of CPU time within `_POLL_SECONDS`. A running fit uses about 100 times that.
_POLL_SECONDS = 5.0
_IDLE_CPU_SECONDS = 0.05


@contextmanager
def acquire_process_lock() -> Iterator[None]:
    """Wait until no other thread is in a fit, and exclude other threads within the context.

    Raises `BVError` if that fit is idle, as it is when it waits for the calling thread.
    """
    is_acquired = _LOCK.acquire(blocking=False)
    while not is_acquired:
        cpu_seconds = _measure_cpu_seconds()
        is_acquired = _LOCK.acquire(timeout=_POLL_SECONDS)
        if not is_acquired and abs(_measure_cpu_seconds() - cpu_seconds) < _IDLE_CPU_SECONDS:
            raise BVError(
                f"pytest-bv was called in thread {threading.current_thread().name!r} while a fit "
                f"in another thread has been idle for {_POLL_SECONDS:.0f} seconds, so they may be "
                "waiting for each other. Make a nested call in the training function's own thread."
            )
    try:
        yield
    finally:
        _LOCK.release()


def _measure_cpu_seconds() -> float:
    """Return the CPU time that this process and its living descendants have used."""
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:2])
    return seconds
