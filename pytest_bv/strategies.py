"""Hypothesis strategies, for testing the identity on a model or on an implementation of it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from . import problems as built_in_problems
from ._errors import BVError, check_choice, check_integer
from ._inputs.losses import ScoringAlias, parse_loss
from ._resampling.problem import Problem
from ._statistics.losses.base import Loss
from ._statistics.losses.bregman import Bregman
from ._statistics.losses.metrics import Metric, get_exact_loss
from ._types import Array

__all__ = ["PredictionSet", "prediction_sets", "problems"]

#: The lower end of the range that numbers are drawn from, for each domain of a loss.
_MIN_VALUE_BY_DOMAIN = {"finite": -100, "non-negative": 0, "positive": 0.01}
#: The upper end of that range, for every domain.
_MAX_VALUE = 100.0


@dataclass(frozen=True, eq=False)
class PredictionSet:
    """Arguments for `decompose_predictions`.

    The labels are not drawn from ``truth``. The terms sum to the total for any ``truth``, but the
    noise's cross term need not vanish. ``classes`` is None for a regression loss.
    """

    predictions: Array
    y: Array
    truth: Array
    weights: Array
    loss: Any
    classes: Array | None


def prediction_sets(
    *,
    loss: Any = "squared_error",
    min_fits: int = 2,
    max_fits: int = 8,
    min_points: int = 1,
    max_points: int = 12,
    max_outputs: int = 1,
    max_classes: int = 4,
) -> st.SearchStrategy[PredictionSet]:
    """Generate several fits' predictions, with labels, a truth and weights, valid for ``loss``.

    ``loss`` is the name of a loss that is not a scorer, or an object from `pytest_bv.losses`. For
    a `Bregman`, values are drawn from a range on which its functions are finite. The other
    parameters are inclusive bounds on the numbers of fits, measured rows, outputs and classes.
    """
    parsed_loss = parse_loss(loss)
    if isinstance(parsed_loss, ScoringAlias):
        # Only the built-in loss is defined for any number of outputs.
        parsed_loss = parsed_loss.builtin
        loss = parsed_loss.name if max_outputs > 1 else loss
    if not isinstance(parsed_loss, Loss | Metric):
        raise BVError(
            f"loss must not be a scorer, whose valid inputs are unknown, got {loss!r}. Pass a "
            "built-in loss, or an object from pytest_bv.losses."
        )
    return _draw_prediction_set(
        loss,
        get_exact_loss(parsed_loss),
        _build_count_strategy("fits", min_fits, max_fits, lower_limit=2),
        _build_count_strategy("points", min_points, max_points, lower_limit=1),
        _build_count_strategy("outputs", 1, max_outputs, lower_limit=1),
        _build_count_strategy("classes", 2, max_classes, lower_limit=2),
    )


def problems(
    *,
    kind: Literal["regression", "classification"] = "regression",
    min_train: int = 20,
    max_train: int = 60,
    n_test: int = 200,
) -> st.SearchStrategy[Problem]:
    """Generate problems of one ``kind``, with varied shape, size and noise, and a known truth.

    ``n_train`` is between ``min_train`` and ``max_train``. Every training set of a classification
    problem has at least two classes, so that any classifier can be fitted.
    """
    check_choice("kind", kind, ("regression", "classification"))
    sizes = {
        "n_train": _build_count_strategy("train", min_train, max_train, lower_limit=2),
        "n_test": st.just(n_test),
    }
    feature_counts = st.integers(1, 6)
    if kind == "regression":
        noises = st.floats(0.01, 4)
        return st.one_of(
            st.builds(built_in_problems.sine, noise=noises, **sizes),
            st.builds(built_in_problems.linear, noise=noises, n_features=feature_counts, **sizes),
            st.builds(
                built_in_problems.friedman1, noise=noises, n_features=st.integers(5, 8), **sizes
            ),
        )
    return st.one_of(
        st.builds(
            built_in_problems.logistic, n_features=feature_counts, strength=st.floats(0, 4), **sizes
        ),
        st.builds(
            built_in_problems.blobs, n_classes=st.integers(2, 4), radius=st.floats(0, 3), **sizes
        ),
    ).map(lambda problem: Problem(_RejectionSampler(problem), problem.n_train, problem.n_test))


@dataclass(frozen=True)
class _RejectionSampler:
    """Samples from ``problem``, and rejects any sample of several rows that has a single class."""

    problem: Problem

    def __call__(self, rng: np.random.Generator, n: int) -> tuple[Array, ...]:
        while True:
            sample = self.problem.sample(rng, n)
            if n < 2 or np.ptp(sample[1]) > 0:
                return sample


def _build_count_strategy(
    name: str, minimum: int, maximum: int, *, lower_limit: int
) -> st.SearchStrategy[int]:
    """Validate the parameters ``min_<name>`` and ``max_<name>``, and generate integers in range.

    Raises `BVError` unless ``lower_limit <= minimum <= maximum``.
    """
    check_integer(f"min_{name}", minimum, lower_limit)
    check_integer(f"max_{name}", maximum, lower_limit)
    if minimum > maximum:
        raise BVError(f"min_{name} must be at most max_{name}={maximum}, got {minimum}.")
    return st.integers(minimum, maximum)


@st.composite
def _draw_prediction_set(
    draw: st.DrawFn,
    loss_argument: Any,
    loss: Loss,
    fit_counts: st.SearchStrategy[int],
    point_counts: st.SearchStrategy[int],
    output_counts: st.SearchStrategy[int],
    class_counts: st.SearchStrategy[int],
) -> PredictionSet:
    """Draw a `PredictionSet` that is valid for ``loss``, parsed from ``loss_argument``."""
    fit_count = draw(fit_counts)
    point_count = draw(point_counts)
    output_count = draw(output_counts)
    y_shape = (point_count,) if output_count == 1 else (point_count, output_count)
    weights = _draw_probabilities(draw, (1, point_count))[0]

    if loss.response == "numbers":
        if isinstance(loss, Bregman):
            prediction_range = target_range = loss.find_valid_range()
        else:
            prediction_range = (_MIN_VALUE_BY_DOMAIN[loss.prediction_domain], _MAX_VALUE)
            target_range = (_MIN_VALUE_BY_DOMAIN[loss.target_domain], _MAX_VALUE)
        predictions = _draw_floats(draw, (fit_count, *y_shape), *prediction_range)
        truth = _draw_floats(draw, y_shape, *prediction_range)
        y = _draw_floats(draw, y_shape, *target_range)
        return PredictionSet(predictions, y, truth, weights, loss_argument, None)

    class_count = draw(class_counts)
    labels = st.integers(0, class_count - 1)
    if loss.response == "labels":
        predictions = draw(arrays(np.int64, (fit_count, *y_shape), elements=labels))
    else:
        predictions = _draw_probabilities(draw, (fit_count, *y_shape, class_count))
    y = draw(arrays(np.int64, y_shape, elements=labels))
    truth = _draw_probabilities(draw, (*y_shape, class_count))
    return PredictionSet(predictions, y, truth, weights, loss_argument, np.arange(class_count))


def _draw_floats(draw: st.DrawFn, shape: tuple[int, ...], low: float, high: float) -> Array:
    """Draw an array of the given ``shape``, with values between ``low`` and ``high``."""
    # Rounding keeps squares from underflowing, and failing examples readable.
    return draw(arrays(float, shape, elements=st.floats(low, high))).round(6)


def _draw_probabilities(draw: st.DrawFn, shape: tuple[int, ...]) -> Array:
    """Draw non-negative values, possibly with exact zeros, that sum to 1 along the last axis."""
    values = _draw_floats(draw, shape, 0, 1)
    values[values.sum(axis=-1) == 0] = 1
    return np.asarray(values / values.sum(axis=-1, keepdims=True))
