"""An ensemble's diversity and member variance, from `diversity` and by direct simulation."""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import diversity, problems


class EnsembleCase(NamedTuple):
    """An ensemble, a loss, and a sampler that returns ``(X, y, truth)``."""

    model: BaseEstimator
    loss: str = "squared_error"
    sample: Callable = problems.friedman1().sample


_VOTING_MEMBERS = [
    ("line", Ridge()),
    ("tree", DecisionTreeRegressor(max_depth=4)),
    ("neighbours", KNeighborsRegressor()),
]
ENSEMBLE_CASES = {
    "forest": EnsembleCase(ensemble.RandomForestRegressor(5, max_features=0.5)),
    "extra trees": EnsembleCase(ensemble.ExtraTreesRegressor(5)),
    "bagged lines on half the features": EnsembleCase(
        ensemble.BaggingRegressor(Ridge(), 5, max_features=0.5)
    ),
    "voting": EnsembleCase(ensemble.VotingRegressor(_VOTING_MEMBERS)),
    "forest, Brier": EnsembleCase(
        ensemble.RandomForestClassifier(5, min_samples_leaf=5), "brier", problems.logistic().sample
    ),
    "forest, 0-1": EnsembleCase(
        ensemble.RandomForestClassifier(5), "zero_one", problems.logistic().sample
    ),
}


def simulate_ensemble_terms(name, fits=300):
    """Return the true (diversity, member variance) of ``ENSEMBLE_CASES[name]``, without pytest-bv.

    The ensemble is fitted on ``fits`` independent training sets of 200 rows.
    """
    model, loss, sample = ENSEMBLE_CASES[name]
    rng = np.random.default_rng(1)
    np.random.seed(1)
    X_test, y_test, _ = sample(rng, 2000)

    def predict(fitted, X):
        return fitted.predict_proba(X)[:, 1] if loss == "brier" else fitted.predict(X)

    predictions_by_fit = []
    diversities = []
    for _ in range(fits):
        fitted = clone(model).fit(*sample(rng, 200)[:2])
        columns_by_member = getattr(fitted, "estimators_features_", repeat(slice(None)))
        member_predictions = [
            predict(member, X_test[:, columns])
            for member, columns in zip(fitted.estimators_, columns_by_member, strict=False)
        ]
        predictions_by_fit.append(member_predictions)
        # With two classes, the Brier score and 0-1 loss are squared differences too.
        member_loss = np.mean((member_predictions - y_test) ** 2)
        ensemble_loss = np.mean((predict(fitted, X_test) - y_test) ** 2)
        diversities.append(member_loss - ensemble_loss)
    return np.mean(diversities), np.var(predictions_by_fit, axis=0, ddof=1).mean()


def estimate_ensemble_terms(name, seed, fits=100):
    """Return (diversity, member variance) of ``ENSEMBLE_CASES[name]`` from one set of 250 rows."""
    model, loss, sample = ENSEMBLE_CASES[name]
    X, y, _ = sample(np.random.default_rng(seed), 250)
    result = diversity(model, X, y, loss=loss, fits=fits, seed=seed, n_jobs=1)
    return result.diversity, result.member_variance
