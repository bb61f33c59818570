"""Conversion of a column to floats, with and without coercion."""

import datetime

import numpy as np
import pytest

from pytest_bv._data.numeric import convert_to_floats

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("coerce", [False, True])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([True, False]), [1, 0]),
        (np.array([1, 255], np.uint8), [1, 255]),
        (np.array([1.5, np.nan]), [1.5, np.nan]),
        (np.array([1, None, 2.5], object), [1, np.nan, 2.5]),
    ],
)
def test_numbers_convert_to_new_array(column, expected, coerce):
    floats = convert_to_floats(column, coerce=coerce)
    np.testing.assert_array_equal(floats, np.array(expected, float), strict=True)
    assert not np.shares_memory(floats, column)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array(["1970-01-03", "NaT"], "datetime64[D]"), [2, np.nan]),
        (np.array([datetime.datetime(1970, 1, 1, 0, 1)]), [60]),
        (np.array([datetime.date(1, 1, 5)]), [5]),
        (np.array([datetime.timedelta(minutes=2)]), [120]),
        (np.array(["1.5", "2"]), [1.5, 2]),
        (np.array(["1.5", "2"], object), [1.5, 2]),
        (np.array([1, pd.NA], object), [1, np.nan]),
    ],
)
def test_dates_strings_and_na_convert_only_with_coerce(column, expected):
    assert convert_to_floats(column) is None
    np.testing.assert_array_equal(convert_to_floats(column, coerce=True), expected)


@pytest.mark.parametrize("coerce", [False, True])
@pytest.mark.parametrize(
    "column", [np.array(["a", "b"]), np.array([1, "b"], object), np.array([{}, {}])]
)
def test_categories_do_not_convert(column, coerce):
    assert convert_to_floats(column, coerce=coerce) is None
