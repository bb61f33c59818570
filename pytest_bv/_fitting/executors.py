"""The interface to the processes that run fits: this one, its forks, or joblib's workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from .._resampling.tasks import Task
from .fit import Fit


class Executor(Protocol):
    """Runs the tasks of one job in other processes."""

    def map(self, tasks: Sequence[Task]) -> Iterator[Fit | None]:
        """Yield the fits in order, and None for a failed one. Stop early if the executor fails."""

    def close(self) -> None:
        """Release the processes."""


@dataclass
class VerifiedExecutor:
    """Wraps ``executor``, which must reproduce ``reference_fits`` before its results are used.

    Another process may lack the caller's patches or settings, and so fit a different model.
    """

    executor: Executor
    reference_fits: Sequence[Fit]

    def map(self, tasks: Sequence[Task]) -> Iterator[Fit | None]:
        """Yield the fits of ``tasks``, or nothing if a reference fit comes out differently."""
        unverified_fits = self.reference_fits
        self.reference_fits = ()
        fits = self.executor.map([*(fit.task for fit in unverified_fits), *tasks])
        if all(fit.matches(next(fits, None)) for fit in unverified_fits):
            yield from fits
