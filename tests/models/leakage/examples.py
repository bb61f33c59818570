"""The data and the small models that the leakage tests share."""

import numpy as np
from sklearn.linear_model import Ridge

from pytest_bv import decompose

from ...helpers import make_classification_data, make_regression_data

X, y = make_regression_data()
labels = make_classification_data()[1]


def run_decompose(model, y=y, **options):
    return decompose(model, X, y, **{"fits": 10, "n_jobs": 1, **options})


class GradientDescent:
    """A linear model whose fit takes three steps from the weights that it already has.

    With ``resets``, it starts from zero instead, or with ``unseeded`` from irreproducible weights.
    """

    fit_count = 0

    def __init__(self, weights=None, resets=False, unseeded=False):
        self.weights = weights
        self.resets = resets
        self.unseeded = unseeded

    def fit(self, X, y):
        GradientDescent.fit_count += 1
        if self.resets or self.weights is None:
            self.weights = np.random.default_rng().normal(size=3) if self.unseeded else np.zeros(3)
        for _ in range(3):
            self.weights = self.weights + 0.1 * X.T @ (y - X @ self.weights) / len(y)
        return self

    def predict(self, X):
        return X @ self.weights


class Memorizer:
    """A ridge on the rows of all its fits so far."""

    def __init__(self):
        self.tables = []

    def fit(self, X, y):
        self.tables.append(np.column_stack([X, y]))
        table = np.vstack(self.tables)
        self.model = Ridge().fit(table[:, :-1], table[:, -1])
        return self

    def predict(self, X):
        return self.model.predict(X)


def share_model(model):
    """Return a training function that fits the same ``model`` every time."""
    return lambda X, y: model.fit(X, y)
