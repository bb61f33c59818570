"""Results as data frames and as HTML."""

import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.naive_bayes import GaussianNB

from pytest_bv import (
    BVError,
    compare,
    decompose,
    decompose_predictions,
    diversity,
    validation_curve,
    variance_sources,
)

from ..helpers import fit_mean_model, make_classification_data, make_regression_data

X, y = make_regression_data()
REGIONS = np.array(["north", "south", None] * 40)
TERM_COLUMNS = ["term", "estimate", "low", "high"]
MARKUP = "<script>alert(1)</script>&amp;"


def assert_rows_match_terms(frame, terms):
    """Assert that the pandas ``frame`` has exactly the estimates and intervals of ``terms``."""
    assert frame[TERM_COLUMNS].to_numpy().tolist() == [
        [term, getattr(terms, term), *terms.interval(term)]
        for term in ("bias", "variance", "total")
    ]


def test_frame_has_a_row_for_each_term():
    result = decompose(Ridge(), X, y, fits=22)
    assert list(result.to_frame().columns) == TERM_COLUMNS
    assert_rows_match_terms(result.to_frame(), result)


def test_frame_distinguishes_the_missing_slice_from_all_rows():
    result = decompose(Ridge(), X, y, slices=REGIONS, fits=22)
    frame = result.to_frame()
    assert list(frame.columns) == ["slice", "n_rows", *TERM_COLUMNS]
    assert_rows_match_terms(frame[frame["slice"].isna()], result)
    assert_rows_match_terms(frame[frame["slice"] == "north"], result.by_slice["north"])
    assert_rows_match_terms(frame[frame["slice"] == "(missing)"], result.by_slice[None])
    assert_rows_match_terms(result.by_slice[None].to_frame(), result.by_slice[None])
    assert frame["n_rows"].tolist() == [120] * 3 + [40] * 9


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_has_the_library_of_x_and_every_loss_class_and_slice(library):
    X, labels = make_classification_data()
    slices = {"region": REGIONS, "parity": np.arange(120) % 2}
    table = library.DataFrame(X)
    result = decompose(GaussianNB(), table, labels, loss=["brier", "f1"], slices=slices, fits=22)
    frame = result.to_frame()
    assert isinstance(frame, library.DataFrame)
    assert list(frame.columns) == [
        "loss",
        "class",
        "slice_column",
        "slice",
        "n_rows",
        *TERM_COLUMNS,
    ]
    estimates = {
        (loss, label, column, str(slice_label), term): estimate
        for loss, label, column, slice_label, _, term, estimate, *_ in zip(
            *(
                [None if pd.isna(value) else value for value in frame[name]]
                for name in frame.columns
            ),
            strict=True,
        )
    }
    assert len(estimates) == len(frame)
    assert estimates["brier", 1, None, "None", "variance"] == result.by_class[1].variance
    expected = result.by_loss["f1"].by_slice["parity", 0].total
    assert estimates["f1", None, "parity", "0", "total"] == expected


@pytest.mark.parametrize("options", [{}, {"cv": [(np.arange(80), np.arange(119, 79, -1))]}])
def test_pointwise_frame_has_the_index_of_the_measured_rows(options):
    index = pd.Index([f"customer {position}" for position in range(120)], name="id")
    labels = pd.Series(y, index=index)
    table = pd.DataFrame(X, index=index)
    result = decompose(
        DummyRegressor(strategy="constant", constant=0), table, labels, fits=22, **options
    )
    frame = result.pointwise.to_frame()
    assert list(frame.columns) == ["bias", "variance", "total", "mean", "std"]
    assert len(frame) == result.n_rows
    pd.testing.assert_series_equal(frame["total"], labels[frame.index] ** 2, check_names=False)
    assert "customer" not in repr(result) + repr(result.pointwise) + result._repr_html_()


def test_pointwise_frame_on_a_test_set_has_its_index():
    table = pd.DataFrame(X, index=np.arange(120) * 10)
    result = decompose(Ridge(), table[:80], y[:80], test=(table[80:], None), fits=22)
    frame = result.pointwise.to_frame()
    assert list(frame.columns) == ["variance", "mean", "std"]
    assert frame.index.equals(table.index[80:])
    assert result.constant_loss is None


def test_polars_pointwise_frame_has_positions_and_a_column_for_each_class():
    X, labels = make_classification_data(class_count=3)
    result = decompose(GaussianNB(), pl.DataFrame(X), labels, fits=22)
    frame = result.pointwise.to_frame()
    assert frame["row"].to_list() == list(range(120))
    np.testing.assert_array_equal(frame["mean_2"], result.pointwise.mean[:, 2])


def test_pandas_constructor_accepts_pointwise():
    pointwise = decompose(Ridge(), X, y, fits=22).pointwise
    pd.testing.assert_frame_equal(pd.DataFrame(pointwise), pointwise.to_frame())


def test_comparison_frame_has_differences_for_each_slice():
    result = compare(Ridge(), fit_mean_model, X, y, slices=REGIONS, fits=22)
    frame = result.to_frame()
    overall = frame[frame["slice"].isna()].set_index("term")
    assert tuple(overall.loc["total", ["low", "high"]]) == result.interval("total")
    north = frame[frame["slice"] == "north"].set_index("term").loc["total"]
    assert north["candidate"] == result.candidate.by_slice["north"].total
    assert north["incumbent"] == result.incumbent.by_slice["north"].total
    assert (
        north["low"] < north["candidate"] - north["incumbent"] == north["estimate"] < north["high"]
    )


def test_curve_frame_names_its_first_column_after_the_parameter():
    curve = validation_curve(Ridge(), X, y, param_name="alpha", param_range=[1, 99.5], fits=10)
    frame = curve.to_frame()
    assert list(frame.columns) == ["alpha", *TERM_COLUMNS]
    assert_rows_match_terms(frame[frame["alpha"] == 99.5], curve.results[1])


def test_curve_parameter_named_loss_does_not_replace_the_loss_column():
    values = ["squared_error", "huber"]
    options = {"loss": ["squared_error", "absolute_error"], "fits": 10}
    curve = validation_curve(SGDRegressor(), X, y, param_name="loss", param_range=values, **options)
    frame = curve.to_frame()
    assert frame["param_loss"].unique().tolist() == values
    assert frame["loss"].unique().tolist() == options["loss"]


@pytest.mark.parametrize("analysis", [diversity, variance_sources])
def test_frame_and_html_of_other_results_have_their_own_terms(analysis):
    result = analysis(BaggingRegressor(Ridge(), n_estimators=2), X, y, fits=10)
    rows = result.to_frame().to_numpy().tolist()
    assert rows == [[term, getattr(result, term), *result.interval(term)] for term, *_ in rows]
    assert result._repr_html_().count("<tr>") == len(rows) + 1 >= 3


def test_missing_pandas_is_reported(monkeypatch):
    result = decompose_predictions([y, -y], y)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(BVError, match="to_frame needs pandas"):
        result.to_frame()


def test_constant_loss_is_that_of_the_best_constant():
    result = decompose(Ridge(), X, y, loss=["squared_error", "absolute_error"], fits=10)
    assert result.constant_loss == pytest.approx(y.var())
    expected = np.abs(y - np.median(y)).mean()
    assert result.by_loss["absolute_error"].constant_loss == pytest.approx(expected)


def extract_text(html):
    """Return the text that a browser displays for ``html``, which must have no script element."""
    assert "<script" not in html
    parts = []
    parser = HTMLParser()
    parser.handle_data = parts.append
    parser.feed(html)
    return "".join(parts)


def test_html_escapes_labels_and_model_names():
    X, labels = make_classification_data()
    classes = np.array([f"class {MARKUP}", "other"])[labels]
    slices = [f"slice {MARKUP}", "\x1b[31m"] * 60
    result = decompose(GaussianNB(), X, classes, slices=slices, fits=10)
    text = extract_text(result._repr_html_())
    assert f"class {MARKUP}" in text
    assert f"slice {MARKUP}" in text
    assert "\\x1b[31m" in text
    assert "variance" in extract_text(result.by_class["other"]._repr_html_())

    model = GaussianNB()
    model.__class__ = type(MARKUP, (GaussianNB,), {})
    comparison = compare(model, GaussianNB(), X, labels, fits=10, n_jobs=1)
    assert f"candidate: {MARKUP}" in extract_text(comparison._repr_html_())
