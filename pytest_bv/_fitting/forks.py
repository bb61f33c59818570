"""An executor made of forked processes, which start in milliseconds where workers take seconds.

No existing pool survives a child that is killed at a bad moment. In `concurrent.futures` and in
`multiprocessing.Pool`, which joblib's only forking backend uses, all children write to one pipe
under one lock, so a child that dies while sending a large result blocks the parent forever. Here
each child has its own pipe, and there is no lock.
"""

import gc
import io
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pickle import PicklingError
from typing import Any

import psutil
from sklearn.base import BaseEstimator

from .._models import threads
from .._models.distributions import get_package_name
from .._models.object_graph import ObjectGraphPickler, is_user_code
from .._resampling.tasks import Task
from .fit import Fit
from .job import Job

#: Packages whose fits, on one thread, only compute. Other code may use a file, a connection or a
#: thread pool, which a fork would share with its parent or find broken.
_FORK_SAFE_PACKAGES = {"numpy", "pandas", "pyarrow", "pytest_bv", "scipy", "sklearn"}.union(
    sys.stdlib_module_names
)
#: The values of scikit-learn's ``transform_output`` that use only those packages.
_FORK_SAFE_OUTPUTS = (None, "default", "pandas")


class _ForkSafetyPickler(ObjectGraphPickler):
    """Raises `PicklingError` on reaching an object that is unsafe to use in a forked process."""

    def reducer_override(self, value: Any, /) -> Any:
        # scikit-learn has no public way to read what set_output has chosen.
        attributes = vars(value) if isinstance(value, BaseEstimator) else {}
        output = attributes.get("_sklearn_output_config", {}).get("transform")
        if (
            is_user_code(value)
            or get_package_name(value) not in _FORK_SAFE_PACKAGES
            or output not in _FORK_SAFE_OUTPUTS
            or attributes.get("n_jobs") not in (None, 1)
        ):
            raise PicklingError
        return super().reducer_override(value)


def estimate_fork_seconds() -> float:
    """Return the seconds to start and stop a fork, mostly spent on this process's page tables."""
    return 0.02 + 0.03 * psutil.Process().memory_info().rss / 2**30


def can_fork(job: Job) -> bool:
    """Return whether this process and every object in ``job`` are safe to fork."""
    if (
        sys.platform != "linux"
        or job.config["transform_output"] not in _FORK_SAFE_OUTPUTS
        or multiprocessing.current_process().daemon
        or signal.getsignal(signal.SIGCHLD)
    ):
        return False
    try:
        _ForkSafetyPickler(io.BytesIO(), protocol=5, buffer_callback=lambda _: None).dump(job)
    except Exception:
        return False
    # Forking stops the BLAS threads, which would hang another thread's call to BLAS.
    return not any(map(_is_running, set(threading.enumerate()) - {threading.current_thread()}))


def _is_running(thread: threading.Thread) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(thread.native_id).status() == psutil.STATUS_RUNNING
    return False


class ForkPool:
    """This process and ``process_count - 1`` forks, each of which runs the next unclaimed task.

    `map` accepts up to ``max_batch_size`` tasks of ``job`` at a time.
    """

    def __init__(self, job: Job, process_count: int, max_batch_size: int) -> None:
        self.process_count = process_count
        self._job = job
        self._batch_number = 0
        #: Shared memory with the last batch number in which each task index was claimed.
        self._claims = memoryview(mmap.mmap(-1, 8 * max_batch_size)).cast("q")
        self._pipes: list[Connection] = []
        self._timeout_seconds = 1.0
        # Python warns about OpenMP's idle threads, which a single-threaded fit doesn't use.
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            stack.enter_context(threads.limit_threads(1))
            for _ in range(process_count - 1):
                parent_pipe, child_pipe = multiprocessing.Pipe()
                self._pipes.append(stack.enter_context(parent_pipe))
                child = multiprocessing.get_context("fork").Process(
                    target=self._run_child, args=[child_pipe], daemon=True
                )
                with child_pipe:
                    child.start()
                for cleanup in (child.close, child.join, child.kill):
                    stack.callback(cleanup)
            self._cleanup_stack = stack.pop_all()

    def close(self) -> None:
        self._cleanup_stack.close()

    def map(self, tasks: Sequence[Task]) -> Iterator[Fit | None]:
        """Yield the fits in order, and None for a failed one. Stop if a fork dies or times out.

        The first batch starts with a reference fit for each arm, which only the forks may claim.
        """
        self._batch_number += 1
        start_index = len(self._job.arms) if self._batch_number == 1 else 0
        claimed_tasks = self._claim_tasks(self._batch_number, tasks, start_index)
        results: dict[Task, Fit | None] = {}
        with suppress(EOFError, OSError):
            for pipe in self._pipes:
                pipe.send((self._batch_number, tasks))
            for task in tasks:
                while task not in results:
                    if self._receive_results(results, 0):
                        continue
                    if (local_task := next(claimed_tasks, None)) is not None:
                        start_time = time.perf_counter()
                        results[local_task] = self._job.try_fit(local_task)
                        fit_seconds = time.perf_counter() - start_time
                        self._timeout_seconds = max(self._timeout_seconds, 5 * fit_seconds)
                    elif not self._receive_results(results, self._timeout_seconds):
                        return
                yield results.pop(task)

    def _receive_results(self, results: dict[Task, Fit | None], timeout_seconds: float) -> bool:
        """Add the forks' pending fits to ``results``. Return False if none arrives in time."""
        ready_pipes = wait(self._pipes, timeout_seconds)
        results.update(pipe.recv() for pipe in self._pipes if pipe in ready_pipes)
        return bool(ready_pipes)

    def _claim_tasks(
        self, batch_number: int, tasks: Sequence[Task], start_index: int = 0
    ) -> Iterator[Task]:
        """Claim and yield each of ``tasks[start_index:]`` that no process has claimed yet."""
        # There is no lock, which a fork could die holding. In a race, two processes run one task.
        for index, task in enumerate(tasks[start_index:], start_index):
            if self._claims[index] < batch_number:
                self._claims[index] = batch_number
                yield task

    def _run_child(self, pipe: Connection) -> None:
        """In a fork, receive batches from ``pipe`` and send back fits until the fork is killed."""
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Collecting the parent's objects would copy their pages and run their finalizers.
        gc.freeze()
        with suppress(Exception):
            while True:
                for task in self._claim_tasks(*pipe.recv()):
                    pipe.send((task, self._job.try_fit(task)))


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
