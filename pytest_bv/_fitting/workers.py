"""Executors that send a pickled job to joblib's workers or to a Dask cluster."""

import itertools
import math
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, suppress
from functools import cache
from types import ModuleType
from typing import Any

import cloudpickle
import joblib
import numpy as np
import psutil
import sklearn
from joblib.parallel import LokyBackend, get_active_backend

from .._errors import BVError
from .._host import HOST_STACK
from .._resampling.tasks import Task
from .._types import Array
from .fit import Fit
from .job import Job

#: In a worker, the current job by its id, so that it is unpickled only once.
_unpickled_jobs: dict[str, Job] = {}
#: Seconds for which joblib keeps idle workers (300), less a margin.
_IDLE_TIMEOUT_SECONDS = 280
#: The most times per batch that a job is sent to a cluster that keeps losing it.
_MAX_SCATTER_ATTEMPTS = 3
#: The start of the name of the module that a loky worker runs. "posix" or "win32" follows.
_WORKER_MODULE_PREFIX = "joblib.externals.loky.backend.popen_loky_"


def _run_task(task: Task, job_id: str, payload: Array, parent_pid: int | None = None) -> Fit | None:
    """In a worker, run ``task`` of the job that is pickled in ``payload``.

    Returns None on any error, since an exception would shut the pool down. A local worker is given
    ``parent_pid``, and exits when that process does.
    """
    with suppress(Exception):
        if parent_pid not in (None, os.getpid()):
            _start_parent_watchdog(parent_pid)
        if (job := _unpickled_jobs.get(job_id)) is None:
            _unpickled_jobs.clear()
            job = _unpickled_jobs[job_id] = cloudpickle.loads(payload.data)
        with sklearn.config_context(**job.config):
            return job.try_fit(task)
    return None


@cache
def _start_parent_watchdog(parent_pid: int) -> None:
    """Kill the pool when process ``parent_pid`` exits. joblib's workers outlive a killed parent."""

    def exit_after_parent() -> None:
        with suppress(psutil.Error):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        for sibling in siblings:
            with suppress(psutil.Error):
                sibling.kill()
        os._exit(1)

    try:
        parent = psutil.Process(parent_pid)
    except psutil.NoSuchProcess:
        os._exit(1)
    # A worker that never gets a task has no watchdog.
    siblings = []
    for child in parent.children():
        with suppress(psutil.Error):
            if child.pid != os.getpid() and is_worker_command(child.cmdline()):
                siblings.append(child)
    threading.Thread(target=exit_after_parent, daemon=True).start()


def is_worker_command(arguments: Sequence[str]) -> bool:
    """Return whether the command line ``arguments`` starts one of joblib's loky workers.

    It names loky's module for the platform: after ``-m`` on POSIX, and on Windows inside a ``-c``
    program, which also holds the worker's own pipe handle.
    """
    return any(_WORKER_MODULE_PREFIX in argument for argument in arguments)


def pickle_job(job: Job) -> Array:
    """Return ``job`` as an array of bytes. Modules that workers can't import go by value."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if (
                name not in registered_names
                and name == getattr(module, "__name__", None)
                and isinstance(module, ModuleType)
                and HOST_STACK[-1].is_unimportable(module)
            ):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return np.frombuffer(cloudpickle.dumps(job), dtype=np.uint8)


def is_backend_local() -> bool:
    """Return whether the active joblib backend runs on this machine, as all but Dask's do."""
    return bool(type(get_active_backend()[0]).__module__ == LokyBackend.__module__)


def _create_worker_death_error(cause: BaseException) -> BVError:
    return BVError(
        f"A worker died during a fit ({type(cause).__name__}), perhaps for lack of memory or by a "
        "crash in the model. To fit in this process, pass n_jobs=1 or --bv-jobs=1."
    )


class JoblibWorkers:
    """``worker_count`` workers of the active joblib backend, which memory-maps ``payload``."""

    _last_use_time = -math.inf

    def __init__(self, payload: Array, worker_count: int) -> None:
        self._parallel = joblib.Parallel(worker_count, pre_dispatch="all", batch_size=1).__enter__()
        self._uses_loky = type(get_active_backend()[0]) is LokyBackend
        self._task_arguments = uuid.uuid4().hex, payload, os.getpid() if self._uses_loky else None

    @classmethod
    def has_running_pool(cls) -> bool:
        """Return whether the default backend still has the workers of an earlier call."""
        return time.monotonic() - cls._last_use_time < _IDLE_TIMEOUT_SECONDS

    def map(self, tasks: Sequence[Task]) -> Iterator[Fit | None]:
        """Yield the fits in order, and None for a failed one. Raise `BVError` if a worker dies."""
        try:
            fits = self._parallel(
                joblib.delayed(_run_task)(task, *self._task_arguments) for task in tasks
            )
        except BrokenExecutor as error:
            raise _create_worker_death_error(error) from error
        if self._uses_loky:
            JoblibWorkers._last_use_time = time.monotonic()
        yield from fits

    def close(self) -> None:
        self._parallel.__exit__(None, None, None)


class DaskWorkers:
    """The cluster behind joblib's Dask ``backend``, which receives ``payload`` once.

    This calls the Dask client directly. `joblib.Parallel` would resend the data with each batch,
    and would wait forever for a task that the Dask scheduler has abandoned.
    """

    def __init__(self, payload: Array, backend: Any) -> None:
        self._client = backend.client
        self._payload = payload
        self._map_options = {**backend.submit_kwargs, "job_id": uuid.uuid4().hex, "pure": False}
        self._scatter_payload()

    def map(self, tasks: Sequence[Task]) -> Iterator[Fit | None]:
        """Yield the fits in order, and None for a failed one. Raise `BVError` if Dask gives up."""
        killed_worker_error = sys.modules["distributed"].KilledWorker
        for attempt in itertools.count(1):
            futures = self._client.map(
                _run_task, tasks, payload=self._payload_future, **self._map_options
            )
            try:
                fits = self._client.gather(futures)
                break
            except (killed_worker_error, CancelledError) as error:
                if isinstance(error, killed_worker_error) or attempt == _MAX_SCATTER_ATTEMPTS:
                    raise _create_worker_death_error(error) from error
            finally:
                self._client.cancel(futures)
            # Dask drops redundant replicas of the payload, so a worker can die with the last one.
            self._scatter_payload()
        yield from fits

    def _scatter_payload(self) -> None:
        (self._payload_future,) = self._client.scatter([self._payload], broadcast=True, hash=False)

    def close(self) -> None:
        self._payload_future.release()
