"""polars columns of 128-bit integers, for which NumPy has no dtype."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from pytest_bv import decompose
from pytest_bv._data.containers import to_dense_array
from pytest_bv._data.hashing import hash_rows

from ..helpers import assert_same_terms, make_regression_data

X, y = make_regression_data()
CODES = np.random.default_rng(0).permutation(120) // 2


@pytest.mark.parametrize(
    ("dtype", "shift"), [(pl.Int128, 0), (pl.Int128, 100), (pl.UInt128, 100)], ids=str
)
def test_column_works_in_features_groups_and_slices(dtype, shift):
    column = pl.Series("id", [int(code) << shift for code in CODES], dtype=dtype)
    frame = pl.DataFrame(X).with_columns(column)
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1, 2])), Ridge())
    result = decompose(model, frame, y, groups=column, slices=frame.select("id"), fits=10)
    assert_same_terms(result, decompose(Ridge(), X, y, groups=CODES, fits=10))
    assert len(result.by_slice) == 60
    assert_same_terms(decompose(model, frame, y, fits=10), decompose(Ridge(), X, y, fits=10))


def test_values_keep_their_high_bits_and_missing_entries():
    frame = pl.DataFrame({"id": pl.Series([1 << 64, 2 << 64, None], dtype=pl.Int128)})
    assert to_dense_array("X", frame).tolist() == [[1 << 64], [2 << 64], [None]]
    assert len(set(hash_rows(frame))) == 3
    assert len(set(hash_rows(frame.select(pl.concat_list("id"))))) == 3
