"""The spread and the total of one subset of points, as means of per-fit scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types import Array
from . import safeguards
from .estimates import Estimate, Interval, compute_deviations
from .evaluation_set import Subset
from .half_samples import HalfSamples
from .level_absences import Shortfalls
from .moments import RunningMoments, Score
from .overlap import OverlapCorrection


@dataclass(frozen=True)
class SubsetEstimator:
    """Estimates the spread and the total of ``subset``, and applies the safeguards to them.

    Attributes
    ----------
    scores
        A row per fit and a column per `Score`, scaled so that each entry estimates its term.
    population
        Whether the points are a random sample of the population that is being estimated.
    shortfalls
        What the fits so far have missed of the effect of absent rare levels, if there are any.
    """

    moments: RunningMoments
    half_samples: HalfSamples | None
    subset: Subset
    scores: Array
    population: bool = False
    shortfalls: Shortfalls | None = None

    @cached_property
    def spread(self) -> Estimate:
        """The variance of the predictions over repeats, from each fit's increment to it."""
        fold_count = self.moments.fold_count
        loss = self.moments.points.loss
        increments = self.scores[:, Score.SPREAD].copy()
        if fold_count == 1:
            # The first two fits contribute equally to their disagreement.
            increments[0] = increments[1]
        fit_deviations = compute_deviations(increments)
        if fold_count > 1:
            # Welford's update gives a fit of the r-th repeat (r - 1) / r of its final contribution.
            repeat_numbers = np.maximum(np.arange(len(increments)) // fold_count + 1, 2)
            fit_deviations = fit_deviations * repeat_numbers / (repeat_numbers - 1)
        value = float(increments[fold_count:].mean())
        dominant_excess = safeguards.compute_dominant_score_excess(increments[fold_count:])
        deviations = self._compute_mean_deviations(increments, fit_deviations)
        shortfalls = None if self.shortfalls is None else self.shortfalls.spread
        level_margin = self._compute_rare_level_margin(shortfalls, deviations)
        spread = Estimate(
            value=value,
            errors={"fits": deviations},
            positive=True,
            is_count=loss.discrete,
            rare_event_margin=(0.0, self._compute_rare_event_margin(value, increments)),
            systematic_error={
                "fits": (dominant_excess, level_margin),
                "halves": (0.0, self._compute_zero_spread_bound(value)),
            },
        )
        return spread if loss.quadratic else self._correct_drift(spread)

    def estimate_total(self, mean_loss: float, *, uses_truth: bool) -> Estimate:
        """Return the total, whose point estimate is ``mean_loss``, with its errors.

        ``uses_truth`` says that it is the loss against the true function, plus the noise.
        """
        losses = self.scores[:, Score.TRUTH_LOSS if uses_truth else Score.OBSERVED_LOSS]
        if self.moments.fold_count > 1:
            # Folds differ mostly in their rows. Comparing with the other repeats removes that.
            fit_deviations = self.scores[:, Score.EXCESS_LOSS] / len(losses)
        else:
            fit_deviations = compute_deviations(losses)
        max_jumps = self.moments.max_loss_jumps
        jump_margin = safeguards.compute_loss_jump_margin(
            None if max_jumps is None else max_jumps[self.subset.row_indices],
            self._prediction_weight,
            self._missing_row_weight,
        )
        deviations = self._compute_mean_deviations(losses, fit_deviations)
        shortfalls = None if self.shortfalls is None else self.shortfalls.total
        level_margin = self._compute_rare_level_margin(shortfalls, deviations)
        return Estimate(
            value=mean_loss,
            errors={"fits": deviations},
            positive=True,
            rare_event_margin=(jump_margin, max(jump_margin, self.spread.rare_event_margin[1])),
            systematic_error={
                "fits": (safeguards.compute_dominant_score_excess(losses), level_margin)
            },
            valid_range=Interval(0.0, self.moments.points.loss.max_loss),
        )

    def _compute_mean_deviations(self, scores: Array, fit_deviations: Array) -> Array:
        """Return the deviations of the mean of per-fit ``scores``.

        ``fit_deviations`` treats the fits as independent, which is exact only for a single fold.
        Otherwise it moderates the deviations of whole repeats.
        """
        fold_count = self.moments.fold_count
        if fold_count == 1:
            return fit_deviations
        repeat_deviations = compute_deviations(scores.reshape(-1, fold_count).mean(axis=1))
        return safeguards.moderate_deviations(repeat_deviations, fit_deviations)

    def _compute_rare_level_margin(self, shortfalls: Array | None, deviations: Array) -> float:
        """Return the upward systematic error of a term with these ``shortfalls`` by subset."""
        if shortfalls is None:
            return 0.0
        shortfall = shortfalls[self.subset.column] / self.subset.weight
        return safeguards.compute_rare_level_margin(shortfall, float(np.linalg.norm(deviations)))

    @property
    def _prediction_weight(self) -> float:
        """The maximum weight, in the subset's mean, of one point in one repeat."""
        return self.moments.points.max_weight / (self.subset.weight * self.moments.repeat_count)

    @property
    def _missing_row_weight(self) -> float:
        """The weight of a hard row that a random sample of points may lack, under 0-1 loss."""
        if self.population and self.moments.points.loss.discrete:
            return self._prediction_weight * self.moments.repeat_count
        return 0.0

    def _compute_rare_event_margin(self, spread: float, increments: Array) -> float:
        """Return the safeguards' largest margin for ``spread``, the mean of ``increments``."""
        points = self.moments.points
        half_samples = self.half_samples
        margins = [
            safeguards.compute_changed_prediction_margin(
                spread, points, self._prediction_weight, self._missing_row_weight
            )
        ]
        if self.moments.max_divergences is not None:
            divergences = self.moments.max_divergences[self.subset.row_indices]
            margins.append(
                safeguards.compute_divergent_prediction_margin(divergences, self._prediction_weight)
            )
        disagreement = None
        if half_samples is not None:
            disagreement = half_samples.summarize_disagreement(self.subset.column)
        if disagreement is not None:
            margins.append(
                safeguards.compute_outlier_fit_margin(
                    increments, disagreement, points.loss.unbounded
                )
            )
        if points.loss.unbounded and not (half_samples and half_samples.can_detect_outliers):
            later_increments = increments[self.moments.fold_count :]
            margins.append(safeguards.compute_heavy_tail_margin(later_increments))
        return max(margins)

    def _compute_zero_spread_bound(self, spread: float) -> float:
        """Return the upward systematic error of ``spread``, which is 0 unless all fits agree."""
        half_samples = self.half_samples
        if spread != 0 or half_samples is None or half_samples.failure is not None:
            return 0.0
        if half_samples.has_disagreement(self.subset.column):
            return 0.0
        replicate_count = len(half_samples.replicates)
        return safeguards.compute_zero_spread_bound(replicate_count, self.moments.points)

    def _correct_drift(self, spread: Estimate) -> Estimate:
        """Return ``spread`` with the correction and errors from `safeguards.estimate_drift`."""
        drift = safeguards.estimate_drift(
            spread.value,
            self.scores[:, Score.SPREAD],
            self.scores[:, Score.DIVERGENCE],
            self.moments.fold_count,
            corrects_overlap=isinstance(self.half_samples, OverlapCorrection),
        )
        if drift.correction:
            spread = spread.scale(1 + drift.correction / spread.value)
        downward, upward = spread.systematic_error["fits"]
        distances = (
            downward + drift.centring_error + drift.correction,
            upward + drift.remaining_gap,
        )
        systematic_error = {**spread.systematic_error, "fits": distances}
        return replace(spread, systematic_error=systematic_error)
