"""Totals of models that read row order against a manual holdout, and false flags on other models."""

from itertools import product

import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LassoCV, Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import decompose
from tests.simulation import forecasters
from tests.simulation.forecasters import PERIOD, compute_holdout_loss

from .runner import print_table, run_command_line, run_parallel

DAY_COUNT = 500
#: The largest relative error of a total that meets the target.
MAX_RELATIVE_ERROR = 0.05


def sample_random_walk(rng):
    """Return an irrelevant feature and a random walk."""
    return rng.normal(size=(DAY_COUNT, 1)), rng.normal(size=DAY_COUNT).cumsum()


def sample_autoregression(rng):
    """Return an irrelevant feature and an AR(0.6) series."""
    return rng.normal(size=(DAY_COUNT, 1)), lfilter([1], [1, -0.6], rng.normal(size=DAY_COUNT))


def sample_regression(rng):
    """Return four features, and labels that are nonlinear in them with AR(0.3) noise."""
    X = rng.normal(size=(DAY_COUNT, 4))
    noise = lfilter([1], [1, -0.3], rng.normal(size=DAY_COUNT))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise


def sample_trend(rng):
    """Return `sample_regression` with a trend, and the time as a feature to extrapolate."""
    X, y = sample_regression(rng)
    time = np.linspace(-1, 1, DAY_COUNT)
    return np.column_stack([X, time]), y + 2 * time


def train_seasonal_naive(X, y):
    """Repeat the last week."""
    return lambda X: np.resize(y[-PERIOD:], len(X))


def train_moving_average(X, y):
    """Forecast the mean of the last four weeks."""
    return lambda X: np.full(len(X), y[-4 * PERIOD :].mean())


def train_exponential_smoothing(X, y):
    """Forecast with statsmodels' simple exponential smoothing, whose rate is estimated."""
    from statsmodels.tsa.holtwinters import SimpleExpSmoothing

    results = SimpleExpSmoothing(y, initialization_method="estimated").fit()
    return lambda X: results.forecast(len(X))


def train_direct_forest(X, y):
    """Forecast the next week from the last two with a forest, and repeat that week."""
    windows = np.lib.stride_tricks.sliding_window_view(y, 3 * PERIOD)
    forest = RandomForestRegressor(10, min_samples_leaf=5, max_features=0.3, random_state=0)
    forest.fit(windows[:, :-PERIOD], windows[:, -PERIOD:])
    return lambda X: np.resize(forest.predict(y[None, -2 * PERIOD :]), len(X))


def train_lag_pipeline(X, y):
    """Fit a pipeline that computes its own lags."""
    return forecasters.make_lag_pipeline().fit(X, y)


#: For each model that reads row order, its training function and its data generator.
ORDER_READING_CASES = {
    "seasonal means, weekly": (forecasters.train_seasonal_means, forecasters.sample_weekly_series),
    "seasonal naive, weekly": (train_seasonal_naive, forecasters.sample_weekly_series),
    "AutoReg, weekly": (forecasters.train_autoregression, forecasters.sample_weekly_series),
    "AutoReg, AR(0.6)": (forecasters.train_autoregression, sample_autoregression),
    "forest on lags, weekly": (train_direct_forest, forecasters.sample_weekly_series),
    "lag in a pipeline": (train_lag_pipeline, forecasters.sample_lagged_series),
    "last value, AR(0.6)": (forecasters.train_last_value, sample_autoregression),
    "moving average, AR(0.6)": (train_moving_average, sample_autoregression),
    "smoothing, AR(0.6)": (train_exponential_smoothing, sample_autoregression),
    "smoothing, random walk": (train_exponential_smoothing, sample_random_walk),
}
#: Constructors of models for independent rows. A training function hides them from the plugin.
ORDINARY_MODELS = {
    "ridge": Ridge,
    "LassoCV": lambda: LassoCV(alphas=10),
    "nearest neighbours": KNeighborsRegressor,
    "tree": DecisionTreeRegressor,
    "forest": lambda: RandomForestRegressor(10),
    "boosting, early stopping": lambda: HistGradientBoostingRegressor(
        max_iter=20, learning_rate=0.3, early_stopping=True
    ),
    "SGD": SGDRegressor,
    "neural network": lambda: MLPRegressor(
        hidden_layer_sizes=(16,), learning_rate_init=0.02, max_iter=25
    ),
}
ORDINARY_SAMPLERS = {"stationary": sample_regression, "trend": sample_trend}


class FitCounter:
    """Counts the calls of training functions in this process."""

    count = 0


def run_counted(train, X, y, **options):
    """Return the result for ``train``, whether it was flagged, and the number of extra fits."""

    def train_and_count(X, y):
        FitCounter.count += 1
        return train(X, y)

    FitCounter.count = 0
    result = decompose(train_and_count, X, y, n_jobs=1, **options)
    is_flagged = any("reads the order" in note for note in result.notes)
    return result, is_flagged, FitCounter.count - result.n_fits


def measure_order_reading_case(name, dataset_count):
    """Return ``(is_flagged, relative_error, extra_fit_count)`` for each data set."""
    train, sample = ORDER_READING_CASES[name]
    outcomes = []
    for seed in range(dataset_count):
        X, y = sample(np.random.default_rng([3, seed]))
        result, is_flagged, extra_count = run_counted(
            train, X, y, time=np.arange(DAY_COUNT), max_fits=22
        )
        relative_error = abs(result.total / compute_holdout_loss(train, X, y) - 1)
        outcomes.append((is_flagged, relative_error, extra_count))
    return outcomes


def measure_ordinary_case(model_name, sampler_name, dataset_count):
    """Return ``(is_flagged, extra_fit_count)`` for each data set."""
    create_model = ORDINARY_MODELS[model_name]
    outcomes = []
    for seed in range(dataset_count):
        X, y = ORDINARY_SAMPLERS[sampler_name](np.random.default_rng([4, seed]))
        _, is_flagged, extra_count = run_counted(
            lambda X, y: create_model().fit(X, y), X, y, time=np.arange(len(y)), fits=2, seed=seed
        )
        outcomes.append((is_flagged, extra_count))
    return outcomes


def report_totals(options):
    """Print how often each order-reading model is flagged, and the error of its total."""
    arguments = [(name, options.datasets) for name in ORDER_READING_CASES]
    table_rows = []
    for name, outcomes in zip(
        ORDER_READING_CASES, run_parallel(measure_order_reading_case, arguments), strict=True
    ):
        flags, errors, extra_counts = np.transpose(outcomes)
        table_rows.append(
            [
                name,
                f"{flags.sum():.0f} of {len(flags)}",
                f"{np.sum(errors <= MAX_RELATIVE_ERROR)} of {len(errors)}",
                f"{errors.max():.1%}",
                f"{extra_counts.max():.0f}",
            ]
        )
    header = ["model", "flagged", "total within 5%", "largest error", "most extra fits"]
    print_table(header, table_rows)


def report_false_flags(options):
    """Print how often an ordinary model in a training function is flagged."""
    cells = list(product(ORDINARY_MODELS, ORDINARY_SAMPLERS))
    results = run_parallel(measure_ordinary_case, [(*cell, options.datasets) for cell in cells])
    table_rows = []
    for cell, outcomes in zip(cells, results, strict=True):
        flags, extra_counts = np.transpose(outcomes)
        table_rows.append([*cell, f"{flags.sum()} of {len(flags)}", extra_counts.max()])
    print_table(["model", "data", "flagged", "most extra fits"], table_rows)


def report_fits_without_time(options):
    """Print the extra fits of a training function on a table that is not a series."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(DAY_COUNT, 4))
    y = X.sum(axis=1) + rng.normal(size=DAY_COUNT)
    _, _, extra_count = run_counted(lambda X, y: Ridge().fit(X, y), X, y, fits=22)
    print_table(["model", "extra fits without time="], [["ridge", extra_count]])


if __name__ == "__main__":
    parts = {"totals": report_totals, "flags": report_false_flags, "fits": report_fits_without_time}
    run_command_line(__doc__, parts, datasets=20)
