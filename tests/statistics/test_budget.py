"""The allocation of fits to repeats, half-samples and swaps."""

import math
from dataclasses import replace

import pytest

from pytest_bv import BVError
from pytest_bv._statistics.budget import (
    MAX_FITS_GUARDED,
    MAX_FITS_PLAIN,
    FitBudget,
    PrecisionRequest,
)
from pytest_bv._statistics.estimates import Estimate

CROSS_VALIDATION = FitBudget(5, has_half_samples=True, corrects_overlap=True)
FRESH_SAMPLES = FitBudget(1, has_half_samples=True, corrects_overlap=False)


def get_counts(budget):
    return budget.repeats, budget.halves, budget.swaps


def make_request(**margins):
    """Return a request whose estimate has these ``margins``, by error source."""
    systematic_error = {source: (0.0, margin) for source, margin in margins.items()}
    return PrecisionRequest(Estimate(value=1, systematic_error=systematic_error))


def test_half_samples_keep_their_quota_until_nine_replicates():
    budget = CROSS_VALIDATION.initial
    for _ in range(12):
        budget = budget.allocate_next_look([make_request(fits=1)], 2000)
        assert min(9, budget.fit_count // 12) <= budget.halves <= 9
    assert budget.fit_count > 200


@pytest.mark.parametrize(
    ("fit_count", "first_counts", "final_counts"),
    [(30, (20, 0, 0), (30, 0, 0)), (32, (20, 3, 0), (20, 3, 0)), (500, (20, 3, 0), (464, 9, 0))],
)
def test_fresh_samples_start_with_twenty_repeats_and_get_few_half_samples(
    fit_count, first_counts, final_counts
):
    budget = FRESH_SAMPLES.restrict_to_cap(fit_count)
    goal = budget.allocate_fixed(fit_count)
    assert get_counts(goal) == final_counts
    assert get_counts(budget.initial) == first_counts
    assert budget.step_toward(goal) == budget.initial


@pytest.mark.parametrize("fold_count", [1, 5])
def test_swaps_stay_within_fixed_fit_count(fold_count):
    initial = FitBudget(fold_count, has_half_samples=True, corrects_overlap=True).initial
    assert initial.allocate_with_swaps(53) is None
    for fit_count in range(54, 400):
        goal = initial.allocate_with_swaps(fit_count)
        assert fit_count - fold_count < goal.fit_count <= fit_count
        assert goal.repeats >= initial.repeats
        assert goal.halves >= initial.halves


@pytest.mark.parametrize(
    ("fit_count", "counts"),
    [(10, (2, 0, 0)), (17, (3, 0, 0)), (18, (2, 2, 0)), (22, (2, 3, 0)), (200, (24, 20, 0))],
)
def test_fixed_fit_count_gives_forty_percent_to_half_samples(fit_count, counts):
    assert get_counts(CROSS_VALIDATION.allocate_fixed(fit_count)) == counts


def test_fit_count_below_two_repeats_raises_bv_error():
    with pytest.raises(BVError, match=r"max_fits=9 .* at least 10"):
        CROSS_VALIDATION.allocate_fixed(9, "max_fits")


def test_steps_toward_goal_double_each_count():
    goal = CROSS_VALIDATION.initial.allocate_with_swaps(200)
    budget = CROSS_VALIDATION
    steps = []
    for _ in range(4):
        budget = budget.step_toward(goal)
        steps.append(get_counts(budget))
    assert steps == [(2, 3, 0), (4, 6, 4), (8, 12, 8), (12, 15, 10)]


@pytest.mark.parametrize(
    ("margins", "expected"),
    [
        ({"fits": 1.01, "points": 3, "unmeasurable": 4}, True),
        ({"fits": 0.99, "points": 3, "unmeasurable": 4}, False),
        ({"fits": 0}, False),
        ({"fits": math.inf, "unmeasurable": math.inf}, True),
    ],
)
def test_request_is_reducible_above_fifth_of_irreducible_margin(margins, expected):
    assert make_request(**margins).is_reducible is expected


@pytest.mark.parametrize(
    ("source", "max_fits", "counts"),
    [
        ("fits", 2000, (32, 10, 5)),
        ("repeats", 2000, (32, 10, 5)),
        ("halves", 2000, (22, 22, 5)),
        ("swaps", 2000, (22, 10, 11)),
        ("fits", 200, (24, 10, 5)),
    ],
)
def test_next_look_adds_quarter_more_fits_to_dominant_error_source(source, max_fits, counts):
    budget = replace(CROSS_VALIDATION, repeats=22, halves=10, swaps=5)
    assert budget.fit_count == 190
    next_budget = budget.allocate_next_look([make_request(**{source: 1})], max_fits)
    assert get_counts(next_budget) == counts


@pytest.mark.parametrize(
    ("swap_margin", "max_fits", "swaps"),
    [
        (0.51, 2000, 4),
        (0.49, 2000, 0),
        (0.01, 152, 0),
        (0.01, 151, 4),
        (0, 151, 0),
        (9, 128, 4),
        (9, 127, 0),
    ],
)
def test_swaps_start_when_they_beat_other_fits_or_at_last_opportunity(swap_margin, max_fits, swaps):
    # 32 more fits would remove 1/4 of the other squared margins, which sum to 1.
    budget = replace(CROSS_VALIDATION, repeats=12, halves=9)
    request = make_request(fits=0.6, halves=0.8, swaps=swap_margin)
    assert budget.allocate_next_look([request], max_fits).swaps == swaps


def test_default_caps_match_documented_values():
    assert (MAX_FITS_GUARDED, MAX_FITS_PLAIN) == (2000, 300)


def test_small_margin_is_reducible_without_irreducible_sources():
    assert make_request(fits=1e-9).is_reducible


@pytest.mark.parametrize(("repeats", "expected"), [(31, True), (30, False), (29, False)])
def test_half_samples_are_needed_below_forty_percent_of_fits(repeats, expected):
    assert replace(FRESH_SAMPLES, repeats=repeats, halves=5).needs_half_samples is expected


def test_adding_swaps_never_removes_completed_repeats():
    budget = replace(CROSS_VALIDATION, repeats=20, halves=3)
    # Swaps take 80 of the 200 fits and the repeats keep 100, which leaves 20.
    assert get_counts(budget.allocate_with_swaps(200)) == (20, 5, 10)


@pytest.mark.parametrize(("goal_counts", "expected"), [((2, 5), (2, 3, 0)), ((3, 0), (3, 0, 0))])
def test_first_step_is_initial_budget_only_if_goal_contains_it(goal_counts, expected):
    goal = replace(CROSS_VALIDATION, repeats=goal_counts[0], halves=goal_counts[1])
    assert get_counts(CROSS_VALIDATION.step_toward(goal)) == expected


@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize("halves_margin", [0.8, 0.9, 1.01, 1.1, 1.2, 1.3])
@pytest.mark.parametrize(("repeats", "halves"), [(2, 9), (6, 9), (11, 12), (22, 19)])
def test_next_look_minimizes_squared_margin_for_its_cost(repeats, halves, halves_margin, unit):
    # With four folds, both kinds of replicate cost 4 fits, and a squared margin falls as 1 / count.
    budget = replace(CROSS_VALIDATION, fold_count=4, repeats=repeats, halves=halves)
    request = make_request(fits=unit, halves=halves_margin * unit)
    next_budget = budget.allocate_next_look([request], 2000)
    # A quarter more replicates, rounded to the nearest count, with ties rounded down.
    added_count = math.ceil((repeats + halves) / 4 - 0.5)
    squared_margins = [
        repeats / (repeats + extra) + halves_margin**2 * halves / (halves + added_count - extra)
        for extra in range(added_count + 1)
    ]
    best_extra = squared_margins.index(min(squared_margins))
    assert get_counts(next_budget) == (repeats + best_extra, halves + added_count - best_extra, 0)


def test_next_look_prefers_cheaper_replicate_at_equal_margins():
    budget = replace(CROSS_VALIDATION, repeats=10, halves=10, swaps=10)
    request = make_request(halves=1, swaps=1)
    # The optimal counts are in the ratio √2 : 1, the inverse root of the costs of 4 and 8 fits.
    assert get_counts(budget.allocate_next_look([request], 2000)) == (10, 17, 12)


def test_each_request_has_equal_weight_in_any_unit():
    budget = replace(CROSS_VALIDATION, fold_count=4, repeats=20, halves=20)
    requests = [make_request(fits=1e-3), make_request(halves=1e3)]
    assert get_counts(budget.allocate_next_look(requests, 2000)) == (25, 25, 0)


def test_next_look_stops_two_fits_short_of_quarter_more():
    budget = replace(FRESH_SAMPLES, repeats=64, halves=9)
    assert budget.allocate_next_look([make_request(fits=1)], 2000).fit_count == 125 - 2


def test_later_swaps_are_added_one_replicate_at_a_time():
    budget = replace(CROSS_VALIDATION, repeats=2, halves=9, swaps=4)
    next_budget = budget.allocate_next_look([make_request(swaps=1)], budget.fit_count + 8)
    assert get_counts(next_budget) == (2, 9, 5)


@pytest.mark.parametrize(("squared_ratio", "counts"), [(3.3, (3, 9, 0)), (3.4, (2, 10, 0))])
def test_next_replicate_has_largest_marginal_gain(squared_ratio, counts):
    # One more replicate removes 1/3 of the repeats' squared margin, or 1/10 of the half-samples'.
    budget = replace(CROSS_VALIDATION, fold_count=4, repeats=2, halves=9)
    request = make_request(fits=1, halves=math.sqrt(squared_ratio))
    assert get_counts(budget.allocate_next_look([request], budget.fit_count + 4)) == counts
