"""Diagnostic fits that test whether a model's total depends on having seen the measured entities.

If it does, the call is ambiguous: the total for new entities and that for known ones are both
reasonable answers, and the user must choose with ``groups=`` or ``independent=True``.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._data.evaluation import encode_prediction
from .._errors import BVError
from .._fitting.fit import Fit
from .._inputs.entities import EntityFold, EntityHoldout
from .._inputs.holdout import Holdout
from .._resampling.tasks import Task, create_diagnostic_task
from .._statistics.metric_scores import decode_targets
from .._types import Array
from .measurement import Measurement
from .model_measurement import ModelMeasurement

#: A call is refused if the loss on new entities clearly exceeds this multiple of the total.
_MAX_LOSS_RATIO = 2
#: "Clearly" is by this many standard errors of the log loss, a one-sided level of 0.1.
_CRITICAL_Z_SCORE = 1.28
#: The number of sets of entities in each fold that the jackknife omits in turn.
_JACKKNIFE_GROUP_COUNT = 10
#: Up to this many models are all checked, as the two of a comparison are.
_MAX_CHECKED_MODEL_COUNT = 2
#: The maximum number of a key's attributes that a message lists.
_MAX_LISTED_ATTRIBUTES = 3


class _FoldPrediction(NamedTuple):
    """A fit's ``values`` at the measured rows ``positions``, and each row's jackknife group."""

    positions: Array
    values: Array
    group_codes: Array


def check_entity_memorization(
    entities: EntityHoldout,
    measurements: Sequence[ModelMeasurement],
    prediction_counts: Sequence[int],
    run_fits: Callable[[Sequence[Task]], list[Fit]],
) -> list[str]:
    """Raise `BVError` if a model's loss on new ``entities`` is clearly over twice its total.

    ``measurements`` has ``prediction_counts[arm]`` entries for each arm. Of the many on a curve,
    only the one with the lowest total is checked. Returns a note if a model can't be checked.
    """
    __tracebackhide__ = True
    models = [
        (arm_index, prediction_index)
        for arm_index, count in enumerate(prediction_counts)
        for prediction_index in range(count)
    ]
    checked_indices = list(range(len(models)))
    if len(models) > _MAX_CHECKED_MODEL_COUNT:
        totals = [_get_total(measurement.primary) for measurement in measurements]
        checked_indices = [int(np.argmin(totals))]

    notes = []
    fits_by_arm: dict[int, list[Fit]] = {}
    for model_index in checked_indices:
        arm_index, prediction_index = models[model_index]
        if arm_index not in fits_by_arm:
            fits_by_arm[arm_index] = run_fits(
                [
                    create_diagnostic_task(arm_index, fold.train_indices, fold.predicted_indices)
                    for fold in entities.folds
                ]
            )
        for measurement in measurements[model_index].by_loss.values():
            predictions = _read_predictions(
                entities, fits_by_arm[arm_index], prediction_index, measurement.holdout
            )
            if predictions:
                _check_loss_ratio(entities, predictions, measurement)
            else:
                notes = [
                    f"{entities.key} has {entities.entity_count:,} repeated values, and the model "
                    "fails on new ones. The terms are for the values that it was trained on."
                ]
    return notes


def _get_total(measurement: Measurement) -> float:
    """Return the total of ``measurement``, or infinity if its loss is undefined."""
    return measurement["total"].value if "total" in measurement.estimates else math.inf


def _read_predictions(
    entities: EntityHoldout, fits: Sequence[Fit], prediction_index: int, holdout: Holdout
) -> list[_FoldPrediction]:
    """Return the predictions of ``fits`` for their held-out entities, omitting failed fits."""
    predictions = []
    for fold, fit in zip(entities.folds, fits, strict=True):
        if fit.failure:
            continue
        try:
            values = _encode_values(fit, prediction_index, fold, holdout)
        except BVError:
            continue
        _, codes = np.unique(entities.measured_codes[fold.measured_positions], return_inverse=True)
        group_codes = codes % _JACKKNIFE_GROUP_COUNT
        predictions.append(_FoldPrediction(fold.measured_positions, values, group_codes))
    return predictions


def _encode_values(fit: Fit, prediction_index: int, fold: EntityFold, holdout: Holdout) -> Array:
    """Return what ``fit`` predicts for the entities of ``fold``, as the loss of ``holdout`` takes it."""
    loss = holdout.points.loss
    values = fit.predictions[prediction_index][loss.response]
    if fold.predicted_indices is None:
        values = values[fold.measured_positions]
    is_label_metric = holdout.metric is not None and loss.discrete
    return values if is_label_metric else encode_prediction(loss, values)


def _check_loss_ratio(
    entities: EntityHoldout, predictions: list[_FoldPrediction], measurement: Measurement
) -> None:
    """Raise `BVError` if the loss of ``predictions`` is clearly over twice that of ``measurement``."""
    __tracebackhide__ = True
    total = _get_total(measurement)
    if total < 0:
        # A score that exceeds 1 has no meaningful ratio.
        return
    # A total of zero is known only to within the loss of one row.
    max_loss = _MAX_LOSS_RATIO * max(total, measurement.constant_loss / len(measurement.points))
    holdout = measurement.holdout
    fold_losses = [_compute_loss(holdout, fold.positions, fold.values) for fold in predictions]
    weights = np.array([_sum_weights(holdout, fold.positions) for fold in predictions])
    weights[np.isnan(fold_losses)] = 0
    if not weights.any():
        return
    weights /= weights.sum()
    new_loss = float(weights @ np.nan_to_num(fold_losses))
    if new_loss <= max(max_loss, 0):
        return
    variances = [_estimate_loss_variance(holdout, fold) for fold in predictions]
    standard_error = math.sqrt(weights**2 @ variances)
    # A mean of skewed losses is more nearly normal on the log scale.
    if new_loss * math.exp(-_CRITICAL_Z_SCORE * standard_error / new_loss) > max_loss:
        raise BVError(_format_error(entities, measurement.loss, total, new_loss))


def _sum_weights(holdout: Holdout, positions: Array) -> float:
    """Return the total weight of the measured rows at ``positions``."""
    weights = holdout.points.weights
    return float(len(positions) if weights is None else weights[positions].sum())


def _compute_loss(holdout: Holdout, positions: Array, values: Array) -> float:
    """Return the loss of ``values`` at the measured rows ``positions``, or NaN if it is undefined."""
    points = holdout.points
    if not _sum_weights(holdout, positions):
        return math.nan
    if holdout.metric is None:
        labels = points.labels[positions]
        losses = points.loss.compute_observed_loss(labels, points.loss.to_relative(values, labels))
        return points.compute_mean(losses, positions)
    weights = None if points.weights is None else points.weights[positions]
    try:
        return holdout.metric.compute_loss(decode_targets(points)[positions], values, weights)
    except BVError:
        # A scorer may reject rows that no ordinary fold resembles, such as those of one class.
        return math.nan


def _estimate_loss_variance(holdout: Holdout, fold: _FoldPrediction) -> float:
    """Return the jackknife variance of the loss of ``fold``, over its groups of entities."""
    losses = []
    for group_code in np.unique(fold.group_codes):
        is_kept = fold.group_codes != group_code
        loss = _compute_loss(holdout, fold.positions[is_kept], fold.values[is_kept])
        if math.isfinite(loss):
            losses.append(loss)
    return float((len(losses) - 1) * np.var(losses)) if losses else 0.0


def _format_error(entities: EntityHoldout, loss_name: str, total: float, new_loss: float) -> str:
    """Return the message that names the key, both losses, and the two ways to resolve them."""
    evidence = "nearly equal numbers of rows"
    if entities.attributes:
        listed = ", ".join(entities.attributes[:_MAX_LISTED_ATTRIBUTES])
        evidence = f"rows that are alike in {listed}"
    remedy = f"pass groups={entities.key}"
    if entities.split_parameter == "cv":
        remedy += " with a splitter such as GroupKFold"
    elif entities.split_parameter == "test":
        remedy += " with a test set of other entities"
    return (
        f"groups=None assumes independent rows, but {entities.key} identifies "
        f"{entities.entity_count:,} entities, each with {evidence}. The total {loss_name} is "
        f"{total:.3g} for entities that the model was trained on, and {new_loss:.3g} for new ones. "
        f"To measure new entities, {remedy}. To measure further rows of the same entities, pass "
        "independent=True."
    )
