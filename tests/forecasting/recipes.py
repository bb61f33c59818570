"""Training functions for the forecasters of statsmodels, sktime and skforecast."""

from skforecast.recursive import ForecasterRecursive
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.naive import NaiveForecaster
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.holtwinters import ExponentialSmoothing


def train_statsmodels_autoregression(X, y):
    results = AutoReg(y, lags=7, exog=X, seasonal=True, period=7).fit()
    return lambda X: results.forecast(len(X), exog=X)


def train_statsmodels_smoothing(X, y):
    results = ExponentialSmoothing(y, seasonal="add", seasonal_periods=7).fit()
    return lambda X: results.forecast(len(X))


def train_sktime_naive(X, y):
    forecaster = NaiveForecaster(strategy="mean", sp=7).fit(y)
    return lambda X: forecaster.predict(fh=range(1, len(X) + 1))


def train_sktime_reduction(X, y):
    forecaster = make_reduction(Ridge(), window_length=14).fit(y)
    return lambda X: forecaster.predict(fh=range(1, len(X) + 1))


def train_skforecast_recursive(X, y):
    forecaster = ForecasterRecursive(Ridge(), lags=14)
    forecaster.fit(y, exog=X)
    return lambda X: forecaster.predict(len(X), exog=X)


TRAINING_FUNCTIONS = [
    train_statsmodels_autoregression,
    train_statsmodels_smoothing,
    train_sktime_naive,
    train_sktime_reduction,
    train_skforecast_recursive,
]
