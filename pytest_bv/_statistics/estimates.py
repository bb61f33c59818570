"""Estimates with their errors, and the formula that gives every confidence bound.

docs/intervals.md derives the formula.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from . import safeguards

#: The one-sided error rate of one look. Over all the looks of a run, it keeps the probability of
#: a wrong verdict across the margin of a close pass under 0.5%.
ALPHA = 0.002

#: The key of a systematic error that no number of fits would reduce.
UNMEASURABLE = "unmeasurable"

#: An upper bound is displayed as unbounded if it exceeds this number, and also this multiple of
#: the figures beside it.
_MAX_DISPLAYED_BOUND_RATIO = 1e6

#: Two non-negative distances from a value: (downward, upward).
type _Distances = tuple[float, float]
_DOWN = 0
_UP = 1


class Interval(NamedTuple):
    """A closed interval. Either end may be infinite."""

    low: float
    high: float

    def widen_for_display(self, estimate: float, total: float = 0.0) -> Interval:
        """Return this interval with ``high`` set to infinity if it is too large to be informative.

        That is when ``high`` is over 10⁶, and over 10⁶ times the magnitudes of ``estimate``,
        ``low`` and ``total``, the total loss if it is known. If all three are zero, there is no
        scale to compare with, and ``high`` is kept. Verdicts and stored files must not use this.
        """
        magnitude = max(abs(estimate), abs(self.low), abs(total))
        if magnitude > 0 and self.high > _MAX_DISPLAYED_BOUND_RATIO * max(magnitude, 1):
            return Interval(self.low, math.inf)
        return self


_UNBOUNDED = Interval(-math.inf, math.inf)


def compute_look_alpha(fit_count: int, alpha: float = ALPHA) -> float:
    """Return the error rate of a look after ``fit_count`` fits, which rises to ``alpha``."""
    return alpha * safeguards.compute_alpha_fraction(fit_count)


def compute_deviations(scores: Array) -> Array:
    """Return each score's contribution to the standard error of the mean of ``scores``.

    The squares of these deviations sum to the variance of the mean, which is infinite for fewer
    than two scores.
    """
    count = len(scores)
    if count < 2:
        return np.array([math.inf])
    return np.asarray((scores - scores.mean()) / math.sqrt(count * (count - 1)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """A point estimate, with everything that is needed to compute its bounds at any error rate.

    Attributes
    ----------
    errors
        For each independent source of random error, the `compute_deviations` of its replicates.
        The sources are "fits", "repeats", "halves", "swaps" and "points". Estimates from the same
        training sets align replicate by replicate, so their difference is paired.
    positive, is_count, skew
        A positive estimate has a skew of ``1 / value``, or half of that if it is a count of
        events, as in Poisson's bounds. ``skew`` applies to others, such as differences.
    rare_event_margin
        How far one rare event that the fits may have missed would move the value, as
        (downward, upward).
    systematic_error
        For each source of systematic error, how far the true value may lie from ``value``, as
        (downward, upward).
    floor, ceiling
        Estimates of quantities between which the true value is certain to lie.
    valid_range
        Constants between which the true value is certain to lie.
    enclosing_total
        The total, if this is a term that can't exceed it. It caps `compute_interval`, so that
        reported intervals are ordered. Verdicts and derived estimates don't use it.
    """

    value: float
    errors: Mapping[str, Array] = field(default_factory=dict)
    positive: bool = False
    is_count: bool = False
    skew: float = 0.0
    rare_event_margin: _Distances = (0.0, 0.0)
    systematic_error: Mapping[str, _Distances] = field(default_factory=dict)
    floor: Estimate | None = None
    ceiling: Estimate | None = None
    valid_range: Interval = _UNBOUNDED
    enclosing_total: Estimate | None = None

    @property
    def effective_skew(self) -> float:
        """The skew that the bounds use."""
        if self.positive and self.value > 1e-300:
            return (0.5 if self.is_count else 1.0) / self.value
        return self.skew

    @property
    def effective_range(self) -> Interval:
        """``valid_range``, without negative values if the estimate is ``positive``."""
        if self.positive and self.valid_range.low < 0:
            return Interval(0, self.valid_range.high)
        return self.valid_range

    @cached_property
    def standard_error(self) -> float:
        """The standard error from all the sources in ``errors``."""
        return math.sqrt(_compute_variance(self.errors))

    def compute_bounds(self, alpha: float = ALPHA) -> Interval:
        """Return the lower and upper confidence bounds, each with the error rate ``alpha``."""
        downward, upward = self._compute_bound_distances(alpha)
        low = self.value - downward
        high = self.value + upward
        if self.floor is not None:
            low = max(low, self.floor.compute_bounds(alpha).low)
        if self.ceiling is not None:
            high = min(high, self.ceiling.compute_bounds(alpha).high)
        effective_range = self.effective_range
        low = max(low, effective_range.low)
        high = min(high, effective_range.high)
        return Interval(float(min(low, self.value)), float(max(high, self.value)))

    def compute_interval(self, level: float) -> Interval:
        """Return the two-sided confidence interval at ``level``, such as 0.95."""
        low, high = self.compute_bounds((1 - level) / 2)
        if self.enclosing_total is not None:
            high = min(high, max(self.enclosing_total.compute_interval(level).high, self.value))
        return Interval(low, float(high))

    def _compute_bound_distances(self, alpha: float) -> _Distances:
        """Return the distances from ``value`` to its bounds at ``alpha``, before any clipping."""
        # Adding Student's margins in quadrature is valid for any ratio of the sources' variances.
        margin = math.hypot(
            *(_compute_student_margin(deviations, alpha) for deviations in self.errors.values())
        )
        event_count = _compute_unobserved_event_bound(alpha)
        distances = []
        for side, skew in ((_DOWN, -self.effective_skew), (_UP, self.effective_skew)):
            shift = sum(shifts[side] for shifts in self.systematic_error.values())
            skewed_margin = safeguards.stretch_margin(margin, skew, shift)
            event_margin = event_count * self.rare_event_margin[side]
            distances.append(shift + math.hypot(skewed_margin, event_margin))
        return distances[_DOWN], distances[_UP]

    def compute_margins(self, target: float | None = None) -> dict[str, float]:
        """Return each error source's contribution to the width of the bounds, at `ALPHA`.

        If the bound of ``floor`` or ``ceiling`` is closer to excluding ``target`` than this
        estimate's own bound, the margins are those of that estimate.
        """
        binding = self if target is None else self._select_binding_estimate(target)
        margins = {
            source: _compute_student_margin(deviations, ALPHA)
            for source, deviations in binding.errors.items()
        }
        event_margin = _compute_unobserved_event_bound(ALPHA) * max(binding.rare_event_margin)
        margins["fits"] = math.hypot(margins.get("fits", 0), event_margin)
        for source, shifts in binding.systematic_error.items():
            margins[source] = margins.get(source, 0) + max(shifts)
        return margins

    def _select_binding_estimate(self, target: float) -> Estimate:
        """Return this estimate, its floor or its ceiling: the closest to excluding ``target``."""
        side = _UP if target > self.value else _DOWN
        outer = self.ceiling if side == _UP else self.floor
        if outer is None:
            return self
        is_closer = outer.compute_clearance(target, side) > self.compute_clearance(target, side)
        return outer if is_closer else self

    def compute_clearance(self, target: float, side: int) -> float:
        """Return the distance to ``target`` divided by the distance to the bound on ``side``.

        ``side`` is 0 for the lower bound and 1 for the upper. The bound excludes ``target`` if
        the result is above 1.
        """
        distance = target - self.value if side == _UP else self.value - target
        return distance / (self._compute_bound_distances(ALPHA)[side] or 1e-300)

    def scale(self, factor: float) -> Estimate:
        """Return this estimate times ``factor``, which is positive, or zero if ``skew`` is 0."""
        # An infinite end times zero would be NaN.
        low, high = self.valid_range if factor else (0.0, 0.0)
        return Estimate(
            value=self.value * factor,
            errors={source: deviations * factor for source, deviations in self.errors.items()},
            positive=self.positive,
            is_count=self.is_count,
            skew=self.skew / factor if self.skew else 0.0,
            rare_event_margin=_scale_pair(self.rare_event_margin, factor),
            systematic_error={
                source: _scale_pair(shifts, factor)
                for source, shifts in self.systematic_error.items()
            },
            floor=self.floor and self.floor.scale(factor),
            ceiling=self.ceiling and self.ceiling.scale(factor),
            valid_range=Interval(low * factor, high * factor),
        )

    def add_constant(self, amount: float) -> Estimate:
        """Return this estimate plus an ``amount`` that is known exactly."""
        return self.subtract(Estimate(value=-amount, valid_range=Interval(-amount, -amount)))

    def add_error_source(self, source: str, deviations: Array) -> Estimate:
        """Return this estimate, and its floor and ceiling, with ``errors[source] = deviations``."""
        extended = replace(
            self,
            errors={**self.errors, source: deviations},
            floor=self.floor and self.floor.add_error_source(source, deviations),
            ceiling=self.ceiling and self.ceiling.add_error_source(source, deviations),
            enclosing_total=None,
        )
        # A source's skew is weighted by its squared fraction of the variance. The new one has none.
        variance_fraction = 1.0
        if 0 < extended.standard_error < math.inf:
            variance_fraction = min(self.standard_error / extended.standard_error, 1) ** 2
        return replace(extended, skew=self.skew * variance_fraction**2)

    def subtract(self, other: Estimate, *, same_term: bool = False) -> Estimate:
        """Return the paired difference ``self - other`` of estimates from the same training sets.

        ``same_term`` says that the two estimate one term for two models. Rare events that both
        may have missed are then assumed to cancel in the same proportion as the observed errors.
        """
        floor = None
        if self.floor or other.ceiling:
            floor = _compute_difference(self.floor or self, other.ceiling or other, same_term)
        ceiling = None
        if self.ceiling or other.floor:
            ceiling = _compute_difference(self.ceiling or self, other.floor or other, same_term)
        return replace(_compute_difference(self, other, same_term), floor=floor, ceiling=ceiling)


def _compute_variance(errors: Mapping[str, Array]) -> float:
    """Return the variance that the deviations of all the sources in ``errors`` sum to."""
    return sum([float(deviations @ deviations) for deviations in errors.values()])


def _compute_student_margin(deviations: Array, alpha: float) -> float:
    """Return the standard error of ``deviations`` times Student's upper ``alpha`` quantile."""
    standard_error = math.sqrt(deviations @ deviations)
    if standard_error == 0:
        return 0.0
    degrees_of_freedom = max(len(deviations) - 1, 1)
    return -float(special.stdtrit(degrees_of_freedom, alpha)) * standard_error


def _compute_unobserved_event_bound(alpha: float) -> float:
    """Return the mid-p upper bound, at ``alpha``, on a Poisson mean whose observed count is 0."""
    return max(-math.log(2 * alpha), 0.0)


def _scale_pair(pair: _Distances, factor: float) -> _Distances:
    return pair[0] * factor, pair[1] * factor


def _compute_difference(left: Estimate, right: Estimate, same_term: bool) -> Estimate:
    """Return ``left - right`` as `Estimate.subtract` does, but without a floor or a ceiling."""
    errors = {source: -deviations for source, deviations in right.errors.items()}
    for source, deviations in left.errors.items():
        is_shared = source in errors
        errors[source] = _add_deviations(deviations, errors[source]) if is_shared else deviations
    variance = _compute_variance(errors)
    are_equal = (left.value, left.rare_event_margin) == (right.value, right.rare_event_margin)
    if variance == 0 and are_equal:
        return Estimate(value=0.0, errors=errors)

    skew = 0.0
    if 0 < variance < math.inf:
        # An operand's skew is weighted by its squared fraction of the difference's variance.
        left_weight = (_compute_covariance(left.errors, errors) / variance) ** 2
        right_weight = (_compute_covariance(right.errors, errors) / variance) ** 2
        skew = left.effective_skew * left_weight - right.effective_skew * right_weight

    uncancelled = (1.0, 1.0)
    if same_term:
        uncancelled = (
            _compute_uncancelled_fraction(left, variance),
            _compute_uncancelled_fraction(right, variance),
        )
    systematic_error = {
        source: _subtract_distances(
            left.systematic_error.get(source, (0.0, 0.0)),
            right.systematic_error.get(source, (0.0, 0.0)),
            # The systematic error of κ is not observed in the fits, so it may not cancel.
            uncancelled if source == "fits" else (1.0, 1.0),
        )
        for source in {**left.systematic_error, **right.systematic_error}
    }
    left_range = left.effective_range
    right_range = right.effective_range
    return Estimate(
        value=left.value - right.value,
        errors=errors,
        skew=skew,
        rare_event_margin=_subtract_distances(
            left.rare_event_margin, right.rare_event_margin, uncancelled
        ),
        systematic_error=systematic_error,
        valid_range=Interval(left_range.low - right_range.high, left_range.high - right_range.low),
    )


def _subtract_distances(
    left: _Distances, right: _Distances, uncancelled: tuple[float, float]
) -> _Distances:
    """Return how far a difference moves each way, if its operands move by ``left`` and ``right``.

    ``uncancelled`` has the fraction of each operand's distances that remains. No more of one
    operand's distance cancels than the other operand has.
    """
    left_fraction, right_fraction = uncancelled
    left_down = max(left_fraction * left[_DOWN], left[_DOWN] - right[_DOWN])
    left_up = max(left_fraction * left[_UP], left[_UP] - right[_UP])
    right_down = max(right_fraction * right[_DOWN], right[_DOWN] - left[_DOWN])
    right_up = max(right_fraction * right[_UP], right[_UP] - left[_UP])
    return left_down + right_up, left_up + right_down


def _compute_uncancelled_fraction(operand: Estimate, variance: float) -> float:
    """Return the root of a difference's ``variance`` over ``operand``'s error, capped at 1."""
    if 0 < operand.standard_error < math.inf:
        return min(math.sqrt(variance) / operand.standard_error, 1)
    return 1.0


def _add_deviations(first: Array, second: Array) -> Array:
    """Return the deviations of a sum: paired if the replicates align, and otherwise independent."""
    if len(first) == len(second) and math.isfinite(first @ first + second @ second):
        return np.asarray(first + second)
    return np.concatenate([first, second])


def _compute_covariance(operand: Mapping[str, Array], difference: Mapping[str, Array]) -> float:
    """Return the covariance, up to its sign, of the errors ``operand`` and ``difference``."""
    covariances = []
    for source, deviations in operand.items():
        is_paired = len(difference[source]) == len(deviations)
        covariances.append(float(deviations @ (difference[source] if is_paired else deviations)))
    return sum(covariances)
