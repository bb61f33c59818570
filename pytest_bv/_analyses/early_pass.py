"""A look at the total alone, at which a limit on a large data set can pass without half-sample fits.

Half-sample fits correct the variance, which such a limit doesn't need. They also reveal a model
that is far off whenever it lacks a few particular rows. Two fits on a small subsample replace them
in that role, since each lacks any few rows with high probability.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._data.evaluation import encode_prediction
from .._errors import BVError
from .._fitting.fit import Fit
from .._inputs.preparation import Inputs
from .._reporting.notes import EARLY_PASS_CAUSE
from .._resampling.sources import DataSource, Source
from .._resampling.splits import SplitSource
from .._resampling.tasks import Task, create_diagnostic_task
from .._statistics.estimates import Estimate
from .._statistics.total_only import is_deterministic
from .._types import Array
from .measurement import Measurement
from .model_measurement import ModelMeasurement
from .stability import Stability

#: The minimum rows in ``X`` for an early pass: the size at which its error rate is benchmarked.
MIN_ROW_COUNT = 5000
#: The number of fits on a small subsample, and their size as a fraction of the training size. Of 4
#: given rows, both fits have one or more with a probability of (1 - 0.96⁴)² = 2%.
_SMALL_FIT_COUNT = 2
_SMALL_FIT_FRACTION = 0.05


def run_early_look(
    measurement: ModelMeasurement,
    source: Source,
    run_diagnostic_fits: Callable[[Sequence[Task]], list[Fit]],
    is_passing: Callable[[ModelMeasurement], bool],
) -> ModelMeasurement | None:
    """Return the total-only form of ``measurement`` if it ``is_passing``, and otherwise None.

    ``measurement`` has repeats only. The small fits can only widen its bounds, so they are not
    made unless it passes without them.
    """
    if not is_passing(measurement):
        return None
    small_fits = run_diagnostic_fits(_create_small_fit_tasks(source))
    total_only = _restrict_to_total(measurement, small_fits)
    return total_only if total_only is not None and is_passing(total_only) else None


def allows_early_pass(inputs: Inputs) -> bool:
    """Return whether the data set is large enough, and no option asks for more than the total."""
    source = inputs.source
    if source.method != "calibrated" or inputs.options.get("stability"):
        return False
    return len(_list_splits(source)[0].unit_codes) >= MIN_ROW_COUNT


def _create_small_fit_tasks(source: Source) -> list[Task]:
    """Return diagnostic tasks that train on small subsamples, and predict every measured row."""
    largest_split = max(_list_splits(source), key=lambda split: split.n_rows)
    n_train = round(_SMALL_FIT_FRACTION * largest_split.resolve_n_train(None))
    tasks = []
    for repeat_index in range(_SMALL_FIT_COUNT):
        train_indices, _ = largest_split.scheme.split_rows(
            Task(0, "repeat", repeat_index, 0), n_train
        )
        if largest_split.pool_indices is not None:
            train_indices = largest_split.pool_indices[train_indices]
        tasks.append(create_diagnostic_task(0, train_indices, _get_measured_indices(source)))
    return tasks


def _restrict_to_total(
    measurement: ModelMeasurement, small_fits: Sequence[Fit]
) -> ModelMeasurement | None:
    """Return ``measurement`` without the terms that need half-sample fits.

    The upper bound of each total allows for what ``small_fits`` reveal. Return None if one of them
    failed or is invalid, since nothing is then known about outlier fits.
    """
    if any(fit.failure for fit in small_fits):
        return None
    try:
        by_loss = {
            name: _restrict_loss(loss_measurement, small_fits)
            for name, loss_measurement in measurement.by_loss.items()
        }
    except BVError:
        return None
    return ModelMeasurement(by_loss, Stability({}, {}, (), EARLY_PASS_CAUSE))


def _restrict_loss(measurement: Measurement, small_fits: Sequence[Fit]) -> Measurement:
    """Return the total and the noise of ``measurement``, as `_restrict_to_total` describes."""
    terms = ("noise", "total")
    estimates = {term: value for term, value in measurement.estimates.items() if term in terms}
    # A metric on labels or ranks has a bounded total, and never uses half-sample fits.
    if measurement.split != "total":
        margin = _compute_margin(measurement, small_fits)
        estimates["total"] = _add_upward_margin(estimates["total"], margin)
    return replace(
        measurement,
        metadata=replace(measurement.metadata, total_only_cause=EARLY_PASS_CAUSE),
        estimates=estimates,
        pointwise={term: values for term, values in measurement.pointwise.items() if term in terms},
        initial_estimates=None,
        initial_subset_estimates={},
    )


def _compute_margin(measurement: Measurement, small_fits: Sequence[Fit]) -> float:
    """Return the rare-event margin that ``small_fits`` imply for the total of ``measurement``."""
    points = measurement.points
    loss = points.loss
    moments = measurement.estimator.moments
    if is_deterministic(moments):
        # Equal predictions from different rows say nothing of how far another fit may be.
        return np.inf
    mean_losses = moments.observed / moments.repeat_count
    excess_contributions = []
    for fit in small_fits:
        encoded = encode_prediction(loss, fit.predictions[0][loss.response])
        with np.errstate(over="ignore", invalid="ignore"):
            relative = loss.to_relative(encoded, points.labels)
            excess_losses = loss.compute_observed_loss(points.labels, relative) - mean_losses
            excess_contributions.append(points.compute_unit_contributions(excess_losses))
    margin = compute_small_fit_margin(np.array(excess_contributions), moments.repeat_count)
    if measurement.split == "exact" or margin == 0:
        return margin
    # The losses above are squared distances, so convert to the metric's units.
    mean_loss = points.compute_mean(mean_losses)
    return margin * measurement["total"].value / mean_loss if mean_loss > 0 else np.inf


def compute_small_fit_margin(excess_contributions: Array, repeat_count: int) -> float:
    """Return what the total would gain if one of ``repeat_count`` repeats failed as a small fit did.

    ``excess_contributions`` has, for each small fit and sampling unit, the unit's part in that
    fit's loss minus its part in the total. The largest counts as one unobserved jump in the loss.
    """
    if not np.isfinite(excess_contributions).all():
        return np.inf
    return max(float(excess_contributions.max()), 0.0) / repeat_count


def _add_upward_margin(total: Estimate, margin: float) -> Estimate:
    """Return ``total``, and its ceiling, with an upward rare-event margin of at least ``margin``."""
    downward, upward = total.rare_event_margin
    return replace(
        total,
        rare_event_margin=(downward, max(upward, margin)),
        ceiling=total.ceiling and _add_upward_margin(total.ceiling, margin),
    )


def _list_splits(source: Source) -> Sequence[DataSource]:
    """Return a source for each train/test split of ``source``, which resamples a data set."""
    if isinstance(source, SplitSource):
        return source.sources
    assert isinstance(source, DataSource)
    return [source]


def _get_measured_indices(source: Source) -> Array | None:
    """Return the index in ``X`` of each measured row, or None if a separate test set has them."""
    first_split = _list_splits(source)[0]
    if first_split.X_test is None:
        return np.arange(len(first_split.unit_codes))
    if not isinstance(source, SplitSource):
        return None
    measured_positions = np.concatenate(source.measured_indices)
    test_indices = np.concatenate([np.asarray(split.test_indices) for split in source.sources])
    return np.asarray(test_indices[np.argsort(measured_positions)])
