"""Dependent neighbouring rows are rejected, and tables that are only sorted are accepted."""

import numpy as np
import pytest
from sklearn import datasets

from pytest_bv import BVError, decompose
from pytest_bv._inputs.layout import build_row_layout

from ..helpers import fit_mean_model
from ..simulation.dependent_rows import DEPENDENT_CASES, count_false_detections, fit_least_squares
from ..simulation.row_structures import (
    INDEPENDENT_SAMPLERS,
    sample_grouped_rows,
    sample_iid_rows,
    sample_time_series,
)

DEPENDENCE_ERROR = "neighbouring rows depend on each other"
#: The group of each row of `sample_grouped_rows`.
GROUP_CODES = np.arange(600) // 15


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_false_detection_rate_is_at_most_one_percent():
    seed_count = 20
    counts = {name: count_false_detections(name, seed_count) for name in INDEPENDENT_SAMPLERS}
    assert max(counts.values()) <= 1, counts
    assert sum(counts.values()) <= 0.01 * seed_count * len(counts)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_scikit_learn_data_sets_are_resampled_by_row(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    layout = build_row_layout(X, y, None, {})
    assert layout.unit_name == "rows"
    assert np.array_equal(layout.unit_codes, np.arange(len(y)))


def test_weak_dependence_between_class_labels_adds_note():
    X, y = datasets.load_digits(return_X_y=True)
    is_selected = np.isin(y, [3, 8])
    (note,) = build_row_layout(X[is_selected], y[is_selected], None, {}).notes
    assert "weakly correlated" in note


@pytest.mark.parametrize("name", [name for name in DEPENDENT_CASES if "four times" not in name])
def test_contiguous_groups_and_time_series_are_rejected(name, rng):
    train, sample = DEPENDENT_CASES[name]
    pattern = f"{DEPENDENCE_ERROR}.*correlation(?=.*groups=)(?=.*time=).*independent=True"
    with pytest.raises(BVError, match=pattern):
        decompose(train, *sample(rng), loss="squared_error")


def test_groups_and_independent_options_accept_grouped_rows(rng):
    X, y = sample_grouped_rows(rng)
    by_row = decompose(fit_least_squares, X, y, independent=True, fits=60)
    by_group = decompose(fit_least_squares, X, y, groups=GROUP_CODES, fits=60)
    assert by_group.variance > 3 * by_row.variance


def test_independent_test_set_does_not_disable_check(rng):
    X, y = sample_grouped_rows(rng)
    result = decompose(fit_least_squares, X, y, test=sample_iid_rows(rng))
    with pytest.raises(BVError, match=DEPENDENCE_ERROR):
        result.interval("variance")


@pytest.mark.parametrize("group_size", [5, 4000])
def test_dependence_is_detected_in_segments_of_long_table(group_size, rng):
    X, y = sample_grouped_rows(rng, 100_000 // group_size, group_size)
    with pytest.raises(BVError, match=DEPENDENCE_ERROR):
        decompose(fit_mean_model, X, y)


@pytest.mark.parametrize("sort_key", ["label", "group identifier"])
def test_grouped_rows_with_sort_key_are_rejected_by_features(sort_key, rng):
    X, y = sample_grouped_rows(rng)
    if sort_key == "label":
        y = np.where(GROUP_CODES < 20, "ill", "well")
    else:
        X = np.column_stack([GROUP_CODES, X])
    with pytest.raises(BVError, match=f"{DEPENDENCE_ERROR}: the features"):
        decompose(fit_mean_model, X, y)


def test_date_text_and_missing_columns_do_not_change_detection():
    pd = pytest.importorskip("pandas")

    def build_frame(X):
        days = pd.date_range("2020", periods=len(X))
        nullable_counts = pd.array([1, None, 3] * (len(X) // 3), dtype="Int64")
        frame = pd.DataFrame(X, index=days)
        return frame.assign(day=days, shop="a", empty=np.nan, counts=nullable_counts)

    X, y = sample_time_series(np.random.default_rng(0), 0.95)
    with pytest.raises(BVError, match=DEPENDENCE_ERROR):
        decompose(fit_mean_model, build_frame(X), y)
    X, y = sample_iid_rows(np.random.default_rng(0))
    assert decompose(fit_mean_model, build_frame(X), y, fits=10).variance > 0
