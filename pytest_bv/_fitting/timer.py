"""Timings of the fits that ran in this process, from which the scheduler predicts costs."""

import math
import time
from collections import defaultdict, deque
from functools import cached_property
from statistics import fmean

from .._models import threads
from .fit import Fit
from .job import Job

#: The ratio of CPU time to wall-clock time above which a fit counts as multithreaded.
_MULTITHREADED_CPU_RATIO = 1.3
#: Seconds of CPU time that the idle threads of an earlier fit may spend busy-waiting.
_SPIN_WAIT_SECONDS = 0.15


class FitTimer:
    """Keeps the last eight timings, and the last successful fit, of each arm of ``job``."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._timings: dict[int, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=8))
        self._last_fits: dict[int, Fit] = {}

    def add(self, fit: Fit) -> None:
        if fit.failure is None:
            self._timings[fit.task.arm].append((fit.seconds, fit.cpu_seconds))
            self._last_fits[fit.task.arm] = fit

    @property
    def reference_fits(self) -> list[Fit]:
        """One fit of each arm, for other processes to reproduce. Empty until each arm has one."""
        return list(self._last_fits.values()) if len(self._last_fits) == len(self._job.arms) else []

    def estimate_cost(self, warm_up_seconds: float) -> tuple[float, bool]:
        """Return a typical fit's wall-clock seconds (0 if unknown) and whether it is multithreaded.

        Imports and cold caches slow a first fit, so a single timing counts only if it exceeds
        ``warm_up_seconds``.
        """
        if not self.reference_fits:
            return 0, False
        medians = [sorted(timings)[(len(timings) - 1) // 2] for timings in self._timings.values()]
        wall_seconds, cpu_seconds = map(fmean, zip(*medians, strict=True))
        is_reliable = wall_seconds > warm_up_seconds or min(map(len, self._timings.values())) > 1
        return (
            wall_seconds if is_reliable else 0,
            cpu_seconds > _MULTITHREADED_CPU_RATIO * wall_seconds,
        )

    @cached_property
    def single_thread_seconds(self) -> float:
        """The seconds per fit on one thread, or infinity if that changes the predictions.

        This repeats the reference fits, since busy-waiting inflates multithreaded CPU times.
        """
        with threads.limit_threads(1):
            wall_start = time.perf_counter()
            cpu_start = time.process_time()
            if not all(fit.matches(self._job.try_fit(fit.task)) for fit in self.reference_fits):
                return math.inf
            cpu_seconds = time.process_time() - cpu_start - _SPIN_WAIT_SECONDS
            return max(time.perf_counter() - wall_start, cpu_seconds) / len(self.reference_fits)
