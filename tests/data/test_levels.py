"""Which values of a table's columns count as levels, in each container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from pytest_bv._data.levels import find_levels, find_occurrences

ROW_COUNT = 200
RARE_ROWS = [3, 50, 51, 199]
IS_RARE = np.isin(np.arange(ROW_COUNT), RARE_ROWS)
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT)
CODES = np.where(IS_RARE, 3, np.arange(ROW_COUNT) % 3)
NAMES = np.array(["north", "south", "east", "west"])[CODES]
NAMES_OR_MISSING = [None if is_rare else name for name, is_rare in zip(NAMES, IS_RARE, strict=True)]

TABLES = {
    "indicator": np.column_stack([NOISE, IS_RARE]),
    "inverted indicator": np.column_stack([NOISE, ~IS_RARE]),
    "standardized indicator": np.column_stack([NOISE, (IS_RARE - 0.02) / 0.14]),
    "mostly zero": np.column_stack([NOISE, IS_RARE * NOISE]),
    "mostly missing": np.column_stack([NOISE, np.where(IS_RARE, NOISE, np.nan)]),
    "codes among floats": np.column_stack([NOISE, CODES]),
    "large and negative codes": (10_000 * CODES - 5)[:, None],
    "strings": NAMES[:, None],
    "list of rows": [[value, name] for value, name in zip(NOISE, NAMES, strict=True)],
    "csr": sparse.csr_matrix(np.column_stack([NOISE, IS_RARE * NOISE])),
    "csc": sparse.csc_array(np.eye(4)[CODES]),
    "pandas strings": pd.DataFrame({"x": NOISE, "region": NAMES}),
    "pandas category": pd.DataFrame({"region": pd.Categorical(NAMES)}),
    "pandas dummies": pd.get_dummies(pd.Series(NAMES)),
    "pandas sparse": pd.get_dummies(pd.Series(NAMES), sparse=True),
    "pandas missing": pd.DataFrame({"region": pd.array(NAMES_OR_MISSING, dtype="string")}),
    "polars strings": pl.DataFrame({"x": NOISE, "region": NAMES}),
    "polars category": pl.DataFrame({"region": pl.Series(NAMES, dtype=pl.Categorical)}),
    "polars boolean": pl.DataFrame({"x": NOISE, "flag": IS_RARE}),
    "polars missing": pl.DataFrame({"region": NAMES_OR_MISSING}),
}


def select_rare_levels(occurrences, level_count):
    counts = np.bincount(occurrences.level_indices, minlength=level_count)
    return (counts >= 2) & (counts <= 8)


@pytest.mark.parametrize("name", TABLES)
def test_rare_level_is_found_and_matched(name):
    levels, occurrences = find_levels(TABLES[name], select_rare_levels)
    assert len(levels) == 1
    assert sorted(occurrences.row_indices) == RARE_ROWS
    assert sorted(find_occurrences(TABLES[name], levels).row_indices) == RARE_ROWS


@pytest.mark.parametrize(
    "X",
    [
        NOISE.round(1)[:, None],
        np.random.default_rng(0).integers(18, 80, size=(ROW_COUNT, 2)),
        np.ones((ROW_COUNT, 2)),
        np.eye(4)[CODES].reshape(-1, 2, 2),
        pd.DataFrame({"day": CODES.astype("datetime64[D]")}),
        [{"region": name} for name in NAMES],
    ],
    ids=["rounded", "ages", "constant", "images", "dates", "unhashable"],
)
def test_other_columns_have_no_levels(X):
    levels, occurrences = find_levels(X, select_rare_levels)
    assert (levels, len(occurrences.row_indices)) == ([], 0)
