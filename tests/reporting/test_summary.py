"""The layout of a run's results in the terminal, Markdown and HTML, for few guards and many."""

import re

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pytest_bv import decompose, decompose_predictions
from pytest_bv._analyses.result_access import build_record
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._reporting import markdown, terminal
from pytest_bv._reporting.failure import format_failure
from pytest_bv._reporting.suggestions import suggest_markers
from pytest_bv._reporting.text import measure_width

from .builders import make_checked_record, make_run_record, make_test_record

LOOSE_LIMIT = LimitMarker("variance", 0.05, relative=True)
# How a pass of LOOSE_LIMIT reads on the diabetes data.
PASSING_FINDING = "≤ 296.5"


@pytest.fixture(scope="module")
def ridge_result(diabetes):
    return decompose(Ridge(alpha=0.1), *diabetes, fits=40)


def render_terminal_lines(tests, width=80, verbose=False):
    return [line.text for line in terminal.render_summary(tests, 0, width, verbose)]


def make_passing_tests(result, test_count):
    """Return ``test_count`` passing tests, whose names have up to 48 double-width characters."""
    record = make_checked_record(result, LOOSE_LIMIT)
    names = (f"test_{'模型' * (index % 25)}_{index}" for index in range(test_count))
    return [make_test_record(name, record) for name in names]


def make_failing_test(result):
    return make_test_record("test_tight", make_checked_record(result, LimitMarker("variance", 1)))


@pytest.mark.parametrize(("passing_count", "listed_count"), [(1, 1), (30, 30), (500, 0)])
def test_terminal_table_fits_width_and_lists_failure_first(
    ridge_result, passing_count, listed_count
):
    tests = [*make_passing_tests(ridge_result, passing_count), make_failing_test(ridge_result)]
    for width in (60, 80, 120):
        assert max(map(measure_width, render_terminal_lines(tests, width))) <= width

    lines = render_terminal_lines(tests)
    first_row = lines[2].split()
    assert first_row[:2] == ["test_tight", "squared_error"]
    assert first_row[-3:] == [">", "1", "FAILED"]
    assert sum(PASSING_FINDING in line for line in lines) == listed_count
    omission_notice = f"{passing_count} more rows are plain passes. To list them, pass -v."
    assert (omission_notice in lines) == (listed_count == 0)

    verbose_lines = render_terminal_lines(tests, verbose=True)
    assert sum(PASSING_FINDING in line for line in verbose_lines) == passing_count


@pytest.mark.parametrize("passing_count", [1, 30, 250])
def test_markdown_has_one_row_per_guard_and_details_only_failures(ridge_result, passing_count):
    tests = make_passing_tests(ridge_result, passing_count)
    assert len(markdown.render_report(make_run_record(tests)).splitlines()) == passing_count + 6
    tests.append(make_failing_test(ridge_result))
    assert markdown.render_report(make_run_record(tests)).count("###") == 1


def test_long_loss_label_does_not_wrap_result_column(ridge_result):
    record = make_checked_record(ridge_result, LOOSE_LIMIT)
    record["loss_label"] = "1 − average_precision_score(pos_label='fraudulent')"
    assert PASSING_FINDING in render_terminal_lines([make_test_record("test_long", record)])[2]


def test_slices_over_limit_are_all_checked_and_ranked_worst_first():
    pytest.importorskip("matplotlib")
    from pytest_bv._reporting import html

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1020, 2))
    states = np.arange(1020) % 51
    y = X[:, 0] + rng.normal(size=1020) * (1 + states / 50)
    result = decompose(Ridge(), X, y, slices=states, fits=22)
    record = make_checked_record(result, LimitMarker("total", 3, per="slice"))
    totals = {label: terms.total for label, terms in result.by_slice.items()}
    ranked_labels = sorted(totals, key=totals.get, reverse=True)
    labels_over_limit = [label for label in ranked_labels if totals[label] > 3]
    assert 5 < len(labels_over_limit) < 40
    assert [check["label"] for check in record["checks"]] == list(map(str, labels_over_limit))
    assert len(format_failure(record, "seed=").splitlines()) < 25

    page = html.render_report(make_run_record([make_test_record("test_slices", record)]))
    bars, _, full_table = page.partition("All 51")
    bar_offsets = [bars.index(f'"name">{label} (20 rows)') for label in labels_over_limit[:6]]
    assert bar_offsets == sorted(bar_offsets)
    assert bars.count("(20 rows)</span>") <= 12
    assert full_table.count("<tr>") == 1 + 51


def test_huge_upper_bound_is_unbounded_in_every_display(ridge_result):
    matplotlib_figure = pytest.importorskip("matplotlib.figure")
    from pytest_bv._reporting import html, plots

    record = make_checked_record(ridge_result, LimitMarker("variance", 1))
    record["terms"]["variance"]["high"] = 3e40
    test = make_test_record("test_huge", record)
    run = make_run_record([test])
    for output in (test["message"], markdown.render_report(run), html.render_report(run)):
        assert "– ∞" in output
        assert "e+40" not in output
    assert plots.plot_terms(record, matplotlib_figure.Figure().subplots()).get_xlim()[1] < 1e4
    assert any(line.startswith("# max_variance: ") for line in suggest_markers([test]))


def test_suggestions_skip_tests_without_results(ridge_result):
    test = make_test_record("test_ridge", build_record(ridge_result))
    test_without_results = test | {"test": "tests/test_m.py::test_empty", "results": []}
    assert suggest_markers([test_without_results]) == []
    assert suggest_markers([test_without_results, test])[:2] == [
        "",
        "# tests/test_m.py::test_ridge",
    ]


@pytest.mark.parametrize(
    ("deviation", "expected_terms"),
    [(0.1, ["variance", "total"]), (2, ["bias", "variance", "total"])],
)
def test_suggestions_omit_a_bias_limit_that_repeats_the_total(deviation, expected_terms):
    predictions = np.random.default_rng(0).normal(1, deviation, size=(50, 100))
    record = build_record(decompose_predictions(predictions, np.zeros(100)))
    output = "\n".join(suggest_markers([make_test_record("test_model", record)]))
    assert re.findall(r"@pytest.mark.max_(\w+)", output) == expected_terms


@pytest.mark.parametrize("kind", ["limit", "baseline"])
def test_baseline_is_suggested_to_a_test_without_one(ridge_result, kind):
    record = make_checked_record(ridge_result, LimitMarker("variance", 1e9))
    test = make_test_record("test_ridge", record)
    test["results"][0]["checks"][0]["kind"] = kind
    assert ("--bv-update" in suggest_markers([test])[-1]) == (kind == "limit")
