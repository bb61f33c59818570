"""pandas arguments that list the same rows in different orders."""

import pytest

from pytest_bv import BVError, decompose

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data

pd = pytest.importorskip("pandas")

X, y = make_regression_data()
frame = pd.DataFrame(X).assign(y=y, weight=y**2, shop=range(120), is_negative=y < 0)
shuffled_frame = frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "overrides",
    [
        {"y": frame.y},
        {"groups": frame.shop},
        {"time": frame.shop},
        {"weights": frame.weight},
        {"truth": frame.y},
        {"slices": frame[["is_negative"]]},
        {"slices": {"is_negative": frame.is_negative}},
        {"fit_params": {"sample_weight": frame.weight}},
        {"test": (shuffled_frame, frame.y)},
        {"X": X, "groups": frame.shop},
    ],
    ids=", ".join,
)
def test_reordered_index_is_rejected(overrides):
    arguments = {"model": fit_mean_model, "X": shuffled_frame, "y": shuffled_frame.y, **overrides}
    reordered_parameter = list(overrides)[-1]
    with pytest.raises(
        BVError, match=f"{reordered_parameter}.* has the index labels of .* another"
    ):
        decompose(**arguments)


def test_equal_or_unrelated_indexes_are_matched_by_position():
    X_array = shuffled_frame.to_numpy()
    expected = decompose(fit_mean_model, X_array, shuffled_frame.y.to_numpy(), fits=10)
    y_equal_index = frame.y.loc[shuffled_frame.index]
    y_unrelated_index = shuffled_frame.y.set_axis(range(1000, 1120))
    for labels in (y_equal_index, y_unrelated_index):
        assert_same_terms(decompose(fit_mean_model, shuffled_frame, labels, fits=10), expected)
