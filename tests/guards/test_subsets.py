"""Classes and slices: the accepted formats, their row counts, and limits on each of them."""

import numpy as np
import pytest

from pytest_bv import BVError, decompose_predictions

RNG = np.random.default_rng(0)
Y = RNG.normal(size=12)
PREDICTIONS = Y + RNG.normal(size=(5, 12))
SITE = ["a", "b", None] * 4
AGE = [1, 1, 2, 2, 2, None] * 2
COLUMNS = {"site": SITE, "age": AGE}


def make_slice_table(kind):
    """Return `COLUMNS` as a dict, or as a data frame of the library or dtypes ``kind``."""
    if kind == "dict":
        return COLUMNS
    if kind == "nullable":
        return make_slice_table("pandas").astype({"site": "category", "age": "Int64"})
    library = pytest.importorskip(kind)
    return library.table(COLUMNS) if kind == "pyarrow" else library.DataFrame(COLUMNS)


@pytest.mark.parametrize("kind", ["dict", "pandas", "nullable", "polars", "pyarrow"])
def test_every_column_defines_slices_including_one_for_missing_labels(kind):
    result = decompose_predictions(PREDICTIONS, Y, slices=make_slice_table(kind))
    keys = [("site", "a"), ("site", "b"), ("site", None), ("age", 1), ("age", 2), ("age", None)]
    assert list(result.by_slice) == keys
    for (column, label), terms in result.by_slice.items():
        row_mask = [value == label for value in COLUMNS[column]]
        assert terms.n_rows == sum(row_mask)
        assert terms.variance == pytest.approx(PREDICTIONS[:, row_mask].var(axis=0, ddof=1).mean())
        assert terms.total == pytest.approx(np.square(PREDICTIONS - Y)[:, row_mask].mean())


def test_zero_weight_rows_are_not_counted_and_empty_slices_are_reported():
    result = decompose_predictions(PREDICTIONS, Y, slices=SITE, weights=[1, 0, 1] * 3 + [0, 0, 2])
    assert {label: terms.n_rows for label, terms in result.by_slice.items()} == {"a": 3, None: 4}
    assert result.n_rows == 7
    assert "Not measured: slice 'b' (0 rows)." in result.notes


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        ({}, "one or more columns"),
        ({"site": SITE[1:]}, r"slices\['site'\] must have one entry per row"),
        (np.zeros((12, 2)), "pass a data frame or a dict"),
    ],
)
def test_slices_with_an_invalid_shape_are_rejected(slices, message):
    with pytest.raises(BVError, match=message):
        decompose_predictions(PREDICTIONS, Y, slices=slices)


def test_subset_without_measured_rows_fails_unless_min_rows_excludes_it(project):
    pytest.importorskip("pandas")
    project.write_module("""
        import pandas as pd
        row_indices = np.arange(len(y))
        labels = np.where(row_indices < 20, "rare", np.where(y > 140, "high", "low"))
        rare = dict(X=X[:300], y=labels[:300], test=(X[300:], labels[300:]))
        site = np.where(row_indices < 100, "closed", np.where(row_indices < 439, "main", "new"))

        @pytest.mark.max_total(2, per="class")
        def test_class(bv): bv(RidgeClassifier(), **rare)
        @pytest.mark.max_total(2, per="class", min_rows=1)
        def test_class_excluded(bv): bv(RidgeClassifier(), **rare)
        @pytest.mark.max_total(1e6, per="slice")
        def test_last_fifth(bv): bv(ridge, X, y, slices=site, block_size=10)
        @pytest.mark.max_total(1e6, per="slice")
        def test_category(bv):
            bv(ridge, X[:300], y[:300], test=(X[300:], y[300:]), slices=pd.Categorical(site)[300:])
        @pytest.mark.max_total(9000, per="slice", min_rows=4)
        def test_small(bv): bv(ridge, X, y + 200 * (site == "new"), slices={"site": site})
        @pytest.mark.max_total(9000, per="slice", min_rows=3)
        def test_large_enough(bv): bv(ridge, X, y + 200 * (site == "new"), slices={"site": site})
        @pytest.mark.max_total(1e6, per="slice", min_rows=400)
        def test_all_excluded(bv): bv(ridge, X, y, slices=site)
    """)
    reports = ["--bv-report=bv.md", "--bv-report=bv.json"]
    result = project.run_pytest(*reports)
    result.assert_outcomes(passed=2, failed=5)
    result.stdout.fnmatch_lines(
        [
            "E *Unresolved: class 'rare' has no measured row*min_rows=1",
            "E *Unresolved: slice 'closed' has no measured row*",
            "E *Unresolved: slice 'closed' has no measured row*",
            "E *LimitExceeded: total * of slice site='new' (3 rows) is over*",
            "E *BVError: * leaves out every slice: the largest has 339 rows*",
            "*test_class_excluded: max_total(2, per='class', min_rows=1) leaves out class 'rare' (0 rows).",
            "*test_small: * leaves out slice site='new' (3 rows).",
        ]
    )
    assert "`site=new (3 rows)`" in (project.path / "bv.md").read_text(encoding="utf-8")
