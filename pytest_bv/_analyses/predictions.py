"""The decomposition of predictions that the caller has already computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.class_order import check_class_order
from .._data.containers import get_column_names, make_indexable, to_dense_array
from .._data.encoding import Encoder
from .._data.frames import FrameBuilder
from .._data.hashing import compute_checksum
from .._data.placeholders import (
    find_missing_labels,
    find_zero_weights,
    has_sentinel_label,
    substitute_labels,
    substitute_rows,
)
from .._data.validation import check_finite
from .._errors import BVError, check_choice
from .._fitting.fit import Fit
from .._host import HOST_STACK
from .._inputs.holdout import Holdout, HoldoutsByLoss
from .._inputs.losses import build_evaluation_sets, resolve_losses, select_encoding_loss
from .._resampling.tasks import Task
from .._statistics.losses.base import Loss
from .._statistics.losses.metrics import AnyLoss
from .._statistics.origins import PREDICTION_ORIGINS
from .._types import Array
from .accumulator import ResamplingDesign
from .measurement import ModelMetadata
from .model_accumulator import ModelAccumulator
from .result import Decomposition
from .stability_accumulator import should_measure_stability


def decompose_predictions(
    predictions: Any,
    y: Any,
    *,
    loss: Any = "squared_error",
    source: str | None = None,
    truth: Any = None,
    noise: float | None = None,
    weights: Any = None,
    slices: Any = None,
    classes: Any = None,
    stability: bool | None = None,
    ddof: int = 1,
) -> Decomposition:
    """Decompose precomputed predictions, without fitting a model.

    Parameters
    ----------
    predictions : array-like of shape (fits, points) or (fits, points, outputs or classes)
        Numbers, labels or class probabilities, as the loss needs.
    y : array-like of shape (points,) or (points, outputs)
        The labels of the points.
    source : {"independent", "cross_validation", "seeds"}, optional
        How the fits were made: on independent training sets; by repeats of 5-fold
        cross-validation, whose spread is from a fifth of the variance to all of it; or on one
        training set, which gives a lower bound. If it is omitted, the fits are treated as
        independent, and a guard on bias or variance raises an error.
    loss, truth, noise, weights, slices, stability
        As for `decompose`.
    classes : array-like, optional
        The class of each column of probabilities. By default, the labels in sorted order.
    ddof : {1, 0}
        1 corrects variance and bias for the finite number of fits. 0 gives the plug-in estimates.

    Returns
    -------
    Decomposition
    """
    HOST_STACK[-1].notify_analysis()
    _check_options(source, noise, ddof)
    values = check_finite("predictions", predictions)
    labels = to_dense_array("y", make_indexable("y", y))
    if values.ndim < 2 or len(values) < 2 or values.shape[1] != len(labels):
        raise BVError(
            f"predictions must have shape (fits, {len(labels)}, ...), to match y, with two fits "
            f"or more, got {values.shape}."
        )
    has_zero_weight = find_zero_weights(weights, len(labels), "y")
    is_substituted = find_missing_labels(labels, has_zero_weight)
    labels = substitute_labels("y", labels, is_substituted)
    losses = resolve_losses(loss, labels, {"regressor"} if _has_fractions(values) else set())
    encoding_loss = select_encoding_loss(losses)
    is_candidate = has_zero_weight & ~is_substituted
    if encoding_loss.response != "numbers" and is_candidate.any():
        known_labels = labels[~has_zero_weight] if classes is None else np.asarray(classes)
        if has_sentinel_label(labels, is_candidate, known_labels):
            is_substituted |= is_candidate
            labels = substitute_labels("y", labels, is_substituted)
    truth = substitute_rows("truth", truth, is_substituted, "y")
    encoder = _build_encoder(encoding_loss, values, labels, truth, classes)
    holdouts = _build_holdouts(
        losses,
        encoder,
        labels,
        FrameBuilder.from_table(y),
        is_substituted,
        truth=truth,
        noise=noise,
        weights=weights,
        slices=slices,
    )
    accumulator = ModelAccumulator(
        ModelMetadata(model="predictions", method="predictions", source=source),
        holdouts,
        ResamplingDesign(ddof=ddof),
        measure_stability=should_measure_stability(stability, len(labels) * encoder.column_count),
    )
    if classes is None:
        check_class_order("truth", truth, y, encoder.classes)

    responses = list(dict.fromkeys(resolved_loss.response for resolved_loss in losses))
    has_class_columns = "probabilities" in responses or "ranking" in responses
    # Converting data frames to an array loses their column names, which may be class labels.
    are_frames = (
        isinstance(predictions, list | tuple) and get_column_names(predictions[0]) is not None
    )
    for repeat_index, output in enumerate(predictions if are_frames else values):
        if has_class_columns and classes is None:
            check_class_order("predictions", output, y, encoder.classes)
        prediction = {
            response: encoder.encode_response(response, "predictions", output, len(labels))
            for response in responses
        }
        accumulator.add_fit(Fit(Task(0, "repeat", repeat_index, 0), predictions=[prediction]), 0)
    return accumulator.build_result(accumulator.compute_measurement())


def _check_options(source: object, noise: object, ddof: object) -> None:
    """Raise `BVError` if ``source``, ``noise`` or ``ddof`` is invalid for `decompose_predictions`."""
    if isinstance(ddof, bool) or ddof not in (0, 1):
        raise BVError(f"ddof must be 0 or 1, got {ddof!r}.")
    if source is not None:
        check_choice("source", source, PREDICTION_ORIGINS)
    if isinstance(noise, str) and noise == "estimate":
        raise BVError(
            "noise='estimate' needs X to fit reference models. Use decompose, or pass a number."
        )


def _has_fractions(predictions: Array) -> bool:
    """Return whether any of ``predictions`` is not a whole number."""
    if predictions.dtype.kind != "f":
        return False
    return any((output != output.round()).any() for output in predictions)


def _build_encoder(
    loss: Loss, predictions: Array, labels: Array, truth: Any, classes: Any
) -> Encoder:
    """Return an encoder for ``loss``, with the given ``classes`` if they are not None.

    Otherwise the classes are those in ``labels``, plus any that only ``predictions`` or ``truth``
    contain.
    """
    if loss.response != "labels" or classes is not None:
        encoder = Encoder.from_targets(loss, labels, classes=classes)
    else:
        text_flags = {
            isinstance(array.flat[0], str | bytes) for array in (labels, predictions) if array.size
        }
        if len(text_flags) > 1:
            raise BVError("predictions and y must both be text labels, or both numbers.")
        encoder = Encoder.from_targets(loss, labels, predictions)
    probabilities = predictions[0] if loss.response == "probabilities" else truth
    if classes is None and encoder.classes and probabilities is not None:
        return encoder.extend_classes(probabilities)
    return encoder


def _build_holdouts(
    losses: Sequence[AnyLoss],
    encoder: Encoder,
    labels: Array,
    frame_builder: FrameBuilder,
    is_substituted: Array,
    **row_options: Any,
) -> HoldoutsByLoss:
    """Return a holdout of ``labels`` for each loss. ``row_options`` go to `build_evaluation_sets`."""
    evaluation_sets = list(build_evaluation_sets(losses, encoder, labels, "y", **row_options))
    primary_points, _ = evaluation_sets[0]
    checksum = compute_checksum(labels, primary_points.weights, primary_points.truth)
    holdouts = [
        Holdout(
            encoder,
            points,
            range(len(labels)),
            checksum,
            metric=metric,
            frame_builder=frame_builder,
            substituted_indices=np.flatnonzero(is_substituted),
        )
        for points, metric in evaluation_sets
    ]
    return {holdout.loss_name: holdout for holdout in holdouts}
