"""The cheap models behind the noise bound. Each predicts the mean of a row's encoded label."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from .._data.containers import is_sparse
from .._statistics.losses.base import Loss
from .._types import Array

_NEIGHBOUR_COUNTS = (5, 25)
#: The numbers of rounds after which boosting is evaluated. Noisier labels need fewer.
_BOOSTING_ROUNDS = (10, 25, 60, 150)
#: Limits on the cost of boosting, which grows with the features and with the trees per round.
_MAX_BOOSTING_FEATURES = 40
_MAX_TREES_PER_ROUND = 5
#: With more label columns (outputs × classes) than this, only nearest neighbours are cheap.
_MAX_PARAMETRIC_LABEL_COLUMNS = 100

_BOOSTING_PARAMS = {
    "max_iter": _BOOSTING_ROUNDS[-1],
    "learning_rate": 0.15,
    "max_depth": 3,
    "min_samples_leaf": 10,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}


class ReferencePrediction(NamedTuple):
    """One model's predicted ``means``, whose expected loss is at least ``inflation`` × the noise."""

    model_name: str
    means: Array
    inflation: float = 1.0


def predict_with_reference_models(
    loss: Loss, X_train: Any, labels: Array, X_test: Any, prior: Array
) -> list[ReferencePrediction]:
    """Fit each reference model on ``X_train`` and ``labels``, and predict ``X_test``.

    ``labels`` are encoded for ``loss``. ``prior`` is a mean label inside the loss's domain, toward
    which the predictions are shrunk.
    """
    # The thread count would affect rounding, and how ties between neighbours are broken.
    with threadpool_limits(1), config_context(working_memory=16), warnings.catch_warnings():
        # A model that hasn't converged gives a looser bound, which is still valid.
        warnings.simplefilter("ignore")
        means_by_model = {"constant": _repeat_row(labels.mean(axis=0), X_test)}
        if labels.shape[1] <= _MAX_PARAMETRIC_LABEL_COLUMNS:
            means_by_model |= _predict_with_parametric_models(loss, X_train, labels, X_test)
        predictions = []
        for model_name, means in means_by_model.items():
            if not loss.quadratic:
                # Least squares can predict outside the labels' range, and so the loss's domain.
                means = means.clip(labels.min(axis=0), labels.max(axis=0))
            predictions.append(
                ReferencePrediction(model_name, _shrink_to_prior(means, prior, len(labels)))
            )
        predictions += _predict_with_neighbours(loss, X_train, labels, X_test, prior)
        return predictions


def _repeat_row(row: Array, X_test: Any) -> Array:
    """Return ``row`` as a constant prediction for each row of ``X_test``."""
    return np.tile(row, (X_test.shape[0], 1))


def _shrink_to_prior(means: Array, prior: Array, label_count: int) -> Array:
    """Add ``prior`` as one pseudo-label to ``means`` of ``label_count`` labels.

    This keeps every predicted probability above 0.
    """
    return np.asarray(means + (prior - means) / (label_count + 1))


def _predict_with_neighbours(
    loss: Loss, X_train: Any, labels: Array, X_test: Any, prior: Array
) -> Iterator[ReferencePrediction]:
    """Yield the mean label of the k nearest training rows, for each k in `_NEIGHBOUR_COUNTS`."""
    max_count = min(_NEIGHBOUR_COUNTS[-1], len(labels))
    search = NearestNeighbors(n_neighbors=max_count, algorithm="brute").fit(X_train)
    neighbour_indices = search.kneighbors(X_test, return_distance=False)
    for nominal_count in _NEIGHBOUR_COUNTS:
        model_name = f"{nominal_count} neighbours"
        k = min(nominal_count, len(labels))
        means = np.asarray(sum(labels[indices] for indices in neighbour_indices.T[:k])) / k
        use_counts = np.bincount(neighbour_indices[:, :k].ravel())
        effective_count = use_counts.sum() ** 2 / np.square(use_counts).sum()
        # The mean of k labels has 1 / k of their noise, which adds to the test row's noise. That
        # holds on average, with a relative error of √(2 / (k × effective_count)). If ties give many
        # rows the same neighbours, this approaches the labels' own error of √(2 / len(labels)), so
        # the inflation is not divided out.
        if loss.quadratic and k * effective_count >= 2 * len(labels):
            yield ReferencePrediction(model_name, means, 1 + 1 / k)
        else:
            yield ReferencePrediction(model_name, _shrink_to_prior(means, prior, k))


def _predict_with_parametric_models(
    loss: Loss, X_train: Any, labels: Array, X_test: Any
) -> dict[str, Array]:
    """Return, by model name, the means from a linear model and from each stage of boosting."""
    labels_by_output = np.split(labels, loss.output_count, axis=1)
    linear_means = [
        _predict_with_linear_model(loss, X_train, output_labels, X_test)
        for output_labels in labels_by_output
    ]
    means_by_model = {"linear": np.hstack(linear_means)}
    trees_per_output = loss.class_count if loss.class_count > 2 else 1
    if loss.output_count * trees_per_output <= _MAX_TREES_PER_ROUND:
        stages_by_output = [
            _predict_with_boosting(X_train, output_labels, X_test)
            for output_labels in labels_by_output
        ]
        for round_count, *output_means in zip(_BOOSTING_ROUNDS, *stages_by_output, strict=True):
            means_by_model[f"{round_count} rounds of boosting"] = np.hstack(output_means)
    return means_by_model


def _predict_with_linear_model(loss: Loss, X_train: Any, labels: Array, X_test: Any) -> Array:
    """Return the means from a logistic, Poisson or ridge regression on one output's ``labels``."""
    if (labels == labels[0]).all():
        return _repeat_row(labels[0], X_test)
    if labels.shape[1] > 1:
        model = LogisticRegression(max_iter=30).fit(X_train, labels.argmax(axis=1))
        return _add_absent_classes(model.predict_proba(X_test), labels)
    if loss.prediction_domain == "positive" and labels.min() >= 0:
        model = PoissonRegressor(alpha=1 / len(labels), max_iter=30)
    else:
        model = Ridge(solver="lsqr", max_iter=100)
    # The solvers' tolerances assume labels of magnitude about 1.
    scale = np.abs(labels).mean()
    return np.asarray(model.fit(X_train, labels[:, 0] / scale).predict(X_test)[:, None] * scale)


def _predict_with_boosting(X_train: Any, labels: Array, X_test: Any) -> list[Array]:
    """Return the means for one output's ``labels`` after each of `_BOOSTING_ROUNDS`."""
    if (labels == labels[0]).all():
        return [_repeat_row(labels[0], X_test) for _ in _BOOSTING_ROUNDS]
    column_indices = _select_correlated_columns(X_train, labels)
    X_train = _take_dense_columns(X_train, column_indices)
    X_test = _take_dense_columns(X_test, column_indices)
    if labels.shape[1] > 1:
        model = HistGradientBoostingClassifier(**_BOOSTING_PARAMS)
        model.fit(X_train, labels.argmax(axis=1))
        stages = _select_stages(model.staged_predict_proba(X_test))
        return [_add_absent_classes(probabilities, labels) for probabilities in stages]

    # Trees need many rounds to fit a slope, so they fit the residuals of a linear model. Its
    # features are clipped at 3 standard deviations to limit the leverage of outliers.
    clipped_train = X_train.clip(-3, 3)
    scale = labels.std()
    targets = labels[:, 0] / scale
    # The universal threshold, √(2 ln p / n), zeroes the coefficients of irrelevant features.
    penalty = np.sqrt(2 * np.log(X_train.shape[1] + 1) / len(X_train))
    linear_model = Lasso(alpha=penalty).fit(clipped_train, targets)
    residuals = targets - linear_model.predict(clipped_train)
    model = HistGradientBoostingRegressor(**_BOOSTING_PARAMS).fit(X_train, residuals)
    linear_part = linear_model.predict(X_test.clip(-3, 3))
    stages = _select_stages(model.staged_predict(X_test))
    return [scale * (linear_part + boosted_part)[:, None] for boosted_part in stages]


def _select_stages(staged_predictions: Iterable[Array]) -> list[Array]:
    """Return the entries of ``staged_predictions`` whose round is in `_BOOSTING_ROUNDS`."""
    return [
        prediction
        for round_count, prediction in enumerate(staged_predictions, 1)
        if round_count in _BOOSTING_ROUNDS
    ]


def _select_correlated_columns(X: Any, labels: Array) -> Array:
    """Return the sorted indices of the columns of ``X`` that correlate most with ``labels``."""
    squared_norms = (X.multiply(X) if is_sparse(X) else np.square(X)).sum(axis=0)
    squared_covariances = np.square(X.T @ (labels - labels.mean(axis=0))).sum(axis=1)
    strengths = squared_covariances / np.maximum(np.asarray(squared_norms).ravel(), 1e-300)
    return np.sort(np.argsort(-strengths, kind="stable")[:_MAX_BOOSTING_FEATURES])


def _take_dense_columns(X: Any, column_indices: Array) -> Any:
    """Return ``X[:, column_indices]`` as a dense array. No other columns are ever made dense."""
    columns = X[:, column_indices]
    return columns.toarray() if is_sparse(columns) else columns


def _add_absent_classes(probabilities: Array, labels: Array) -> Array:
    """Return ``probabilities`` with a zero column for each class absent from one-hot ``labels``."""
    all_probabilities = np.zeros((len(probabilities), labels.shape[1]))
    all_probabilities[:, labels.any(axis=0)] = probabilities
    return all_probabilities
