"""Forecasters from statsmodels, sktime and skforecast, against a holdout that is done by hand."""

import numpy as np
import pytest
from skforecast.recursive import ForecasterRecursive
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.naive import NaiveForecaster

from pytest_bv import BVError, decompose

from .recipes import TRAINING_FUNCTIONS, train_skforecast_recursive


def compute_holdout_loss(train, X, y, splits):
    """Return the squared error of ``train`` over ``splits``, which it receives as slices."""
    errors = []
    for train_indices, test_indices in splits:
        past, future = (slice(rows[0], rows[-1] + 1) for rows in (train_indices, test_indices))
        predictions = train(X.iloc[past], y.iloc[past])(X.iloc[future])
        errors.append(np.square(np.ravel(predictions) - y.iloc[future].to_numpy()))
    return np.concatenate(errors).mean()


LAST_FIFTH = [(range(240), range(240, 300))]


@pytest.mark.parametrize("index_kind", ["dates", "range"])
@pytest.mark.parametrize("train", TRAINING_FUNCTIONS)
def test_last_fifth_equals_manual_holdout(train, index_kind, sales):
    if index_kind == "range":
        sales = sales.reset_index(drop=True)
    X, y = sales[["price"]], sales.sold
    result = decompose(train, X, y, time=sales.index)
    assert result.total == pytest.approx(compute_holdout_loss(train, X, y, LAST_FIFTH))
    assert result.variance is None


@pytest.mark.parametrize("has_time", [True, False], ids=["time", "cv alone"])
@pytest.mark.parametrize("train", TRAINING_FUNCTIONS)
def test_rolling_origin_equals_manual_holdouts(train, has_time, sales):
    X, y = sales[["price"]], sales.sold
    cv = TimeSeriesSplit(3, test_size=28)
    result = decompose(train, X, y, cv=cv, time=sales.index if has_time else None)
    assert result.total == pytest.approx(compute_holdout_loss(train, X, y, cv.split(X)))


@pytest.mark.parametrize(
    "template",
    [NaiveForecaster(sp=7), make_reduction(Ridge(), window_length=7)],
    ids=["naive", "reduction"],
)
def test_cloned_template_on_periods_without_features(template, sales):
    def train(X, y):
        forecaster = template.clone().fit(y)
        return lambda X: forecaster.predict(fh=X.index)

    sales = sales.to_period()
    X, y = sales[[]], sales.sold
    expected = compute_holdout_loss(train, X, y, LAST_FIFTH)
    assert decompose(train, X, y, time=sales.index).total == pytest.approx(expected)


def test_short_series_has_total(sales):
    X, y = sales[["price"]].iloc[:50], sales.sold.iloc[:50]
    expected = compute_holdout_loss(train_skforecast_recursive, X, y, [(range(40), range(40, 50))])
    assert decompose(train_skforecast_recursive, X, y, time=X.index).total == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "forecaster",
    [NaiveForecaster(), ForecasterRecursive(Ridge(), lags=7)],
    ids=["sktime", "skforecast"],
)
def test_bare_forecaster_is_rejected_with_remedy(forecaster, sales):
    with pytest.raises(BVError, match=r"fit takes no X and y. Wrap it in a function train\(X, y\)"):
        decompose(forecaster, sales[["price"]], sales.sold, time=sales.index)
