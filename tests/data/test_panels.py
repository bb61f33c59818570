"""A panel is rejected in any sort order, with evidence and a remedy that fit the table."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

from pytest_bv import BVError, decompose
from pytest_bv._data.checks.panels import detect_panel
from pytest_bv._inputs.layout import build_row_layout

from ..helpers import fit_mean_model
from ..simulation.entities import sample_period_sorted_panel
from ..simulation.row_structures import sample_grouped_rows, sample_time_series

FEATURES = ["price", "income"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_error_message(X, y, **options):
    """Return the message with which the checks reject ``X`` and ``y``."""
    with pytest.raises(BVError, match="depend on each other") as error:
        build_row_layout(X, y, None, options)
    return str(error.value)


@pytest.mark.parametrize(
    ("member_count", "period_count"), [(3, 100), (23, 40), (48, 11), (301, 3), (12_007, 3)]
)
def test_balanced_panel_is_rejected_at_its_lag(member_count, period_count, rng):
    X, y = sample_period_sorted_panel(rng, member_count, period_count)
    if member_count == 3:
        # Effects that alternate in sign give the neighbouring rows no positive correlation.
        y = rng.normal(size=len(y)) + np.tile([2, -2, 0], period_count)
    message = get_error_message(X[FEATURES].to_numpy(), y)
    assert f"rows that are {member_count:,} apart" in message
    assert f"time=np.arange(len(y)) // {member_count}" in message
    assert (f"groups=np.arange(len(y)) % {member_count}" in message) == (member_count >= 10)


@pytest.mark.parametrize(("member_count", "period_count"), [(48, 11), (15_000, 4)])
def test_unbalanced_panel_is_rejected_by_its_member_column(member_count, period_count, rng):
    X, y = sample_period_sorted_panel(rng, member_count, period_count, keep_fraction=0.8)
    assert "Pass groups=X['state'] to measure new groups, or time=X['year']" in get_error_message(
        X, y
    )


def test_panel_with_another_order_in_each_period_is_rejected(rng):
    X, y = sample_period_sorted_panel(rng)
    order = np.lexsort([rng.random(len(y)), X["year"]])
    assert "rows with the same X['state']" in get_error_message(X.iloc[order], y[order])


def test_suggested_groups_give_variance_of_fresh_panels(rng):
    X, y = sample_period_sorted_panel(rng)
    X = X[FEATURES].to_numpy()
    predictions = []
    for _ in range(60):
        X_fresh, y_fresh = sample_period_sorted_panel(rng, member_count=38)
        predictions.append(Ridge().fit(X_fresh[FEATURES].to_numpy(), y_fresh).predict(X))
    expected = np.var(predictions, axis=0, ddof=1).mean()
    by_member = decompose(Ridge(), X, y, groups=np.arange(len(y)) % 48, fits=60)
    by_row = decompose(Ridge(), X, y, independent=True, fits=30)
    assert expected / 2 < by_member.variance < expected * 2
    assert by_row.variance < expected / 4


@pytest.mark.parametrize(("member_count", "period_count"), [(12, 60), (20, 5), (24, 40)])
def test_lag_is_neither_divisor_nor_multiple_of_member_count(member_count, period_count):
    lags = []
    for seed in range(10):
        X, y = sample_period_sorted_panel(np.random.default_rng(seed), member_count, period_count)
        panel = detect_panel(X[FEATURES].to_numpy(), y, np.arange(len(y)))
        if panel is not None:
            lags.append(panel.lag)
    # A panel of 100 rows may be too small for its lag to be significant.
    assert len(lags) >= (9 if member_count * period_count == 100 else 10)
    assert set(lags) == {member_count}


@pytest.mark.parametrize("level_count", [2, 4, 6, 9])
@pytest.mark.parametrize("dtype", [int, str])
def test_alternating_category_with_any_effects_is_accepted(level_count, dtype, rng):
    levels = np.arange(360) % level_count
    frame = pd.DataFrame(rng.normal(size=(360, 2))).assign(shop=levels.astype(dtype))
    for effects in (levels % 2, levels % 3, rng.normal(size=level_count)[levels]):
        assert build_row_layout(frame, 3 * effects + rng.normal(size=360), None, {}).notes == []


@pytest.mark.parametrize("step", [4, 7, 20])
def test_shifted_label_in_every_nth_row_is_accepted(step, rng):
    y = rng.normal(size=440) + 5 * (np.arange(440) % step == 0)
    assert build_row_layout(rng.normal(size=(440, 3)), y, None, {}).notes == []


def test_full_factorial_design_is_accepted(rng):
    X = np.stack(np.meshgrid(*[np.linspace(0, 3, 12)] * 2, [0, 1, 2]), axis=-1).reshape(-1, 3)
    y = np.sin(2 * X[:, 0]) * X[:, 2] + (X[:, 1] - 1) ** 2 + rng.normal(0, 0.2, len(X))
    for keys in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        order = np.lexsort(X.T[keys])
        assert build_row_layout(X[order], y[order], None, {}).notes == []


@pytest.mark.parametrize(
    ("convert", "groups", "time"),
    [
        (lambda frame: frame, "X['state']", "X['year']"),
        (lambda frame: pl.DataFrame(frame.to_dict("list")), "X['state']", "X['year']"),
        (lambda frame: frame.to_numpy(), "X[:, 0]", "X[:, 1]"),
        (
            lambda frame: frame.set_index(["state", "year"]),
            "X.index.get_level_values('state')",
            "X.index.get_level_values('year')",
        ),
    ],
    ids=["pandas", "polars", "numpy", "index"],
)
@pytest.mark.parametrize("sort_column", ["state", "year"])
def test_error_names_group_and_time_columns(convert, groups, time, sort_column, rng):
    X, y = sample_period_sorted_panel(rng)
    order = np.argsort(X[sort_column], kind="stable")
    message = get_error_message(convert(X.iloc[order]), y[order])
    assert f"groups={groups} " in message
    assert f"time={time} " in message
    assert "state 1" not in message


@pytest.mark.parametrize(
    "convert", [lambda days: days, lambda days: days.date, lambda days: days.strftime("%Y-%m-%d")]
)
def test_error_names_date_column_of_series(convert, rng):
    X, y = sample_time_series(rng, 0.95)
    days = pd.date_range("2020", periods=len(y))
    frame = pd.DataFrame(X).assign(month=days.month, day=convert(days))
    assert "Pass time=X['day'] " in get_error_message(frame, y)


def test_remedy_without_candidate_column_is_accepted(rng):
    X, y = sample_time_series(rng, 0.7)
    assert re.search(r"No column of X.*time=np.arange\(len\(y\)\)", get_error_message(X, y))
    assert decompose(fit_mean_model, X, y, time=np.arange(len(y)), fits=20).total > 0


def test_faint_dependence_cites_sum_of_correlations(rng):
    X, y = sample_grouped_rows(rng, group_count=100, group_size=50, noise_correlation=0.06)
    message = get_error_message(X, y)
    assert "a correlation of" not in message
    match = re.search(r"next 20 rows that sum to ([\d.]+), .* 0 ± ([\d.]+)\.", message)
    # The correlation at lag k is 0.06 (1 - k / 50), and each has a standard error of 1 / √n.
    standard_error = (20 / len(y)) ** 0.5
    expected_sum = sum(0.06 * (1 - lag / 50) for lag in range(1, 21))
    assert float(match[1]) == pytest.approx(expected_sum, rel=0.4)
    assert float(match[2]) == pytest.approx(standard_error, rel=0.6)


def test_rejected_block_size_cites_strong_evidence():
    cited_values = []
    for seed in range(20):
        X, y = sample_time_series(np.random.default_rng(seed), 0.97, row_count=200)
        cause = build_row_layout(X, y, None, {"block_size": 8}).total_only_cause
        if cause is not None:
            cited_values.append(float(re.search(r"(correlation of|sum to) (-?[\d.]+)", cause)[2]))
    assert len(cited_values) >= 5
    assert min(cited_values) >= 0.4


@pytest.mark.parametrize("seed", range(3))
def test_renaming_text_classes_does_not_change_verdict(seed):
    rng = np.random.default_rng(seed)
    X, scores = sample_grouped_rows(rng, noise_correlation=0.4)
    # Six classes of equal size, of which one is in a single run.
    codes = scores.argsort().argsort() * 5 // len(scores)
    codes = np.concatenate([codes, np.full(120, 5)])
    X = np.vstack([X, rng.normal(size=(120, 3))])
    verdicts = set()
    for _ in range(8):
        names = rng.permutation(np.array(list("abcdef"), dtype=object))
        try:
            verdicts.add(tuple(build_row_layout(X, names[codes], None, {}).notes))
        except BVError as error:
            verdicts.add(str(error))
    assert len(verdicts) == 1
