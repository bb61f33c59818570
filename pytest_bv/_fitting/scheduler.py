"""Chooses where fits run. Timings affect that choice, and never the predictions."""

import math
import sys
from contextlib import ExitStack, nullcontext, suppress

import joblib
from joblib.parallel import LokyBackend, get_active_backend

from .._host import HOST_STACK
from .._models import threads
from .executors import Executor, VerifiedExecutor
from .fit import Fit
from .forks import ForkPool, can_fork, estimate_fork_seconds
from .job import Job
from .timer import FitTimer
from .workers import DaskWorkers, JoblibWorkers, pickle_job

#: Start-up seconds of a new worker per module that this process has imported, since the worker may
#: import them all. The total is about 3 seconds with scikit-learn alone, and 7 with PyTorch.
_STARTUP_SECONDS_PER_MODULE = 0.002
#: Seconds to send a job to workers that are already running.
_WARM_STARTUP_SECONDS = 0.1
#: Seconds per fit below which forks, or workers, give no speed-up.
_MIN_FORK_FIT_SECONDS = 0.002
_MIN_WORKER_FIT_SECONDS = 0.005
#: The rate at which other processes send predictions back.
_TRANSFER_BYTES_PER_SECOND = 2e8
#: The most bytes of predictions in one batch of tasks.
_MAX_BATCH_BYTES = 2**26
#: The cores that the few fits between two looks can keep busy. A multithreaded fit may use more.
_MAX_USEFUL_FORK_COUNT = 8


class Scheduler:
    """Runs the fits of ``job`` in this process until other processes would be faster.

    ``n_jobs`` or an active joblib backend overrides that choice. ``fit_bytes`` is the size of one
    fit's predictions. ``notes`` says why fits ran in series although workers were requested, and
    ``batch_size`` is the most tasks to give to an executor at once.
    """

    def __init__(self, job: Job, n_jobs: int | None, fit_bytes: int) -> None:
        self._job = job
        self.notes: list[str] = []
        self._backend, backend_n_jobs = get_active_backend()
        self._uses_dask = hasattr(self._backend, "client")
        machine_core_count = joblib.cpu_count()
        self._core_count = max(1, machine_core_count // HOST_STACK[-1].count_processes())
        self._shares_cores = self._core_count < machine_core_count
        if n_jobs is None and self._backend.nesting_level:
            n_jobs = 1
        elif n_jobs is None:
            n_jobs = backend_n_jobs or (None if type(self._backend) is LokyBackend else -1)
        self._has_explicit_n_jobs = n_jobs is not None
        self._max_processes = (
            self._core_count if n_jobs is None else joblib.effective_n_jobs(n_jobs)
        )
        if self._uses_dask and n_jobs != 1:
            self._max_processes = max(self._max_processes, 2)
        self._may_fork = True
        self._fork_seconds = estimate_fork_seconds()
        self._transfer_seconds = fit_bytes / _TRANSFER_BYTES_PER_SECOND
        self.batch_size = max(
            self._max_processes, min(_MAX_BATCH_BYTES // fit_bytes, 32 * self._max_processes)
        )
        self._timer = FitTimer(job)
        self._active: VerifiedExecutor | None = None
        self._thread_limits = ExitStack()
        if self._shares_cores:
            self._thread_limits.enter_context(threads.limit_threads(self._core_count))

    def select_executor(self, remaining_count: int) -> VerifiedExecutor | None:
        """Return the executor for the next of ``remaining_count`` tasks, or None to run it here."""
        if self._is_undecided and (executor := self._create_executor(remaining_count)):
            self._active = VerifiedExecutor(executor, self._timer.reference_fits)
        return self._active

    @property
    def may_run_in_series(self) -> bool:
        """Whether the next fits may run in this process, where a model can use its own threads."""
        return self._active is None and not (self._has_explicit_n_jobs and self._max_processes > 1)

    def record_timing(self, fit: Fit) -> None:
        if self._is_undecided:
            self._timer.add(fit)

    def resize_fork_pool(self, remaining_count: int) -> None:
        """Restart the fork pool if ``remaining_count`` tasks justify at least twice its size."""
        if (
            self._active
            and isinstance(pool := self._active.executor, ForkPool)
            and self._choose_fork_pool_size(remaining_count) >= 2 * pool.process_count
        ):
            self._close_executor()
            self._may_fork = True

    def discard_executor(self) -> None:
        """Stop using an executor that has failed. Workers may still replace a fork pool."""
        if self._active and not isinstance(self._active.executor, ForkPool):
            self._fall_back_to_serial("workers did not give this process's predictions")
        self._close_executor()

    def close(self) -> None:
        with self._thread_limits:
            self._close_executor()

    @property
    def _is_undecided(self) -> bool:
        return self._active is None and self._max_processes > 1

    def _create_executor(self, remaining_count: int) -> Executor | None:
        """Start forks or workers if they are requested or would be faster, or else return None."""
        if self._has_explicit_n_jobs:
            # Local workers need reference fits. A cluster may run a model that this machine can't.
            return self._create_workers() if self._uses_dask or self._timer.reference_fits else None
        if self._may_fork and (process_count := self._choose_fork_pool_size(remaining_count)):
            self._may_fork = False
            if can_fork(self._job):
                with suppress(OSError):
                    return ForkPool(self._job, process_count, self.batch_size + len(self._job.arms))
        return self._create_workers() if self._should_use_workers(remaining_count) else None

    def _choose_fork_pool_size(self, remaining_count: int) -> int:
        """Return the fastest process count for ``remaining_count`` tasks, or 0 if serial wins."""
        fit_seconds, is_multithreaded = self._timer.estimate_cost(self._fork_seconds)
        if fit_seconds < _MIN_FORK_FIT_SECONDS + self._transfer_seconds or (
            is_multithreaded and self._core_count > _MAX_USEFUL_FORK_COUNT
        ):
            return 0
        serial_seconds = remaining_count * fit_seconds
        # serial_seconds / n + n * fork_seconds is smallest at this n.
        best_count = math.ceil(math.sqrt(serial_seconds / self._fork_seconds))
        count = min(self._max_processes, remaining_count, best_count)
        parallel_seconds = serial_seconds / count + (count - 1) * self._fork_seconds + fit_seconds
        return count if parallel_seconds < serial_seconds else 0

    def _should_use_workers(self, remaining_count: int) -> bool:
        """Return whether workers would save more than their start-up time on the tasks left."""
        cold_startup_seconds = _STARTUP_SECONDS_PER_MODULE * len(sys.modules)
        fit_seconds, is_multithreaded = self._timer.estimate_cost(2 * cold_startup_seconds)
        if fit_seconds < _MIN_WORKER_FIT_SECONDS + self._transfer_seconds:
            return False
        # Verifying the workers costs one more fit.
        overhead_seconds = fit_seconds + (
            _WARM_STARTUP_SECONDS if JoblibWorkers.has_running_pool() else cold_startup_seconds
        )
        worker_count = min(self._max_processes, remaining_count)
        # Workers gain only if a fit takes them less than this, each on one thread.
        break_even_seconds = worker_count * (fit_seconds - overhead_seconds / remaining_count)
        return fit_seconds < break_even_seconds and (
            not is_multithreaded or self._timer.single_thread_seconds < break_even_seconds
        )

    def _create_workers(self) -> Executor | None:
        """Send the job to the active joblib backend. Return None if it can't be pickled."""
        try:
            payload = pickle_job(self._job)
        except Exception as error:
            reason = f"the model or the data can't be pickled ({type(error).__name__})"
            self._fall_back_to_serial(reason)
            return None
        if self._uses_dask:
            return DaskWorkers(payload, self._backend)
        thread_count = max(1, self._core_count // self._max_processes)
        with (
            joblib.parallel_config("loky", inner_max_num_threads=thread_count)
            if type(self._backend) is LokyBackend and self._shares_cores
            else nullcontext()
        ):
            return JoblibWorkers(payload, self._max_processes)

    def _close_executor(self) -> None:
        active = self._active
        self._active = None
        if active is not None:
            active.executor.close()

    def _fall_back_to_serial(self, reason: str) -> None:
        self._max_processes = 1
        if self._has_explicit_n_jobs:
            self.notes.append(f"The fits ran in series, because {reason}.")
