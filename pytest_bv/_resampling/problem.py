"""A data-generating distribution, which a user can pass instead of a data set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.containers import convert_target_list
from .._data.validation import check_finite, check_row_count
from .._errors import BVError, check_integer


@dataclass(frozen=True)
class Problem:
    """A distribution from which any number of fresh training sets can be drawn.

    Parameters
    ----------
    sample : callable
        ``sample(rng, n)`` draws ``n`` rows with the NumPy generator ``rng``, and returns
        ``(X, y, truth)``, or ``(X, y)`` where the truth is unknown. ``truth`` is the mean of ``y``
        at each row, or the probability of each class in sorted order.
    n_train : int
        The number of rows in each training set.
    n_test : int
        The number of rows to measure on, which are drawn once.
    """

    sample: Callable[[np.random.Generator, int], tuple[Any, ...]]
    n_train: int
    n_test: int = 2000

    def __post_init__(self) -> None:
        if not callable(self.sample):
            raise BVError(f"sample must be a function sample(rng, n), got {self.sample!r}.")
        check_integer("n_train", self.n_train, 1)
        check_integer("n_test", self.n_test, 1)


def draw_sample(problem: Problem, rng: np.random.Generator, row_count: int) -> tuple[Any, Any, Any]:
    """Draw ``row_count`` rows from ``problem``, and return the validated ``(X, y, truth)``.

    ``truth`` is None if the sampler does not return one.
    """
    sample = problem.sample(rng, row_count)
    if not isinstance(sample, tuple | list) or len(sample) not in (2, 3):
        raise BVError(f"sample must return (X, y, truth) or (X, y), got {type(sample).__name__}.")
    X = check_row_count("sample's X", sample[0], row_count, "the requested sample")
    y = check_row_count("sample's y", sample[1], row_count, "the requested sample")
    check_finite("sample's y", y)
    truth = sample[2] if len(sample) == 3 else None
    return X, convert_target_list(y), truth
