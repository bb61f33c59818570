"""Cached copies of a list's rows are isolated from in-place changes by earlier fits."""

import copy

import numpy as np
import pytest

from pytest_bv import decompose

from ..helpers import assert_same_terms, make_regression_data


@pytest.mark.parametrize("resampling", ["calibrated", "bootstrap"])
@pytest.mark.parametrize(
    "modify_cell",
    [lambda cell: 2 * cell, lambda cell: np.array([cell, cell])],
    ids=["number", "array"],
)
def test_modified_rows_reach_neither_later_fits_nor_caller(resampling, modify_cell):
    def train_in_place(X, y):
        total = 0.0
        for row in X:
            total += row[0]
            # Only some fits modify their rows, so that the others get reused copies.
            if y[0] > 0:
                row[0] = modify_cell(row[0])
        return lambda X_measured: np.array([row[0] + total for row in X_measured])

    def train_read_only(X, y):
        return lambda X_measured: X_measured[:, 0] + X[:, 0].sum()

    X, y = make_regression_data(40)
    rows = X.tolist()
    original_rows = copy.deepcopy(rows)
    options = {"fits": 22, "n_jobs": 1, "resampling": resampling}

    result = decompose(train_in_place, rows, y, **options)

    assert_same_terms(result, decompose(train_read_only, X, y, **options))
    assert rows == original_rows
