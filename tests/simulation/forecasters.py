"""Seasonal series, training functions that read row order, and a holdout that is done by hand."""

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

PERIOD = 7


def sample_weekly_series(rng, day_count=500, phi=0.0):
    """Return ``(X, y)``: an irrelevant feature, and a weekly pattern plus AR(``phi``) noise."""
    pattern = 3 * np.sin(2 * np.pi * np.arange(day_count) / PERIOD)
    noise = lfilter([1], [1, -phi], rng.normal(size=day_count))
    return rng.normal(size=(day_count, 1)), 10 + pattern + noise


def sample_lagged_series(rng, day_count=500):
    """Return ``(X, y)``, where ``y`` depends on the feature of ``PERIOD`` rows earlier."""
    driver = rng.normal(size=day_count + PERIOD)
    return driver[PERIOD:, None], 2.5 * driver[:-PERIOD] + rng.normal(size=day_count)


def train_seasonal_means(X, y):
    """Forecast the mean of each position in the week, continuing from the last row."""
    y = np.asarray(y)
    means = np.array([y[position::PERIOD].mean() for position in range(PERIOD)])
    return lambda X: means[(len(y) + np.arange(len(X))) % PERIOD]


def train_last_value(X, y):
    """Forecast the last label."""
    return lambda X: np.full(len(X), np.asarray(y)[-1])


def train_autoregression(X, y):
    """Forecast recursively with statsmodels' ``AutoReg`` on two weeks of lags."""
    from statsmodels.tsa.ar_model import AutoReg

    results = AutoReg(np.asarray(y), lags=2 * PERIOD).fit()
    return lambda X: results.forecast(len(X))


def lag_rows(X):
    """Return ``X`` delayed by ``PERIOD`` rows, with zeros in the first ones."""
    return np.vstack([np.zeros((PERIOD, X.shape[1])), X])[: len(X)]


def make_lag_pipeline():
    """Return a linear regression that computes its own lagged features."""
    return make_pipeline(FunctionTransformer(lag_rows), LinearRegression())


def compute_holdout_loss(train, X, y, splits=None):
    """Return the squared error of ``train`` over ``splits``, by default on the last fifth."""
    origin = round(0.8 * len(y))
    errors = []
    for train_rows, test_rows in splits or [(slice(origin), slice(origin, None))]:
        fitted = train(X[train_rows], y[train_rows])
        predictions = getattr(fitted, "predict", fitted)(X[test_rows])
        errors.append(np.square(np.asarray(predictions) - y[test_rows]))
    return np.concatenate(errors).mean()
