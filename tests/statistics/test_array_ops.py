"""The shared array operations, against NumPy's indexing and closed forms."""

import numpy as np
import pytest

from pytest_bv._statistics import array_ops


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("column_count", [1, 2, 3])
@pytest.mark.parametrize("row_indices", [np.array([4, 0, 2]), slice(1, 4), np.zeros(0, dtype=int)])
def test_row_operations_match_indexing(order, column_count, row_indices):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(6, column_count))
    values = rng.normal(size=array[row_indices].shape).astype(np.float32, order=order)
    assert np.array_equal(array_ops.get_rows(array.copy(order), row_indices), array[row_indices])

    expected = array.copy()
    array_ops.add_to_rows(array, row_indices, values)
    expected[row_indices] += values
    assert np.array_equal(array, expected)

    array_ops.set_rows(array, row_indices, values)
    expected[row_indices] = values
    assert np.array_equal(array, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_row_reductions_use_last_axis(order, column_count):
    rng = np.random.default_rng(0)
    values = rng.integers(-9, 9, (6, 2, column_count)).astype(float, order=order)
    assert np.array_equal(array_ops.sum_rows(values), values.sum(axis=2))
    assert np.array_equal(array_ops.sum_rows(values[:, 0]), values[:, 0].sum(axis=1))
    assert np.array_equal(array_ops.compute_row_maxima(values[:, 0]), values[:, 0].max(axis=1))


@pytest.mark.parametrize(
    ("offset", "difference", "tolerances", "expected"),
    [
        (0, 0.5e-9, {}, True),
        (0, 2e-9, {}, False),
        (0, 2e-9, {"range_tolerance": 1e-5}, True),
        (1e9, 1e-3, {}, False),
        (1e9, 1e-6, {}, True),
        (1e9, 1e-6, {"magnitude_tolerance": 0}, False),
        (0, np.nan, {}, False),
    ],
)
def test_rounding_tolerance_follows_range_and_magnitude(offset, difference, tolerances, expected):
    reference = offset + np.array([0.0, 1.0])
    actual = reference + difference
    assert array_ops.is_close_to_rounding(actual, reference, **tolerances) is expected


def test_rounding_comparison_does_not_broadcast_and_accepts_empty_arrays():
    assert not array_ops.is_close_to_rounding(np.ones((2, 1)), np.ones(2))
    assert array_ops.is_close_to_rounding(np.ones(0), np.ones(0))


@pytest.mark.parametrize(
    ("row_count", "max_bin_count", "key_means"),
    [(0, 9, []), (4, 9, []), (14, 9, [3, 10]), (20, 9, [2, 7, 12, 17]), (20, 2, [4.5, 14.5])],
)
def test_binned_means_sort_by_key_and_average_at_least_five_rows(
    row_count, max_bin_count, key_means
):
    keys = np.random.default_rng(0).permutation(row_count)
    expected = [key_means, [-2 * mean for mean in key_means]]
    assert array_ops.compute_binned_means(keys, -2 * keys, max_bin_count) == expected


def test_binned_means_subsample_long_inputs_over_their_whole_range():
    keys = np.arange(8000)
    # Every second row is kept: 0, 2, ..., 3998 and 4000, 4002, ..., 7998.
    assert array_ops.compute_binned_means(keys, -keys, 2) == [[1999, 5999], [-1999, -5999]]
