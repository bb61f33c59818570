"""The variance over independent training sets, from its textbook definitions, without pytest-bv."""

import inspect
from pathlib import Path

import joblib
import numpy as np
import sklearn
from sklearn.base import clone

from .scorers import get_response_method

#: Simulating a true variance takes longer than the runs that it checks, so it is cached here.
CACHE_DIRECTORY = Path(__file__).parents[2] / ".benchmark_truths"


def simulate_predictions(model, sample, n_train, loss, fit_count, n_test=1000):
    """Fit ``model`` on ``fit_count`` independent training sets, and predict one test set.

    ``sample(rng, row_count)`` returns ``(X, y)``. The result has shape (fit_count, n_test, ...),
    and holds probabilities if ``loss`` requires them.
    """
    rng = np.random.default_rng(2024)
    np.random.seed(2024)
    X_test, _ = sample(rng, n_test)
    method = get_response_method(loss)
    fitted_models = (clone(model).fit(*sample(rng, n_train)) for _ in range(fit_count))
    return np.array([getattr(fitted, method)(X_test) for fitted in fitted_models])


def compute_variance(predictions, loss):
    """Return the variance term under ``loss`` of ``predictions``, whose first axis is the fit.

    ``loss`` is the name of a pytest-bv loss, or "majority_vote" for mlxtend's definition under
    0-1 loss: the fraction of predictions that differ from the most frequent one.
    """
    if loss == "squared_error":
        return predictions.var(axis=0, ddof=1).mean()
    if loss == "brier":
        variance = predictions.var(axis=0, ddof=1).sum(axis=-1).mean()
        class_count = predictions.shape[-1]
        return variance / 2 if class_count == 2 else variance
    if loss == "log_loss":
        log_probabilities = np.log(np.clip(predictions, np.finfo(float).eps, 1))
        return -np.log(np.exp(log_probabilities.mean(axis=0)).sum(axis=-1)).mean()
    if loss == "poisson":
        geometric_mean = np.exp(np.log(predictions).mean(axis=0))
        return 2 * (predictions.mean(axis=0) - geometric_mean).mean()
    if loss == "gamma":
        mean_reciprocal = (1 / predictions).mean(axis=0)
        return 2 * (np.log(predictions).mean(axis=0) + np.log(mean_reciprocal)).mean()
    labels = np.unique(predictions)
    vote_fractions = np.array([(predictions == label).mean(axis=0) for label in labels])
    if loss == "majority_vote":
        return 1 - vote_fractions.max(axis=0).mean()
    fit_count = len(predictions)
    return (1 - (vote_fractions**2).sum(axis=0)).mean() / 2 * fit_count / (fit_count - 1)


def compute_true_variance(model, sample, n_train, loss, fit_count, n_test=1000):
    """Return the variance of `simulate_predictions`, which takes the same arguments.

    The value is cached on disk, and is simulated again if the code or an argument changes.
    """
    functions = (simulate_predictions, compute_variance, get_response_method)
    sources = [inspect.getsource(function) for function in functions]
    # Hashing the sampler's output detects a change in it, or in any function that it calls.
    sampled_data = sample(np.random.default_rng(0), n_train)
    key = (sources, sklearn.__version__, clone(model), sampled_data, loss, fit_count, n_test)
    path = CACHE_DIRECTORY / joblib.hash(key)
    if path.exists():
        return float(path.read_text())
    predictions = simulate_predictions(model, sample, n_train, loss, fit_count, n_test)
    variance = float(compute_variance(predictions, loss))
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    (CACHE_DIRECTORY / ".gitignore").write_text("*\n")
    path.write_text(repr(variance))
    return variance
