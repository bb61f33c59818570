"""The bounds and the arithmetic of `Estimate`, against closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pytest_bv._statistics.estimates import (
    Estimate,
    Interval,
    compute_deviations,
    compute_look_alpha,
)

SCORES = np.random.default_rng(0).chisquare(4, size=(2, 30))


def estimate_mean(scores, **fields):
    """Return the mean of ``scores`` as an `Estimate` with the given other ``fields``."""
    return Estimate(value=scores.mean(), errors={"fits": compute_deviations(scores)}, **fields)


def make_deviations(standard_error, count=10_000):
    """Return ``count`` equal deviations that have this ``standard_error``."""
    return np.full(count, standard_error / math.sqrt(count))


def test_plain_mean_has_students_interval():
    expected = stats.ttest_1samp(SCORES[0], 0).confidence_interval(0.9)
    assert estimate_mean(SCORES[0]).compute_interval(0.9) == pytest.approx(expected)


def test_mean_of_squares_has_chi_square_interval():
    estimate = Estimate(value=1, errors={"fits": make_deviations(math.sqrt(2 / 40))}, positive=True)
    expected = 40 / stats.chi2.ppf([0.975, 0.025], 40)
    assert estimate.compute_interval(0.95) == pytest.approx(expected, rel=0.02)


def test_count_has_poisson_upper_bound():
    count = Estimate(value=100, errors={"fits": make_deviations(10)}, positive=True, is_count=True)
    expected = stats.gamma.ppf(0.998, 100.5)
    assert count.compute_bounds(0.002).high == pytest.approx(expected, rel=0.005)


def test_unobserved_event_has_poisson_mid_p_bound():
    high = Estimate(value=0, positive=True, rare_event_margin=(0, 0.5)).compute_bounds(0.01).high
    assert stats.poisson.pmf(0, high / 0.5) / 2 == pytest.approx(0.01)


def test_difference_keeps_skew_of_its_operands():
    estimate = estimate_mean(SCORES[0], positive=True)
    low, high = estimate.compute_bounds()
    scaled_difference = estimate.subtract(estimate.scale(0.96))
    assert scaled_difference.compute_bounds() == pytest.approx((0.04 * low, 0.04 * high))
    negated = Estimate(value=9).subtract(estimate)
    assert negated.compute_bounds() == pytest.approx((9 - high, 9 - low))


def test_large_symmetric_error_removes_skew_of_small_error():
    skewed = Estimate(value=9).subtract(estimate_mean(SCORES[0] / 1000, positive=True))
    low, high = skewed.add_error_source("points", compute_deviations(SCORES[1])).compute_bounds()
    assert skewed.value - low == pytest.approx(high - skewed.value, rel=1e-3)


def test_paired_difference_has_paired_t_interval():
    difference = estimate_mean(SCORES[0]).subtract(estimate_mean(SCORES[1]))
    expected = stats.ttest_rel(*SCORES).confidence_interval()
    assert difference.compute_interval(0.95) == pytest.approx(expected)


def test_look_alpha_rises_linearly_until_200_fits():
    alphas = [compute_look_alpha(fit_count) for fit_count in (22, 100, 200, 2000)]
    assert alphas == pytest.approx([0.00022, 0.001, 0.002, 0.002])


@pytest.mark.parametrize(
    ("low", "high", "estimate", "total", "displayed_high"),
    [
        (0.01, 3e12, 0.02, 1.0, math.inf),
        (0.01, 9e5, 0.02, 0.0, 9e5),
        # Large units.
        (1e9, 4e12, 2e9, 0.0, 4e12),
        # An estimate that is zero, or rounding error, gives no scale.
        (0.0, 1e10, 0.0, 0.0, 1e10),
        (0.0, 0.02, 1e-30, 0.0, 0.02),
        (0.0, 9e9, 1e-7, 2e10, 9e9),
        # A difference that is near zero.
        (-5e8, 5e8, 1.0, 0.0, 5e8),
    ],
)
def test_only_uninformative_upper_bound_is_displayed_as_infinite(
    low, high, estimate, total, displayed_high
):
    assert Interval(low, high).widen_for_display(estimate, total) == (low, displayed_high)


def test_deviations_give_standard_error_of_mean():
    assert estimate_mean(SCORES[0]).standard_error == pytest.approx(stats.sem(SCORES[0]))
    assert estimate_mean(SCORES[0, :1]).compute_bounds() == (-math.inf, math.inf)


def test_two_scores_have_cauchy_bounds():
    half_width = 1 / math.tan(math.pi * 0.002)
    bounds = estimate_mean(np.array([4.0, 6.0])).compute_bounds()
    assert bounds == pytest.approx((5 - half_width, 5 + half_width))


def test_random_errors_add_in_quadrature_and_systematic_errors_linearly():
    errors = {"fits": make_deviations(3, count=5), "halves": make_deviations(4, count=9)}
    estimate = Estimate(
        value=100,
        errors=errors,
        rare_event_margin=(1, 2),
        systematic_error={"fits": (5, 6), "swaps": (7, 9)},
    )
    fits_margin = 3 * stats.t.isf(0.002, 4)
    halves_margin = 4 * stats.t.isf(0.002, 8)
    event_count = -math.log(0.004)
    low = 100 - 12 - math.hypot(fits_margin, halves_margin, event_count)
    high = 100 + 15 + math.hypot(fits_margin, halves_margin, 2 * event_count)
    assert estimate.compute_bounds() == pytest.approx((low, high))
    assert estimate.compute_margins() == pytest.approx(
        {"fits": math.hypot(fits_margin, 2 * event_count) + 6, "halves": halves_margin, "swaps": 9}
    )


def make_bounded(low, value, high, source="fits", **fields):
    """Return an estimate whose systematic error from ``source`` spans ``low`` to ``high``."""
    return Estimate(value=value, systematic_error={source: (value - low, high - value)}, **fields)


def test_bounds_are_clipped_to_floor_ceiling_and_valid_range():
    outer = make_bounded(2, 5, 7)
    assert make_bounded(-9, 5, 20, floor=outer, ceiling=outer).compute_bounds() == (2, 7)
    assert make_bounded(-9, 5, 20, valid_range=Interval(1, 8)).compute_bounds() == (1, 8)
    assert make_bounded(-9, 5, 20, positive=True).compute_bounds() == (0, 20)
    # The bounds always contain the estimate.
    assert make_bounded(-9, -1, 20, valid_range=Interval(1, 8)).compute_bounds() == (-1, 8)


@pytest.mark.parametrize(
    ("target", "source"),
    [(None, "halves"), (13, "halves"), (30, "swaps"), (7, "halves"), (-10, "points")],
)
def test_margins_are_those_of_estimate_closest_to_excluding_target(target, source):
    floor = make_bounded(4, 5, 50, "points")
    ceiling = make_bounded(-50, 15, 16, "swaps")
    estimate = make_bounded(0, 10, 20, "halves", floor=floor, ceiling=ceiling)
    assert estimate.compute_margins(target).keys() == {"fits", source}


def test_scaling_and_shifting_transform_bounds():
    skewed = Estimate(value=9).subtract(estimate_mean(SCORES[0], positive=True))
    for estimate in (
        replace(skewed, rare_event_margin=(0.1, 0.2), systematic_error={"swaps": (0.3, 0.4)}),
        replace(skewed, valid_range=Interval(skewed.value - 0.1, skewed.value + 0.2)),
        make_bounded(-9, 5, 20, floor=make_bounded(2, 5, 7), ceiling=make_bounded(1, 5, 8)),
    ):
        bounds = np.array(estimate.compute_bounds())
        assert estimate.scale(3).compute_bounds() == pytest.approx(3 * bounds)
        assert estimate.add_constant(3).compute_bounds() == pytest.approx(3 + bounds)
    assert estimate_mean(SCORES[0], positive=True).scale(0).compute_bounds() == (0, 0)


def test_difference_of_bounded_estimates_follows_interval_arithmetic():
    left = make_bounded(2, 5, 9, "swaps")
    right = make_bounded(10, 20, 50, "swaps")
    assert left.subtract(right).compute_bounds() == (2 - 50, 9 - 10)
    wide_left = make_bounded(-99, 5, 99, floor=left, ceiling=left)
    wide_right = make_bounded(-99, 20, 99, floor=right, ceiling=right)
    for first, second in ((wide_left, right), (left, wide_right), (wide_left, wide_right)):
        assert first.subtract(second).compute_bounds() == (2 - 50, 9 - 10)


@pytest.mark.parametrize(
    ("same_term", "right_margin", "expected"),
    [
        (False, (3, 5), (2 + 5, 4 + 3)),
        # The difference has 1/4 of the left error and 1/3 of the right one.
        (True, (2, 4), (2 / 4 + 4 / 3, 4 / 4 + 2 / 3)),
        (True, (0, 0), (2, 4)),
        (True, (20, 40), (2 / 4 + 36, 4 / 4 + 18)),
    ],
)
def test_missed_events_cancel_only_for_same_term_and_as_far_as_errors_do(
    same_term, right_margin, expected
):
    left, right = (
        Estimate(
            value=1,
            errors={"fits": make_deviations(standard_error)},
            rare_event_margin=margin,
            systematic_error={"fits": margin, "halves": margin},
        )
        for standard_error, margin in ((0.4, (2, 4)), (0.3, right_margin))
    )
    difference = left.subtract(right, same_term=same_term)
    assert difference.rare_event_margin == pytest.approx(expected)
    assert difference.systematic_error["fits"] == pytest.approx(expected)
    assert difference.systematic_error["halves"] == (2 + right_margin[1], 4 + right_margin[0])


def test_difference_from_itself_is_exactly_zero():
    estimate = estimate_mean(
        SCORES[0], rare_event_margin=(1, 2), systematic_error={"swaps": (3, 4)}
    )
    assert estimate.subtract(estimate).compute_bounds() == (0, 0)


def test_difference_of_unaligned_replicates_is_unpaired():
    left = Estimate(value=2, errors={"fits": make_deviations(3, count=10)}, positive=True)
    right = Estimate(value=8, errors={"fits": make_deviations(4, count=20)}, positive=True)
    difference = left.subtract(right)
    assert difference.standard_error == pytest.approx(5)
    assert difference.skew == pytest.approx((9 / 25) ** 2 / 2 - (16 / 25) ** 2 / 8)


@pytest.mark.parametrize(("level", "event_count"), [(0.95, math.log(20)), (0.5, math.log(2))])
def test_interval_includes_unobserved_events_at_its_level(level, event_count):
    estimate = Estimate(value=0, rare_event_margin=(1, 2))
    assert estimate.compute_interval(level) == pytest.approx((-event_count, 2 * event_count))


def test_unit_standard_error_has_students_margin():
    estimate = Estimate(value=0, errors={"fits": np.full(4, 0.5)})
    assert estimate.compute_bounds().high == pytest.approx(stats.t.isf(0.002, 3))


def test_scaled_symmetric_estimate_stays_symmetric():
    expected = stats.ttest_1samp(3 * SCORES[0], 0).confidence_interval()
    assert estimate_mean(SCORES[0]).scale(3).compute_interval(0.95) == pytest.approx(expected)


def test_exact_ceiling_below_target_leaves_no_margin():
    estimate = make_bounded(0, 10, 11, "halves", ceiling=Estimate(value=10.5))
    assert estimate.compute_margins(10.75) == {"fits": 0}


@pytest.mark.parametrize(
    ("old_error", "new_error", "skew_fraction"),
    [(3, 4, (9 / 25) ** 2), (0, 0, 1), (3, math.inf, 1)],
)
def test_new_error_source_scales_skew_by_squared_variance_fraction(
    old_error, new_error, skew_fraction
):
    estimate = Estimate(value=1, errors={"fits": make_deviations(old_error)}, skew=2)
    extended = estimate.add_error_source("points", make_deviations(new_error))
    assert extended.skew == pytest.approx(2 * skew_fraction)


@pytest.mark.parametrize("standard_error", [0, math.inf])
def test_difference_without_finite_positive_error_has_no_skew_and_cancels_nothing(standard_error):
    errors = {"fits": make_deviations(standard_error)}
    left = Estimate(value=2, errors=errors, positive=True, rare_event_margin=(2, 4))
    right = replace(left, value=1)
    difference = left.subtract(right, same_term=True)
    assert difference.skew == 0
    assert difference.rare_event_margin == (6, 6)


def test_missed_events_cancel_neither_by_default_nor_for_anticorrelated_errors():
    deviations = make_deviations(1)
    left = Estimate(value=2, errors={"fits": deviations}, rare_event_margin=(2, 4))
    assert left.subtract(replace(left, value=1)).rare_event_margin == (6, 6)
    anticorrelated = replace(left, errors={"fits": -deviations})
    assert left.subtract(anticorrelated, same_term=True).rare_event_margin == (6, 6)


def test_systematic_error_of_subtrahend_alone_is_reversed():
    assert Estimate(value=9).subtract(make_bounded(2, 5, 7)).compute_bounds() == (2, 7)
