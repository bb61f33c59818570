"""Extends an estimate's errors from those of another seed to those of another sample of data.

The added errors are deviations, like those between fits. So they cancel in the difference of two
models as far as the models respond alike to the same rows and training sets.
"""

import math
from dataclasses import replace

import numpy as np

from .._errors import check_choice
from .._resampling.schemes import FOLD_COUNT, SCHEMES, TRAIN_FRACTION
from .._statistics.estimates import Estimate, Interval
from .._types import Array
from .measurement import Measurement

#: Deviations by error source, as in `Estimate.errors`.
type _Errors = dict[str, Array]

#: Nadeau and Bengio's (2003) factor on the variance of a cross-validated loss, which is
#: 1 + n_test / n_train. It allows for each measured row also being a training row for the others.
_OVERLAP_FACTOR = 1 / TRAIN_FRACTION
#: The standard deviation of the bias or variance between samples that their rows don't explain, as a
#: fraction of that between repeats. It is due to structure, such as a near tie between two splits
#: of a tree. The value is empirical: see benchmarks/data_intervals.py.
_STRUCTURE_FRACTION = 0.5
#: The sources in `Estimate.errors` that are due to the full-size training sets.
_FIT_SOURCES = ("fits", "repeats")


def is_over_data(over: str) -> bool:
    """Return whether ``over`` is "data", or raise `BVError` unless it is "seed"."""
    return check_choice("over", over, ("seed", "data")) == "data"


def estimate_over_data(measurement: Measurement, term: str) -> Estimate:
    """Return the estimate of ``term``, with the errors from drawing another sample of data."""
    estimate = measurement[term]
    has_enclosing_total = estimate.enclosing_total is not None
    if measurement.metadata.method == "problem":
        # Its training sets and test rows are fresh draws, so its errors are already complete.
        return estimate
    errors = _compute_data_errors(measurement, term)
    for source, deviations in errors.items():
        estimate = estimate.add_error_source(source, deviations)

    points = measurement.points
    # A sample without the hardest rows understates both the term and its error. So allow for more
    # rows like the worst one here or, under 0-1 loss, for a misclassified one.
    row_margin = float(errors["points"].max())
    if points.loss.discrete:
        subset = measurement.subset or points.subsets[0]
        row_margin = max(row_margin, points.max_weight / subset.weight)
    downward, upward = estimate.rare_event_margin
    estimate = replace(estimate, rare_event_margin=(downward, max(upward, row_margin)))
    if term == "variance":
        # The range was capped at this sample's total, which another sample may exceed.
        high = points.loss.max_variance if measurement.split == "exact" else math.inf
        estimate = replace(estimate, valid_range=Interval(estimate.valid_range.low, high))
    if has_enclosing_total:
        estimate = replace(estimate, enclosing_total=estimate_over_data(measurement, "total"))
    return estimate


def _compute_data_errors(measurement: Measurement, term: str) -> _Errors:
    """Return the deviations of ``term`` that are due to the sample and not to the seed."""
    # Where the training sets aren't resampled from the data, only the measured rows are a sample.
    if term == "noise" or measurement.metadata.method not in SCHEMES:
        return {"points": measurement.compute_sampling_errors(term)}
    row_errors = _get_row_factor(measurement) * measurement.compute_sampling_errors(term)
    errors = {"points": row_errors}
    estimate = measurement[term]
    fit_factor = _compute_fit_factor(measurement, term)
    for source in _FIT_SOURCES:
        if source in estimate.errors:
            errors[f"training sample: {source}"] = fit_factor * estimate.errors[source]
    if term == "variance" and estimate.value:
        # The variance is proportional to the noise level of the training sample.
        errors["noise level"] = estimate.value * _compute_noise_level_errors(measurement)
    return errors


def _compute_fit_factor(measurement: Measurement, term: str) -> float:
    """Return the ratio of the error from the training sample to the error from the fits.

    For a total on folds, that error and the rows' sum to Nadeau and Bengio's corrected variance of
    the folds' losses. The rows' part comes from single rows, since stratified folds hide some of it.
    """
    estimator = measurement.estimator
    moments = estimator.moments
    if term != "total":
        return _STRUCTURE_FRACTION * math.sqrt(len(moments.scores) / FOLD_COUNT)
    if moments.fold_count > 1:
        return math.sqrt(_OVERLAP_FACTOR * moments.repeat_count)
    # On a fixed test set, the loss varies κ times as much between samples as between fits.
    kappa = estimator.estimate_kappa(measurement.points.subsets[0])
    max_kappa = 1 / (1 - TRAIN_FRACTION)
    return math.sqrt((max_kappa if kappa is None else kappa.value) * moments.repeat_count)


def _compute_noise_level_errors(measurement: Measurement) -> Array:
    """Return the relative deviations of the noise level in the training sample.

    They are those of the total, converted to the training sample's size. Without a positive total,
    they are those of the sample variance of normal noise.
    """
    sample_size = measurement.metadata.n_rows
    assert sample_size is not None
    total = measurement.estimates.get("total")
    if total is None or total.value <= 0:
        return np.full(sample_size, math.sqrt(2) / sample_size)
    size_factor = math.sqrt(measurement.points.n_rows / sample_size)
    relative_errors = measurement.compute_sampling_errors("total") / total.value
    return np.asarray(relative_errors * size_factor * _get_row_factor(measurement))


def _get_row_factor(measurement: Measurement) -> float:
    """Return the factor on a standard error that treats the measured rows as independent."""
    return math.sqrt(_OVERLAP_FACTOR) if measurement.estimator.moments.fold_count > 1 else 1.0
