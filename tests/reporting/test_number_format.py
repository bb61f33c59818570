"""The formatting of estimates, intervals, limits and changes from a baseline."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_bv._reporting import tables, verdicts
from pytest_bv._reporting.number_format import format_estimate, format_interval, format_limit

from .builders import make_interval


def make_baseline_check(status, baseline, estimate, change, tolerance, paired=False):
    return {
        "kind": "baseline",
        "status": status,
        "baseline": baseline,
        "estimate": estimate,
        "change": change,
        "limit": baseline + tolerance,
        "paired": paired,
    }


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        (make_interval(3724, 2414, 8703), "3700 (2400 – 8700)"),
        (make_interval(0.15223, 0.1481, 0.1563), "0.152 (0.148 – 0.156)"),
        (make_interval(0.1, 0.06, 0.2), "0.10 (0.060 – 0.20)"),
        (make_interval(123456.7, 123000, 123900), "123,500 (123,000 – 123,900)"),
        (make_interval(-0.01, -0.2, None), "≈0 (0 – ∞)"),
    ],
)
def test_significant_digits_follow_interval_width(interval, expected):
    assert f"{format_estimate(interval)} ({format_interval(interval)})" == expected


@pytest.mark.parametrize(
    ("interval", "options", "expected"),
    [
        (make_interval(0.5, 0.1, 3e40), {}, "0.10 – ∞"),
        (make_interval(0.5, None, 3e40), {}, "0 – ∞"),
        (make_interval(0.5, 0.1, 9e5), {}, "0.10 – 900,000"),
        (make_interval(3e39, 1e39, 3e40), {}, "1e+39 – 3e+40"),
        (make_interval(1e-9, 0, 9e6), {"total": 2e7}, "0 – 9,000,000"),
        (make_interval(-0.5, -3e40, 0.2), {"signed": True}, "-∞ to 0.20"),
    ],
)
def test_bound_far_beyond_estimate_and_total_is_shown_as_infinite(interval, options, expected):
    assert format_interval(interval, **options) == expected


@given(st.floats(1e-9, 1e12), st.floats(-1, 1), st.integers(0, 12))
def test_rounding_never_moves_estimate_across_limit(limit, gap_mantissa, gap_exponent):
    estimate = limit * (1 + gap_mantissa * 10.0**-gap_exponent)
    estimate_text = format_estimate(make_interval(estimate, 0, 9 * estimate), [limit])
    displayed_estimate = float(estimate_text.replace(",", ""))
    displayed_limit = float(format_limit(limit, estimate).replace(",", ""))
    assert (displayed_estimate > displayed_limit) == (estimate > limit)


def test_negative_variance_effect_keeps_its_sign():
    terms = {
        "variance": make_interval(-0.02, -0.03, -0.01),
        "total": make_interval(0.08, 0.07, 0.09),
    }
    assert tables.build_term_table(terms, "effect")[1][1:3] == ["-0.020", "-0.030 to -0.010"]


def test_rounding_error_in_bias_is_shown_as_zero_with_finite_bound():
    terms = {"bias": make_interval(1.9e-9, 0, 9e6), "total": make_interval(2e7, 1e7, 3e7)}
    assert tables.build_term_table(terms, "exact")[1][1:3] == ["≈0", "0 – 9,000,000"]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (
            make_baseline_check("close", 1, 1.19, 0.19, 0.1),
            "+19% from 1.00  passed (no clear rise)",
        ),
        (
            make_baseline_check("passed", 0.1522, 0.151, 0, 0.015, paired=True),
            "+0% on the baseline's splits  passed",
        ),
        (make_baseline_check("passed", 1, 1.4, 0.4, 0.6), "+40% of +60% allowed from 1.00  passed"),
        (make_baseline_check("failed", 1, 1.104, 0.104, 0.1), "+10.4% from 1.00  FAILED"),
        (make_baseline_check("close", 1, 1.05, 0.05, 0.1), "+5% from 1.00  passed (close)"),
        (make_baseline_check("open", 1, 1.56, 0.56, 0.1), "+56% from 1.00  not judged"),
    ],
)
def test_displayed_change_is_consistent_with_status(check, expected):
    assert verdicts.format_verdict(check) == expected
