"""The decomposition identity for Tweedie deviances and user-defined Bregman divergences."""

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_tweedie_deviance

from pytest_bv import BVError, assert_identity, decompose, decompose_predictions, strategies
from pytest_bv.losses import Bregman, Tweedie

POWERS = st.floats(-2, 0) | st.floats(1, 4)


def make_squared_loss(gradient=lambda x: 2 * x, inverse=lambda u: u / 2):
    """Return squared error as a `Bregman` loss, optionally with a wrong gradient or inverse."""
    return Bregman(np.square, gradient, inverse)


BREGMAN_LOSSES = st.one_of(
    st.floats(0.1, 2).map(
        lambda a: Bregman(
            lambda x: np.exp(a * x) / a, lambda x: np.exp(a * x), lambda u: np.log(u) / a
        )
    ),
    st.floats(1.2, 4).map(
        lambda p: Bregman(
            lambda x: np.abs(x) ** p / p,
            lambda x: np.sign(x) * np.abs(x) ** (p - 1),
            lambda u: np.sign(u) * np.abs(u) ** (1 / (p - 1)),
        )
    ),
    st.just(Bregman(lambda x: special.xlogy(x, x) - x, np.log, np.exp)),
    st.just(Bregman(lambda x: -np.log(x), lambda x: -1 / x, lambda u: -1 / u)),
    st.just(
        Bregman(lambda x: -special.entr(x) - special.entr(1 - x), special.logit, special.expit)
    ),
)


def decompose_case(case, **options):
    """Decompose a generated prediction set under its own loss and weights."""
    return decompose_predictions(
        case.predictions, case.y, loss=case.loss, weights=case.weights, **options
    )


@given(loss=POWERS.map(Tweedie) | BREGMAN_LOSSES, data=st.data())
def test_identity_holds_for_any_power_or_generator(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss, max_outputs=2))
    assert_identity(decompose_case(case))
    result = decompose_case(case, truth=case.truth)
    terms = result.bias, result.variance, result.noise
    assert result.total == pytest.approx(sum(terms), abs=1e-9 * (1 + sum(map(abs, terms))))


@given(power=st.sampled_from([-1, 1.01, 1.5, 1.99, 3]), data=st.data())
def test_tweedie_total_matches_sklearn_deviance(power, data):
    case = data.draw(strategies.prediction_sets(loss=Tweedie(power)))
    deviances = [
        mean_tweedie_deviance(case.y, prediction, power=power, sample_weight=case.weights)
        for prediction in case.predictions
    ]
    assert decompose_case(case).total == pytest.approx(np.mean(deviances), rel=1e-7, abs=1e-7)


def test_tweedie_variance_is_deviance_from_power_mean():
    # The mean of 1 and 4 at the power -1/2 is 16/9. The deviances from it are 4/9 and 8/9.
    result = decompose_predictions([[1.0], [4.0]], [0.0], loss=Tweedie(1.5), ddof=0)
    assert result.variance == pytest.approx(2 / 3)
    assert decompose_predictions([[1.0], [4.0]], [0.0], loss=Tweedie(1)).loss == "poisson"


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        # These pairs are consistent inverses, so the terms still sum to the total.
        (
            make_squared_loss(lambda x: 2.01 * x, lambda u: u / 2.01),
            "gradient is not the derivative",
        ),
        (
            make_squared_loss(lambda x: 2 * x + 1, lambda u: (u - 1) / 2),
            "gradient is not the derivative",
        ),
        (make_squared_loss(inverse=lambda u: u / 2.001), "inverse is not the inverse"),
    ],
)
def test_inconsistent_gradient_or_inverse_is_rejected(loss, message, diabetes):
    @settings(max_examples=10)
    @given(case=strategies.prediction_sets(loss=loss))
    def assert_identity_fails(case):
        with pytest.raises(AssertionError, match=message):
            assert_identity(decompose_case(case))

    assert_identity_fails()
    with pytest.raises(BVError, match=message):
        decompose(DummyRegressor(), *diabetes, loss=loss)


def test_absolute_error_has_no_identity():
    """For some predictions, the loss that is due to variance depends on the label.

    In an identity the variance is a property of the predictions alone, so none can hold, whether
    the centre is their mean or their median.
    """

    def has_label_dependent_effect(case):
        predictions = case.predictions
        for centre in (predictions.mean(axis=0), np.median(predictions, axis=0)):
            variance_effects = [
                np.abs(y - predictions).mean() - np.abs(y - centre).mean()
                for y in (case.y, case.truth)
            ]
            if np.ptp(variance_effects) < 0.1:
                return False
        return True

    case = find(
        strategies.prediction_sets(loss="absolute_error", max_points=1), has_label_dependent_effect
    )
    with pytest.raises(BVError, match="no exact decomposition"):
        assert_identity(decompose_case(case))


@pytest.mark.parametrize(
    ("make_loss", "message"),
    [
        (lambda: Tweedie(0.5), "power=0.5 is not a Tweedie power.*at most 0 or at least 1"),
        (lambda: Bregman(np.square, 2, np.sqrt), "gradient=2 is not callable"),
        (
            lambda: Bregman(np.sum, np.abs, np.abs),
            r"generator returned shape \(\).*element by element",
        ),
        (
            lambda: Bregman(lambda x: -np.log(x), np.exp, np.log),
            "generator that is not finite at 1 of 2 values of y",
        ),
        (lambda: [make_squared_loss(), make_squared_loss(inverse=np.abs)], "two different losses"),
        (lambda: Tweedie(2.5), "y must be positive"),
    ],
)
def test_invalid_loss_raises_bv_error(make_loss, message):
    with pytest.raises(BVError, match=message):
        decompose_predictions([[1.0, 2.0], [2.0, 3.0]], [0.0, 1.0], loss=make_loss())
