"""The table of safeguards, and each formula against a closed form."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate

from pytest_bv._statistics import safeguards
from pytest_bv._statistics.evaluation_set import EvaluationSet
from pytest_bv._statistics.losses import SquaredError, ZeroOne
from pytest_bv._statistics.moments import RunningMoments


def test_documentation_lists_every_safeguard_with_its_cells():
    page = (Path(__file__).parents[2] / "docs" / "intervals.md").read_text(encoding="utf-8")
    documented = re.findall(r"^\| ([^|]+) \|[^|]+\| `(\w+)` \| ([^|]+) \|$", page, re.MULTILINE)
    assert documented == [
        (safeguard.name, safeguard.formula.__name__, "; ".join(safeguard.benchmark_cells))
        for safeguard in safeguards.SAFEGUARDS
    ]


def make_points(loss, labels):
    return EvaluationSet(loss, np.array(labels, dtype=float))


#: The best constant has a loss of 4, so two independent labels have a loss of 8.
REGRESSION_POINTS = make_points(SquaredError(), [[-2], [2]])
CLASSIFICATION_POINTS = make_points(ZeroOne(class_count=2), np.eye(2))


def make_disagreement(between_pairs, within_pairs, between_discount=1.0, size_ratio=2):
    """Return the `SubsampleDisagreement` of equally weighted pairs with these disagreements."""
    return safeguards.SubsampleDisagreement(
        between_pairs=np.array(between_pairs, dtype=float),
        within_pairs=np.array(within_pairs, dtype=float),
        between=np.mean(between_pairs),
        within=np.mean(within_pairs),
        between_discount=between_discount,
        size_ratio=size_ratio,
    )


def make_scores(large_count):
    """Return 100 scores with a mean of 1, of which ``large_count`` are equal and the rest 0."""
    return np.r_[np.full(large_count, 100 / large_count), np.zeros(100 - large_count)]


@pytest.mark.parametrize(("margin", "shift"), [(0.5, 0), (5, 0), (-1, 0), (1.5, 3)])
def test_stretched_margin_gives_wilson_hilferty_bound(margin, shift):
    value = 2
    bound = value + shift + safeguards.stretch_margin(margin, 1 / value, shift)
    assert bound == pytest.approx((value + shift) / (1 - margin / (3 * value)) ** 3)


@pytest.mark.parametrize(
    ("margin", "skew", "shift"), [(6, 0.5, 0), (7, 0.5, 0), (math.inf, -1, 0), (0, -1, math.inf)]
)
def test_stretched_margin_is_infinite_beyond_its_pole(margin, skew, shift):
    assert safeguards.stretch_margin(margin, skew, shift) == math.inf


def test_moderated_variance_is_weighted_mean_of_two_variances():
    deviations = safeguards.moderate_deviations(np.full(4, 1.5), np.full(20, 0.5))
    assert len(deviations) == 24
    assert deviations @ deviations == pytest.approx((2 * 9 + 5 * 5) / (2 + 5))


def test_changed_prediction_margin_applies_to_counts_and_zero_spread():
    compute_margin = safeguards.compute_changed_prediction_margin
    assert compute_margin(0.5, REGRESSION_POINTS, 0.01, 0) == 0
    assert compute_margin(0.0, REGRESSION_POINTS, 0.01, 0) == pytest.approx(0.08)
    assert compute_margin(0.1, CLASSIFICATION_POINTS, 0.01, 0) == pytest.approx(0.01)
    # A missing row can have a variance of 1/4.
    assert compute_margin(0.1, CLASSIFICATION_POINTS, 0.01, 0.2) == pytest.approx(0.05)


def test_row_margins_scale_largest_observed_change():
    changes = np.array([2.0, 7.0, 1.0])
    assert safeguards.compute_loss_jump_margin(changes, 0.01, 0) == pytest.approx(0.07)
    assert safeguards.compute_loss_jump_margin(None, 0.01, 0) == pytest.approx(0.01)
    assert safeguards.compute_loss_jump_margin(None, 0.01, 0.2) == pytest.approx(0.2)
    assert safeguards.compute_divergent_prediction_margin(changes, 0.01) == pytest.approx(0.07)


@pytest.mark.parametrize(
    ("between", "within", "expected"),
    [(29, 11.9, 0), (31, 1, 2 * 31 / 10), (1, 12.1, 2 * 12.1 / 10)],
)
def test_outlier_fit_margin_starts_at_three_times_expected_disagreement(between, within, expected):
    # The spread is 2 and the size ratio is 2, so the threshold on W and on 0.4 B is 12.
    disagreement = make_disagreement([between], [within], between_discount=0.4)
    margin = safeguards.compute_outlier_fit_margin(np.full(10, 2.0), disagreement, True)
    assert margin == pytest.approx(expected)


@pytest.mark.parametrize(
    ("outlier_count", "large_score_count", "is_loss_unbounded", "probability"),
    [(4, 26, True, 0.05**2), (20, 26, True, 1 / 100), (4, 24, True, 1 / 100), (4, 26, False, 0.01)],
)
def test_outlier_fit_margin_uses_outlier_probability_once_tail_is_well_sampled(
    outlier_count, large_score_count, is_loss_unbounded, probability
):
    disagreement = make_disagreement([500] * outlier_count, [2] * (40 - outlier_count))
    scores = make_scores(large_score_count)
    margin = safeguards.compute_outlier_fit_margin(scores, disagreement, is_loss_unbounded)
    assert margin == pytest.approx(1000 * probability)


@pytest.mark.parametrize(
    ("inlier", "outlier", "expected"),
    [(3, 25, 0.1**3), (3, 23, 0), (17.9, 200, 0.1**3), (18.1, 200, 0)],
)
def test_outlier_probability_needs_fourfold_gap_above_ordinary_pairs(inlier, outlier, expected):
    # The expected disagreement is 3 × 2 = 6. One pair in 5 is an outlier, so one fit in 10 is.
    disagreement = make_disagreement([2 * outlier], [inlier] * 4, 0.5, size_ratio=3)
    assert safeguards.estimate_outlier_probability(2, disagreement) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("score_count", "tail_size", "log_ratio"), [(9, 3, 0.5), (100, 20, 0.5), (100, 20, 9)]
)
def test_heavy_tail_margin_integrates_pareto_tail(score_count, tail_size, log_ratio):
    # Hill's estimate on the largest scores is `log_ratio`.
    largest = 2 * math.exp(1.5 * log_ratio)
    tail = 2 * np.exp(log_ratio * np.linspace(0.5, 1.5, tail_size))
    scores = np.r_[tail, np.linspace(0.5, 2, score_count - tail_size), np.zeros(5)]
    index = min(log_ratio * (1 + 1 / math.sqrt(tail_size)), 2.5)
    # A score that is e^t times rarer than the largest is e^(index t) times as large.
    horizon = math.log(10_000)
    excess, _ = integrate.quad(lambda t: math.expm1(index * t) * math.exp(-t), 0, horizon)
    expected = largest / len(scores) * excess / horizon
    assert safeguards.compute_heavy_tail_margin(scores) == pytest.approx(expected)


@pytest.mark.parametrize(("shortfall", "expected"), [(-3, 0), (0.5, 0), (1, 1), (10, 19)])
def test_rare_level_margin_covers_shortfall_from_one_standard_error(shortfall, expected):
    assert safeguards.compute_rare_level_margin(shortfall, standard_error=1) == expected


def test_heavy_tail_margin_needs_nine_positive_scores():
    assert safeguards.compute_heavy_tail_margin(np.arange(9.0) ** 4) == 0


def test_zero_spread_bound_ends_at_nine_replicates():
    assert safeguards.compute_zero_spread_bound(8, REGRESSION_POINTS) == 8
    assert safeguards.compute_zero_spread_bound(9, REGRESSION_POINTS) == 0


def test_dominant_score_excess_is_its_excess_over_all_other_scores():
    assert safeguards.compute_dominant_score_excess(np.array([1.0, 20, 2, 5])) == (20 - 8) / 4
    assert safeguards.compute_dominant_score_excess(np.array([4.0, 5, 6])) == 0


@pytest.mark.parametrize(
    ("gap", "corrects_overlap", "correction", "remaining_gap"),
    [(0.6, True, 0.3, 0.3), (0.6, False, 0, 0.6), (-0.6, True, 0, 0)],
)
def test_drift_splits_gap_over_later_repeats(gap, corrects_overlap, correction, remaining_gap):
    # Four repeats of two folds. Only the third and the fourth count.
    spread_scores = np.r_[np.full(4, 99.0), 1, 2, 3, 4]
    divergence_scores = (spread_scores + gap) * np.r_[np.zeros(4), 3 / 2, 3 / 2, 4 / 3, 4 / 3]
    drift = safeguards.estimate_drift(
        0.8, spread_scores, divergence_scores, 2, corrects_overlap=corrects_overlap
    )
    assert drift == pytest.approx((correction, 0.8 / 4, remaining_gap))


@pytest.mark.parametrize(("shift", "expected"), [(1, 0.5), (3, 0)])
def test_downward_shift_shrinks_stretched_margin_to_zero(shift, expected):
    unshifted = safeguards.stretch_margin(1, -0.5, 0)
    assert safeguards.stretch_margin(1, -0.5, shift) == pytest.approx(expected * unshifted)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1000, 1), (0, 2**-20)])
@pytest.mark.parametrize(("large_count", "expected"), [(25, False), (26, True)])
def test_tail_is_well_sampled_above_25_equal_excesses(large_count, expected, offset, scale):
    # Scores below the median don't count, and neither does their offset or unit.
    scores = np.r_[np.full(large_count, 4.0), np.zeros(50), np.full(20, -4.0)]
    assert safeguards.is_tail_well_sampled(offset + scale * scores) is expected


def test_zero_spread_gets_no_drift_correction():
    drift = safeguards.estimate_drift(0.0, np.zeros(2), np.ones(2), 1, corrects_overlap=True)
    assert drift == (0, 0, 0.5)


def test_loss_jumps_are_tracked_for_ten_repeats():
    moments = RunningMoments(make_points(SquaredError(), [[0], [0]]))
    for predictions in [[0.0, 0.0]] * 9 + [[3.0, 0.0], [0.0, 3.0]]:
        moments.add_fit(np.array(predictions)[:, None])
    assert moments.max_loss_jumps == pytest.approx([9, 0])
