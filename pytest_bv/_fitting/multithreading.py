"""Gives a model its threads once a comparison of fits shows that they don't change its output.

The fit on one thread defines the result, since every machine and process can reproduce it. Some
settings of the boosting libraries draw random numbers per thread, or let threads race, and often
only above some number of rows. So each comparison covers training sets up to its own size.
"""

import sys
from dataclasses import replace

from .._models import threads
from .._resampling.tasks import Task
from .fit import Fit
from .job import Job

#: The seconds of remaining single-threaded fits below which threads can't repay the comparison.
_MIN_REMAINING_SECONDS = 1.0


class ThreadSelector:
    """Runs the fits of ``job`` in this process, each on as many threads as are verified for it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        #: By arm, the most training rows on which threads have reproduced a single-threaded fit.
        self._verified_row_counts: dict[int, int] = {}
        #: By arm, the latest fit with more training rows than that.
        self._unverified_fits: dict[int, Fit] = {}
        #: The arms that could use threads, and have not failed a comparison.
        self._candidate_arms = {
            arm_index for arm_index, arm in enumerate(job.arms) if arm.learner.uses_openmp
        }

    def fit(self, task: Task) -> Fit:
        """Return the fit of ``task``, as `Job.fit` does."""
        row_count = self._verified_row_counts.get(task.arm, 0)
        fit = replace(self._job, max_multithreaded_rows=row_count).fit(task)
        if (
            task.arm in self._candidate_arms
            and not task.is_auxiliary
            and fit.training_row_count > row_count
        ):
            self._unverified_fits[task.arm] = fit
        return fit

    def try_multithreaded_fit(self, task: Task) -> Fit | None:
        """Return the fit of ``task`` on all threads, which the caller must verify, or None."""
        return replace(self._job, max_multithreaded_rows=sys.maxsize).try_fit(task)

    def verify_arms(self, remaining_count: int) -> list[Fit]:
        """Repeat unverified fits on all threads, if ``remaining_count`` tasks justify that.

        Returns the multithreaded fits that matched. An arm whose fit differs keeps one thread.
        """
        matching_fits = []
        for arm_index, fit in list(self._unverified_fits.items()):
            if fit.seconds * remaining_count < _MIN_REMAINING_SECONDS:
                continue
            del self._unverified_fits[arm_index]
            if threads.get_openmp_thread_limit() == 1:
                continue
            multithreaded_fit = self._reproduce_with_threads(fit)
            if multithreaded_fit is None:
                self._candidate_arms.remove(arm_index)
                self._verified_row_counts.pop(arm_index, None)
            else:
                self._verified_row_counts[arm_index] = fit.training_row_count
                matching_fits.append(multithreaded_fit)
        return matching_fits

    def _reproduce_with_threads(self, fit: Fit) -> Fit | None:
        """Return the multithreaded version of ``fit``, or None if its predictions differ."""
        job = self._job
        reference: Fit | None = fit
        if set(fit.predictions[0]) == {"labels"}:
            # Two different models often agree on every label of one fold.
            reader = replace(job.reader, optional_responses=("probabilities", "scores"))
            job = replace(job, reader=reader)
            reference = job.try_fit(fit.task)
        multithreaded_fit = replace(job, max_multithreaded_rows=sys.maxsize).try_fit(fit.task)
        return multithreaded_fit if reference and reference.matches(multithreaded_fit) else None
