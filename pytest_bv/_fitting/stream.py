"""Yields a job's fits in task order, from the cache or from any executor."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from .._resampling.tasks import Task
from .cache.job_cache import CacheUsage, JobCache
from .executors import VerifiedExecutor
from .fit import Fit
from .job import Job
from .multithreading import ThreadSelector
from .scheduler import Scheduler


class FitStream:
    """The fits of ``job``, computed on demand. The caller must `close` it.

    ``n_jobs`` is the user's option, ``fit_bytes`` is the size of one fit's predictions, and
    ``cache_usage`` is None to disable the cache. ``notes`` are for the result.
    """

    def __init__(
        self, job: Job, n_jobs: int | None, fit_bytes: int, cache_usage: CacheUsage | None = None
    ) -> None:
        self._cache = JobCache(job, cache_usage, fit_bytes)
        self._scheduler = Scheduler(self._cache.job, n_jobs, fit_bytes)
        self._thread_selector = ThreadSelector(self._cache.job)
        self.notes = self._scheduler.notes
        #: The fits that have been computed and not yet yielded.
        self._computed_fits: dict[Task, Fit] = {}
        #: The exceptions of probes that were computed before their tasks were requested.
        self._probe_errors: dict[Task, Exception] = {}

    def iter_fits(self, tasks: Sequence[Task], later_task_count: int) -> Iterator[Fit]:
        """Yield the fits of ``tasks``, in order. About ``later_task_count`` more are expected."""
        for task in tasks:
            if task.kind == "diagnostic":
                self._compute_probes(task.arm)
            elif task in self._probe_errors:
                raise self._probe_errors.pop(task)
        queue = deque(tasks)
        uncached_tasks = deque[Task]()
        computed_fits = self._computed_fits
        is_probing = False
        yield from self._pop_ready_fits(queue)
        while queue:
            if not uncached_tasks or uncached_tasks[0] != queue[0]:
                uncached_tasks, is_probing = self._cache.select_tasks_to_compute(
                    task for task in queue if task not in computed_fits
                )
                self._scheduler.resize_fork_pool(len(uncached_tasks) + later_task_count)
            # Probes are usually the only fits, so they don't justify starting other processes.
            remaining_count = len(uncached_tasks) + later_task_count
            executor = None if is_probing else self._select_executor(remaining_count)
            batch = list(islice(uncached_tasks, self._scheduler.batch_size if executor else 1))
            successes = []
            for fit in executor.map(batch) if executor else map(self._compute_fit, batch):
                task = uncached_tasks.popleft()
                successes.append(fit is not None or task.is_auxiliary)
                # Repeating a failed fit here raises the model's exception with its traceback.
                computed_fits[task] = fit or self._compute_fit(task)
                self._scheduler.record_timing(computed_fits[task])
                self._cache.save(computed_fits[task])
                yield from self._pop_ready_fits(queue)
            if len(successes) < len(batch) or not any(successes):
                self._scheduler.discard_executor()

    def _select_executor(self, remaining_count: int) -> VerifiedExecutor | None:
        """Return the scheduler's choice, after it has timed the models that may use threads."""
        if self._scheduler.may_run_in_series:
            for fit in self._thread_selector.verify_arms(remaining_count):
                self._scheduler.record_timing(fit)
                self._cache.mark_multithreaded(fit.task.arm)
        return self._scheduler.select_executor(remaining_count)

    def _compute_fit(self, task: Task) -> Fit:
        """Return the fit of ``task``, computed in this process."""
        if self._cache.is_multithreaded_probe(task):
            # The cached probe serves as the single-threaded reference.
            fit = self._thread_selector.try_multithreaded_fit(task)
            if fit is not None and self._cache.has_matching_probe(fit):
                return fit
        return self._thread_selector.fit(task)

    def _compute_probes(self, arm_index: int) -> None:
        """Compute the probes that the arm's cache still needs, and keep them for later requests.

        A diagnostic fit can't serve as a probe, since calls that share a cache key must start with
        the same fits, and since its rows may be atypical.
        """
        while task := self._cache.get_next_probe_task(arm_index):
            try:
                self._computed_fits[task] = self._compute_fit(task)
            except Exception as error:
                self._probe_errors[task] = error
                self._cache.disable_arm(arm_index)
            else:
                self._cache.save(self._computed_fits[task])

    def _pop_ready_fits(self, queue: deque[Task]) -> Iterator[Fit]:
        """Pop tasks from ``queue`` and yield their fits, while these are computed or cached."""
        computed_fits = self._computed_fits
        while queue and (fit := computed_fits.pop(queue[0], None) or self._cache.load(queue[0])):
            queue.popleft()
            yield fit

    def close(self) -> None:
        self._scheduler.close()
