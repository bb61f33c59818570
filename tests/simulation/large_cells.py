"""Cells of 5,000 rows, on which a limit on the total may pass without half-sample fits.

In all but the first, a few training sets give a model that is far off, and dominate the total.
"""

from functools import partial
from unittest import mock

import numpy as np
from sklearn.linear_model import SGDRegressor

from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import fit_until_resolved

from .replay import Cell, ReplayArm, create_replay
from .verdicts import create_guard, get_status

ROW_COUNT = 5000


def fit_least_squares(X, y):
    """Fit least squares with a negligible penalty and no intercept, and return the predict function."""
    coefficients = np.linalg.solve(X.T @ X + 1e-9 * np.eye(X.shape[1]), X.T @ y)
    return lambda X: X @ coefficients


def _fit_polynomial(X, y):
    """Fit a polynomial of degree 9 in the first feature, and return the predict function."""
    expand = partial(np.polynomial.chebyshev.chebvander, deg=9)
    predict = fit_least_squares(expand(X[:, 0] / 8), y)
    return lambda X: predict(expand(X[:, 0] / 8))


def make_linear_data(row_count=ROW_COUNT):
    """Return three normal features, and their sum plus standard normal noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 3))
    return X, X.sum(axis=1) + rng.normal(size=row_count)


def make_cluster_data(cluster_size, effect, background_scale):
    """Return linear data with one more feature, which is near 1 in ``cluster_size`` rows only.

    Elsewhere it is noise of ``background_scale``, so it is an indicator if that is 0. The label of
    the cluster is higher by ``effect``. A repeat holds out the whole cluster at once with a
    probability of 0.2 ** (cluster_size - 1).
    """
    X, y = make_linear_data()
    rng = np.random.default_rng(1)
    feature = background_scale * rng.normal(size=ROW_COUNT)
    cluster_indices = rng.choice(ROW_COUNT, cluster_size, replace=False)
    feature[cluster_indices] += 1
    y[cluster_indices] += effect
    return np.column_stack([X, feature]), y


def _make_heavy_tailed_data():
    """Return features from Student's t with 4 degrees of freedom, and a linear target."""
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, size=(ROW_COUNT, 3))
    return X, X.sum(axis=1) + rng.normal(size=ROW_COUNT)


def run_total_limit(pool, limit, seed, max_fits, is_total_only):
    """Replay a ``limit`` on the total. Return its status, and the fits including diagnostic ones."""
    experiment = create_replay([ReplayArm(pool)], seed, max_fits=max_fits)
    guards = [create_guard(LimitVerdict, LimitMarker("total", limit))]
    with mock.patch.object(
        experiment, "run_diagnostic_fits", wraps=experiment.run_diagnostic_fits
    ) as run_diagnostic_fits:
        (verdict,) = fit_until_resolved(experiment, guards, is_total_only=is_total_only)
    diagnostic_count = sum(len(call.args[0]) for call in run_diagnostic_fits.call_args_list)
    return get_status(verdict), experiment.measurements[0].n_fits + diagnostic_count


_create_cell = partial(Cell, options={"independent": True, "stability": False}, pool_size=2000)
LARGE_CELLS = {
    "least squares, 5,000 rows": _create_cell(fit_least_squares, make_linear_data(), pool_size=300),
    "category of 3 rows, 5,000 rows": _create_cell(fit_least_squares, make_cluster_data(3, 500, 0)),
    "cluster of 3 rows, 5,000 rows": _create_cell(
        fit_least_squares, make_cluster_data(3, 500, 1e-3)
    ),
    "3 leverage rows, 5,000 rows": _create_cell(fit_least_squares, make_cluster_data(3, 0, 3e-5)),
    "degree 9, 5,000 rows": _create_cell(_fit_polynomial, _make_heavy_tailed_data()),
    "diverging SGD, 5,000 rows": _create_cell(
        SGDRegressor(learning_rate="constant", eta0=0.1, max_iter=1, tol=None),
        _make_heavy_tailed_data(),
        pool_size=1000,
    ),
}
