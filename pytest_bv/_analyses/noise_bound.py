"""An upper bound on the noise: the held-out loss of the best of several cheap reference models.

No prediction that is made without a row's label has an expected loss below that label's noise.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._data.checks.duplicates import find_duplicate_rows
from .._data.containers import take_rows
from .._data.features import build_feature_matrix
from .._errors import BVError
from .._inputs.preparation import Inputs
from .._models.seeding import seed_global_rngs
from .._statistics.estimates import Estimate
from .._statistics.evaluation_set import EvaluationSet
from .._statistics.losses.base import Loss
from .._types import Array

_FOLD_COUNT = 5
#: The maximum number of rows in a training set, and in all. More would be slow for little gain.
_MAX_TRAINING_ROWS = 5000
_MAX_SAMPLE_ROWS = 15_000
#: With more rows and more independent units than these, one split is as precise as five folds.
_SINGLE_SPLIT_ROW_THRESHOLD = 1.5 * _MAX_TRAINING_ROWS
_SINGLE_SPLIT_UNIT_THRESHOLD = 101
#: A sample that lacks the noisiest rows by chance has both a low mean and a low variance, so the
#: standard error includes that of this many unobserved outliers. The value is (ln α / z)² at
#: α = 0.002, which reproduces the Poisson bound for a count of zero.
_UNOBSERVED_OUTLIER_COUNT = 4.7
#: The loss of a regression outlier as a multiple of the mean loss: (3 standard deviations)².
_OUTLIER_LOSS_MULTIPLE = 9


class NoiseBound(NamedTuple):
    """Estimates of two upper bounds, whose errors come from the sampling of rows.

    ``noise`` bounds the noise. ``best_loss`` bounds the lowest total that any model can reach,
    which equals the noise except under 0-1 loss, where it is the Bayes error.
    """

    noise: Estimate
    best_loss: Estimate


def estimate_noise_bounds(inputs: Inputs) -> dict[str, NoiseBound]:
    """Return a bound for each exact loss by name if ``noise="estimate"``, and otherwise none."""
    if inputs.X_measured is None:
        return {}
    # Some scikit-learn solvers advance NumPy's global generator, whose state must be restored.
    with seed_global_rngs(inputs.options["seed"]):
        return {
            name: estimate_noise_bound(inputs.X_measured, holdout.points)
            for name, holdout in inputs.holdouts.items()
            if holdout.metric is None
        }


def estimate_noise_bound(X: Any, points: EvaluationSet) -> NoiseBound:
    """Return the cross-validated loss of the best reference model on ``X`` and ``points``."""
    # The bound is a property of the data, so it doesn't depend on the run's seed.
    rng = np.random.default_rng(0)
    features, sample = _build_sample(X, points, rng)
    assert sample.units is not None
    unit_count = int(sample.units.max()) + 1
    fold_codes = rng.permutation(unit_count)[sample.units] % _FOLD_COUNT
    test_masks = _build_test_masks(fold_codes, unit_count)
    row_losses = _cross_validate_reference_models(
        points.loss, features, sample.labels, test_masks, rng
    )

    scored_indices = np.flatnonzero(np.any(test_masks, axis=0))
    noise_losses, decision_losses = row_losses[..., scored_indices]
    fold_codes = fold_codes[scored_indices]
    noise = _estimate_best_model_loss(noise_losses, sample, scored_indices, fold_codes)
    if not points.loss.discrete:
        return NoiseBound(noise, noise)
    best_loss = _estimate_best_model_loss(decision_losses, sample, scored_indices, fold_codes)
    return NoiseBound(noise, best_loss)


def _build_sample(
    X: Any, points: EvaluationSet, rng: np.random.Generator
) -> tuple[Any, EvaluationSet]:
    """Return the numeric features and the evaluation set of a deduplicated sample of the rows.

    The sample's ``units`` are consecutive codes. Rows of one unit may share their noise, so they
    must be kept in one fold.
    """
    row_indices, weights = _sample_rows(len(points), points.weights, rng)
    features = build_feature_matrix(take_rows(X, row_indices))
    labels = points.labels[row_indices]
    if features.shape[1] == 0:
        raise BVError(
            "noise='estimate' needs numbers, times or categories in X, got only free text, "
            "identifiers or zeros. Pass numeric features, a number as noise=, or truth=."
        )
    # A duplicate row would leak its original's noise, even if it has a different identifier.
    original_indices = find_duplicate_rows((features, labels))
    if original_indices is not None:
        unique_indices, inverse = np.unique(original_indices, return_inverse=True)
        weights = np.bincount(inverse, weights) * len(unique_indices) / len(row_indices)
        row_indices = row_indices[unique_indices]
        features = features[unique_indices]
        labels = labels[unique_indices]
    unit_labels = row_indices if points.units is None else points.units[row_indices]
    _, unit_codes = np.unique(unit_labels, return_inverse=True)
    if not unit_codes.any():
        raise BVError(
            "noise='estimate' needs at least 2 independent rows, groups or blocks, got 1. Add "
            "measured rows, or pass a number as noise=."
        )
    return features, EvaluationSet(points.loss, labels, weights=weights, units=unit_codes)


def _sample_rows(
    row_count: int, weights: Array | None, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Return at most `_MAX_SAMPLE_ROWS` sorted row indices, and their weights with a mean of 1."""
    if weights is None:
        sample_size = min(row_count, _MAX_SAMPLE_ROWS)
        return np.sort(rng.choice(row_count, sample_size, replace=False)), None
    row_indices = np.flatnonzero(weights)
    if len(row_indices) <= _MAX_SAMPLE_ROWS:
        return row_indices, weights[row_indices] / weights[row_indices].mean()
    # A uniform sample could miss a few rows that carry most of the weight.
    drawn_indices = rng.choice(row_count, _MAX_SAMPLE_ROWS, p=weights / weights.sum())
    row_indices, draw_counts = np.unique(drawn_indices, return_counts=True)
    return row_indices, draw_counts / draw_counts.mean()


def _build_test_masks(fold_codes: Array, unit_count: int) -> list[Array]:
    """Return a boolean mask of the test rows of each split, given each row's fold."""
    if len(fold_codes) > _SINGLE_SPLIT_ROW_THRESHOLD and unit_count > _SINGLE_SPLIT_UNIT_THRESHOLD:
        # Train on the first two folds, and test on the other three.
        return [fold_codes >= 2]
    return [fold_codes == fold for fold in range(fold_codes.max() + 1)]


def _cross_validate_reference_models(
    loss: Loss, features: Any, labels: Array, test_masks: list[Array], rng: np.random.Generator
) -> Array:
    """Return the held-out losses, with shape (2, models, rows). Untested rows have a loss of 0.

    The first entry is the loss of the predicted mean, which bounds the noise. The second is the
    loss of the best decision given that mean, which differs from the first under 0-1 loss.
    """
    # This imports much of scikit-learn, which few runs need.
    from .reference_models import predict_with_reference_models

    # A class without rows gets a positive probability, so that its logarithm is finite.
    prior = labels.mean(axis=0) + 1e-300
    losses_by_model: dict[str, Array] = defaultdict(lambda: np.zeros((2, len(labels))))
    for test_mask in test_masks:
        train_indices = rng.permutation(np.flatnonzero(~test_mask))[:_MAX_TRAINING_ROWS]
        test_labels = labels[test_mask]
        predictions = predict_with_reference_models(
            loss, features[train_indices], labels[train_indices], features[test_mask], prior
        )
        for model_name, means, inflation in predictions:
            with np.errstate(all="ignore"):
                losses_by_model[model_name][:, test_mask] = (
                    loss.compute_divergence(test_labels, means) / inflation,
                    loss.compute_divergence(test_labels, loss.compute_best_prediction(means)),
                )
    return np.stack(list(losses_by_model.values()), axis=1)


def _estimate_best_model_loss(
    losses: Array, sample: EvaluationSet, row_indices: Array, fold_codes: Array
) -> Estimate:
    """Return the mean loss of the best model, from ``losses`` of shape (models, rows).

    ``row_indices`` locates those rows in ``sample``. The minimum of several means is biased low,
    so each fold is scored with the model that is best on the other folds.
    """
    losses = losses[np.isfinite(losses).all(axis=1)]
    weighted_losses = losses if sample.weights is None else losses * sample.weights[row_indices]
    best_model_by_fold = np.array(
        [weighted_losses[:, fold_codes != fold].sum(axis=1).argmin() for fold in range(_FOLD_COUNT)]
    )
    row_count = len(row_indices)
    selected_losses = losses[best_model_by_fold[fold_codes], np.arange(row_count)]
    mean_loss = sample.compute_mean(selected_losses, row_indices)
    errors = sample.compute_sampling_errors(selected_losses, row_indices)

    is_classification = sample.loss.class_count > 1
    if is_classification:
        # The loss of a wrong prediction that is as confident as ``row_count`` rows can support.
        outlier_loss = 1.0 if sample.loss.quadratic else np.log(row_count)
    else:
        outlier_loss = _OUTLIER_LOSS_MULTIPLE * mean_loss
    outlier_error = (
        outlier_loss
        * sample.max_weight
        / row_count
        * np.sqrt(_UNOBSERVED_OUTLIER_COUNT / len(errors))
    )
    errors = np.copysign(np.hypot(errors, outlier_error), errors)
    # A count of misclassifications can be 0, so its bounds can't be multiples of its mean.
    return Estimate(value=mean_loss, errors={"points": errors}, positive=not is_classification)
