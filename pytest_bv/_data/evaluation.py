"""Construction of the `EvaluationSet`: the measured rows, validated and encoded for one loss."""

from typing import Any

import numpy as np

from .._errors import BVError, check_non_negative
from .._statistics.evaluation_set import ALL_ROWS, EvaluationSet, Partition
from .._statistics.losses.base import Domain, Loss
from .._types import Array
from .encoding import Encoder
from .memory import check_moment_memory
from .placeholders import check_weights
from .slices import build_slice_partitions
from .validation import check_domain, check_row_count


def build_evaluation_set(
    loss: Loss,
    encoder: Encoder,
    y: Array,
    table_name: str,
    *,
    truth: Any = None,
    noise: object = None,
    weights: Any = None,
    slices: Any = None,
    unit_codes: Array | None = None,
    measured_indices: Array | slice = ALL_ROWS,
) -> EvaluationSet:
    """Validate the per-row arguments, and return the measured rows encoded for ``loss``.

    Parameters
    ----------
    y, truth, weights, slices
        The user's arguments, with one entry per row of the table ``table_name``.
    table_name
        The name of that table in error messages, such as "X" or "X_test".
    noise
        The noise term, if the user stated it as a number.
    unit_codes
        The sampling unit of each measured row, or None if the rows are independent.
    measured_indices
        The indices of the measured rows in the table.
    """
    row_count = len(y)
    loss = loss.with_shape(encoder.output_count, len(encoder.classes) or 1)
    check_moment_memory(row_count, encoder.column_count)
    if weights is not None:
        weights = check_weights("weights", weights, row_count, table_name)
    targets = encoder.encode_targets("y", y, row_count)
    targets = _check_weighted_domain("y", targets, loss.target_domain, weights)[measured_indices]

    if truth is not None:
        if noise is not None:
            raise BVError(
                f"noise={noise!r} can't be combined with truth, which determines the noise. "
                "Omit noise."
            )
        truth = check_row_count("truth", truth, row_count, table_name)
        truth = encoder.encode_truth(truth, row_count)
        truth = _check_weighted_domain("truth", truth, loss.prediction_domain, weights)
        truth = truth[measured_indices]
    if noise is not None and loss.discrete:
        raise BVError(
            f"noise={noise!r} is not supported with loss={loss.name!r}, whose noise term is not "
            "the labels' error rate. Pass the true class probabilities as truth=, or "
            "noise='estimate'."
        )
    if weights is not None:
        weights = _normalize_weights(weights[measured_indices])

    partitions = {}
    if encoder.classes and encoder.output_count == 1:
        partitions["class"] = [Partition(encoder.classes, targets[:, 0])]
    if slices is not None:
        # A test set may lack some of the categories that the full data has.
        partitions["slice"] = build_slice_partitions(
            slices,
            row_count,
            table_name,
            measured_indices,
            include_unused_categories=table_name == "X_test",
        )
    stated_noise = None if noise is None else check_non_negative("noise, unless 'estimate',", noise)
    return EvaluationSet(
        loss, loss.encode_targets(targets), truth, stated_noise, weights, unit_codes, partitions
    )


def encode_prediction(loss: Loss, prediction: Array) -> Array:
    """Check a `Fit`'s ``prediction`` against the domain of ``loss``, and encode it for ``loss``."""
    return loss.encode_predictions(check_domain("predictions", prediction, loss.prediction_domain))


def _check_weighted_domain(
    name: str, values: Array, domain: Domain, weights: Array | None
) -> Array:
    """Apply `check_domain`, after setting any value of weight 0 that is outside ``domain`` to 1."""
    if weights is not None and domain != "finite":
        is_outside = values <= 0 if domain == "positive" else values < 0
        values = np.where(is_outside & (weights == 0)[:, None], 1.0, values)
    return check_domain(name, values, domain)


def _normalize_weights(weights: Array) -> Array:
    """Return the non-negative ``weights`` scaled to a mean of 1."""
    if not weights.any():
        raise BVError(
            "weights must be above zero for some measured row, got only zeros. Unlabelled rows, "
            "and by default those with sample_weight 0, have weight 0 too."
        )
    # Dividing by the maximum first keeps the mean from overflowing.
    scaled_weights = weights / weights.max()
    return np.asarray(scaled_weights / scaled_weights.mean())
