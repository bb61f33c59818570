"""The printed form of a result."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from pytest_bv import decompose, decompose_predictions
from pytest_bv._analyses.result_access import build_record
from pytest_bv._models.descriptions import describe_model
from pytest_bv._reporting.result_text import describe_least_stable_rows

from ..helpers import make_regression_data


@pytest.mark.parametrize(
    ("deviations", "expected"),
    [
        ([1] * 109 + [0], "109 rows tie as the least stable, such as those at positions 0, 1, 2."),
        ([1] * 109 + [2], "Least stable rows, by position: 109."),
        ([1, 3, 2, 4, 0], "Least stable rows, by position: 3, 1, 2."),
    ],
)
def test_rows_of_equal_variance_are_not_ranked(deviations, expected):
    result = decompose_predictions(np.outer([1, -1], deviations), np.zeros(len(deviations)))
    assert describe_least_stable_rows(build_record(result)) == expected


def test_note_on_uncorrected_variance_gives_a_remedy_without_symbols():
    output = repr(decompose(Ridge(), *make_regression_data(), fits=10))
    assert "the variance shown may be too high. Raise fits or max_fits." in output
    assert "κ" not in output


def test_printed_result_lists_its_worst_slices_first():
    labels = np.arange(70) % 7
    result = decompose_predictions([labels + 0.1, labels - 0.1], np.zeros(70), slices=labels)
    header, *rows = repr(result).split("\n\n")[1].split("\n")
    assert header.startswith("slice (worst 5 of 7)")
    assert [row.split()[:2] for row in rows] == [[label, "10"] for label in "65432"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (make_pipeline(StandardScaler(), Ridge(alpha=2)), "StandardScaler → Ridge(alpha=2)"),
        (
            make_pipeline(make_pipeline(PolynomialFeatures(3), "passthrough"), Ridge()),
            "PolynomialFeatures(degree=3) → Ridge",
        ),
        (
            make_pipeline(make_column_transformer((StandardScaler(), [0])), Ridge()),
            "ColumnTransformer → Ridge",
        ),
        (
            make_pipeline(FunctionTransformer(lambda X: X), Ridge()),
            "FunctionTransformer → Ridge",
        ),
        (
            make_pipeline(*[PolynomialFeatures(1, include_bias=False)] * 2, Ridge(alpha=2)),
            "PolynomialFeatures → PolynomialFeatures → Ridge(alpha=2)",
        ),
        (Ridge(), "Ridge()"),
    ],
)
def test_pipeline_is_named_by_its_steps(model, expected):
    assert describe_model(model) == expected


def test_metric_prints_only_its_own_terms_and_defines_variance_effect(cancer):
    by_loss = decompose(GaussianNB(), *cancer, loss=["absolute_error", "f1"], fits=22).by_loss
    assert "The variance effect is" in repr(by_loss["absolute_error"])
    header, only_row, separator, *footer = repr(by_loss["f1"]).split("\n")
    assert header.split() == ["estimate", "95%", "interval"]
    assert only_row.startswith("total")
    assert separator == ""
    assert any(line.startswith("GaussianNB") for line in footer)
    assert "" not in footer
