"""Row hashes and checksums depend on the values, and not on the container or dtype."""

import numpy as np
import pytest
from scipy import sparse

from pytest_bv import BVError, decompose
from pytest_bv._analyses.result_access import get_measurement
from pytest_bv._data.hashing import compute_checksum, hash_rows

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

INTEGERS = np.random.default_rng(0).integers(-2, 3, (50, 6))


@pytest.mark.parametrize(
    "table",
    [
        np.where(INTEGERS == 0, -0.0, INTEGERS),
        INTEGERS.astype(object),
        INTEGERS.tolist(),
        sparse.coo_array(INTEGERS),
        pl.DataFrame(INTEGERS),
    ],
    ids=["negative zeros", "objects", "list", "sparse", "polars"],
)
def test_row_hash_ignores_container_and_dtype(table):
    assert np.array_equal(hash_rows(table), hash_rows(INTEGERS))


def test_distinct_rows_have_distinct_hashes():
    assert len(set(hash_rows(INTEGERS))) == len(np.unique(INTEGERS, axis=0))


def test_object_hash_covers_content_omitted_from_repr():
    rows = [np.zeros(2000 + index % 2) for index in range(4)]
    # The repr of a long array omits its middle.
    rows[2][1000] = 1
    row_hashes = hash_rows(rows)
    assert row_hashes[0] != row_hashes[2]
    assert row_hashes[0] != row_hashes[1]
    assert row_hashes[1] == row_hashes[3]


@pytest.mark.parametrize("dtype", ["int64", "datetime64[ns]"])
def test_shared_timestamps_do_not_make_rows_duplicates(dtype):
    timestamps = (1_700_000_000 * 10**9 + np.arange(120) * 10**9).astype(dtype)
    X, y = make_regression_data()
    X_test, y_test = make_regression_data(seed=1)
    train_frame = pd.DataFrame(X).assign(timestamp=timestamps)
    test_frame = pd.DataFrame(X_test).assign(timestamp=timestamps)
    result = decompose(fit_mean_model, train_frame, y, test=(test_frame, y_test), fits=20)
    assert_same_terms(result, decompose(fit_mean_model, X, y, test=(X_test, y_test), fits=20))


@pytest.mark.parametrize(
    "expression",
    [pl.struct(pl.all()), pl.concat_arr(pl.all()), pl.concat_list(pl.all())],
    ids=["struct", "array", "list"],
)
def test_nested_polars_columns_are_hashed_by_value(expression):
    X, y = make_regression_data()
    X_test, y_test = make_regression_data(40, seed=1)
    train_frame = pl.DataFrame(X).select(expression)
    test_frame = pl.DataFrame(X_test).select(expression)
    result = decompose(fit_mean_model, train_frame, y, test=(test_frame, y_test), fits=20)
    assert_same_terms(result, decompose(fit_mean_model, X, y, test=(X_test, y_test), fits=20))
    with pytest.raises(BVError, match="test is the training set"):
        decompose(fit_mean_model, train_frame, y, test=(train_frame, y))


def test_sparse_checksum_depends_on_indices_but_not_on_format():
    identity = sparse.csr_array(np.eye(3))
    permuted = sparse.csr_array(np.eye(3)[[0, 2, 1]])
    # The identity matrix, with a duplicate entry and an explicit zero.
    non_canonical = sparse.coo_array(([0.5, 0.5, 1, 1, 0], ([0, 0, 1, 2, 2], [0, 0, 1, 2, 0])))
    assert compute_checksum(permuted) != compute_checksum(identity)
    assert compute_checksum(identity.tocsc()) == compute_checksum(identity)
    assert compute_checksum(non_canonical) == compute_checksum(identity)


def test_text_checksum_is_crc32_of_utf8():
    # 0xCBF43926 is CRC-32's standard check value.
    assert compute_checksum(["123456789"]) == 0xCBF43926


@pytest.mark.parametrize(
    ("options", "expected_checksum"),
    [
        ({}, 0xFFF39447),
        ({"groups": np.arange(120) % 20}, 0x90BBDE83),
        ({"block_size": 8}, 0x2AB81460),
        ({"test": make_regression_data(40, seed=1)}, 0xF9FEABA6),
    ],
)
def test_data_checksum_matches_version_0_1(options, expected_checksum):
    result = decompose(fit_mean_model, *make_regression_data(), fits=10, **options)
    assert get_measurement(result).primary.holdout.checksum == expected_checksum
