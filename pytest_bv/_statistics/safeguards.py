"""The safeguards that correct Student's bounds when the fits so far are few or atypical.

`SAFEGUARDS`, at the end, lists them all, and docs/intervals.md gives the reason for each. They are
heuristics, so each must be justified by a benchmark cell that goes wrong without it.

Call a formula as ``safeguards.name(...)`` and don't import it by name: the safeguards benchmark
disables one by replacing that attribute of this module with its `Safeguard.ablation`.

A *margin* here is the amount by which one event, of a kind that the fits may have missed, would
move an estimate. The largest applicable one becomes `Estimate.rare_event_margin`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from .evaluation_set import EvaluationSet

#: The number of fits from which a look gets the full error rate.
_FULL_ALPHA_FIT_COUNT = 200
#: The degrees of freedom given to the variance from single folds, as the prior of a moderated t.
_PRIOR_DEGREES_OF_FREEDOM = 5
#: The number of initial repeats in which each point's largest loss jump and divergence are
#: tracked. Later extremes show in the sample variance of the scores.
TRACKED_REPEAT_COUNT = 10
#: Subsample fits indicate outliers if they disagree this many times more than their size explains.
_EXCESS_DISAGREEMENT_RATIO = 3
#: Pairs of subsample fits are outliers if they disagree this many times more than any other pair.
_OUTLIER_GAP_RATIO = 4
#: The effective sample size from which the scores' sample variance reflects their upper tail.
_MIN_EFFECTIVE_TAIL_SIZE = 25
#: The log of how many times rarer than the largest score a Pareto tail is extrapolated.
_TAIL_LOG_HORIZON = math.log(1e4)
#: The cap on Hill's estimate of the extreme-value index, which keeps the extrapolation finite.
_MAX_TAIL_INDEX = 2.5
#: If every second half-sample replicate has an outlier, this many all miss it in 1 of 2⁹ runs.
MIN_AGREEING_HALF_SAMPLES = 9
#: The fraction of all fits that is allocated to half-sample replicates.
HALF_SAMPLE_FRACTION = 0.4
#: The ratio of the rare-level margin to the shortfall, which comes from a single fit. On a `Problem`
#: its probability e^(-λ) is estimated too: 20 samples give λ = 5 to ±0.5, a factor of 1.6.
_RARE_LEVEL_FACTOR = 2


class SubsampleDisagreement(NamedTuple):
    """The disagreement, on one subset of points, of fits on a half or a third of the rows.

    Attributes
    ----------
    between_pairs, within_pairs
        The mean disagreement of each pair of fits on disjoint subsamples, and on the same one.
    between, within
        The same, pooled over the pairs.
    between_discount
        The factor, at most 1, that removes the part of ``between`` that κ can explain.
    size_ratio
        The full training size divided by the size of a subsample fit.
    """

    between_pairs: Array
    within_pairs: Array
    between: float
    within: float
    between_discount: float
    size_ratio: float


class Drift(NamedTuple):
    """The finite-sample error of the spread under a loss that is not quadratic.

    Attributes
    ----------
    correction
        The amount that is added to the spread.
    centring_error, remaining_gap
        How much further the true spread may lie below the uncorrected value, and above the
        corrected one.
    """

    correction: float
    centring_error: float
    remaining_gap: float


def stretch_margin(margin: float, skew: float, shift: float) -> float:
    """Return Student's ``margin`` adjusted for ``skew``, around a value displaced by ``shift``.

    A mean of squares is approximately gamma distributed, so its cube root is approximately normal
    (Wilson and Hilferty). A value v with a skew of 1 / v gets the bound v / (1 - margin / 3v)³.
    """
    relative_margin = skew * margin / 3
    if math.inf in (margin, shift) or relative_margin >= 1:
        return math.inf
    numerator = 1 - relative_margin + relative_margin**2 / 3
    return margin * numerator / (1 - relative_margin) ** 3 * max(1 + skew * shift, 0)


def compute_alpha_fraction(fit_count: int) -> float:
    """Return the fraction of the error rate that a look gets after ``fit_count`` fits.

    Student's distribution is least accurate for a few skewed scores, so early looks get less.
    """
    return min(fit_count / _FULL_ALPHA_FIT_COUNT, 1)


def moderate_deviations(repeat_deviations: Array, fold_deviations: Array) -> Array:
    """Return deviations whose variance is a weighted mean of the two, as in a moderated t.

    ``repeat_deviations`` is unbiased but has few degrees of freedom. ``fold_deviations`` is stable
    but approximate, because the folds of a repeat are not independent.
    """
    degrees_of_freedom = len(repeat_deviations) - 2
    weight = degrees_of_freedom / (degrees_of_freedom + _PRIOR_DEGREES_OF_FREEDOM)
    return np.concatenate(
        [repeat_deviations * math.sqrt(weight), fold_deviations * math.sqrt(1 - weight)]
    )


def compute_changed_prediction_margin(
    spread: float, points: EvaluationSet, prediction_weight: float, missing_row_weight: float
) -> float:
    """Return what one more changed prediction would add to a ``spread`` that is a count or zero.

    ``prediction_weight`` is the maximum weight in the mean of one point in one repeat.
    ``missing_row_weight`` is that of a hard row that ``points`` may lack, as a random sample.
    """
    margin = 0.0
    if points.loss.discrete or spread == 0:
        margin = points.loss.compute_typical_change(points.constant_loss) * prediction_weight
    return max(margin, missing_row_weight * min(points.loss.max_variance, 1))


def compute_loss_jump_margin(
    max_jumps: Array | None, prediction_weight: float, missing_row_weight: float
) -> float:
    """Return what one more jump in a point's loss, as large as any so far, would add to the total.

    ``max_jumps`` has each point's largest jump. It is None under 0-1 loss, where a jump is 1. The
    weights are as in `compute_changed_prediction_margin`.
    """
    largest_jump = 1.0 if max_jumps is None else float(max_jumps.max())
    return max(largest_jump * prediction_weight, missing_row_weight)


def compute_divergent_prediction_margin(max_divergences: Array, prediction_weight: float) -> float:
    """Return what one more prediction, as far from its centre as any so far, adds to the spread.

    ``max_divergences`` has each point's largest divergence from the centre of its earlier
    predictions. ``prediction_weight`` is the maximum weight in the mean of one prediction.
    """
    return float(max_divergences.max()) * prediction_weight


def compute_outlier_fit_margin(
    scores: Array, disagreement: SubsampleDisagreement, is_loss_unbounded: bool
) -> float:
    """Return what one outlier fit would add to the mean of the spread's ``scores``.

    A rare fit may pick another root split, lack a category or diverge. That is more frequent on
    fewer rows, so the margin is 0 unless ``disagreement`` exceeds what the smaller size explains.
    """
    spread = float(scores.mean())
    pooled = max(disagreement.between * disagreement.between_discount, disagreement.within)
    if pooled <= _EXCESS_DISAGREEMENT_RATIO * disagreement.size_ratio * spread:
        return 0.0
    # An outlier among many fits adds twice as much to their variance as to that of a pair.
    outlier_score = 2 * float(
        max(disagreement.between_pairs.max(), disagreement.within_pairs.max())
    )
    if outlier_score and is_loss_unbounded and is_tail_well_sampled(scores):
        probability = estimate_outlier_probability(spread, disagreement)
        return outlier_score * min(probability, 1 / len(scores))
    return outlier_score / len(scores)


def is_tail_well_sampled(scores: Array) -> bool:
    """Return whether there are enough large ``scores`` for their variance to reflect their tail.

    Kish's effective sample size, (Σe)² / Σe², is large only if no few values dominate. It is
    computed on the excesses e over the median, because a common offset would inflate it.
    """
    excess = np.maximum(scores - np.median(scores), 0)
    return bool(excess.sum() ** 2 > _MIN_EFFECTIVE_TAIL_SIZE * (excess @ excess) > 0)


def estimate_outlier_probability(spread: float, disagreement: SubsampleDisagreement) -> float:
    """Estimate the probability that a full-size fit is a discrete outlier, from subsample fits.

    A fit that lacks a category is such an outlier: a gap separates its pairs from the others,
    which are consistent with ``spread``. A model that merely has too few rows diverges gradually,
    leaves no gap, and gets a probability of 0.
    """
    expected = disagreement.size_ratio * spread
    discounted = disagreement.between_pairs * disagreement.between_discount
    sorted_pairs = np.sort(np.concatenate([discounted, disagreement.within_pairs], axis=None))
    log_gaps = np.diff(np.log(np.maximum(sorted_pairs, expected)))
    inliers = sorted_pairs[: log_gaps.argmax() + 1]
    if log_gaps.max() <= np.log(_OUTLIER_GAP_RATIO):
        return 0.0
    if inliers.mean() > _EXCESS_DISAGREEMENT_RATIO * expected:
        return 0.0
    # Either fit of a pair may be the outlier.
    subsample_probability = (1 - len(inliers) / len(sorted_pairs)) / 2
    return float(subsample_probability**disagreement.size_ratio)


def compute_rare_level_margin(shortfall: float, standard_error: float) -> float:
    """Return how far an estimate may be too low, because too few fits have lacked a rare level.

    ``shortfall`` is the expected minus the observed effect of such fits, as `level_absences`
    derives it. It is a mean and not a single event, so the margin is a systematic error.
    The estimate's ``standard_error`` is subtracted, since Student's margin covers a shortfall well
    within it. So harmless levels, whose shortfall is noise of that order, change no bound.
    """
    return max(_RARE_LEVEL_FACTOR * float(shortfall) - standard_error, 0.0)


def compute_heavy_tail_margin(scores: Array) -> float:
    """Return what values beyond the largest of ``scores`` add to the mean, under a Pareto tail.

    At an extreme-value index of 1, each e-fold rarer range of scores adds as much to the mean as
    the largest score has. A lighter tail adds less and a heavier one more.
    """
    sorted_scores = np.sort(scores[scores > 0])
    if len(sorted_scores) // 3 < 3:
        return 0.0
    tail_size = min(len(sorted_scores) // 3, round(2 * math.sqrt(len(sorted_scores))))
    hill_estimate = np.log(sorted_scores[-tail_size:] / sorted_scores[-tail_size - 1]).mean()
    # Add one standard error.
    tail_index = min(hill_estimate * (1 + tail_size**-0.5), _MAX_TAIL_INDEX)
    tail_mass = special.exprel((tail_index - 1) * _TAIL_LOG_HORIZON)
    excess_mass = tail_mass - special.exprel(-_TAIL_LOG_HORIZON)
    return float(sorted_scores[-1] / len(scores) * excess_mass)


def compute_zero_spread_bound(agreeing_replicate_count: int, points: EvaluationSet) -> float:
    """Return how large the true spread may be when all the fits so far have agreed on ``points``.

    It is the loss between unrelated labels until ``agreeing_replicate_count`` half-sample
    replicates reach `MIN_AGREEING_HALF_SAMPLES`, and 0 from then on.
    """
    if agreeing_replicate_count >= MIN_AGREEING_HALF_SAMPLES:
        return 0.0
    return points.loss.compute_typical_change(points.constant_loss)


def needs_half_samples(replicate_count: int, half_sample_fit_count: int, fit_count: int) -> bool:
    """Return whether the next replicate must be a half-sample one, in order to detect outliers.

    There are ``replicate_count`` so far, which account for ``half_sample_fit_count`` of all
    ``fit_count`` fits.
    """
    return (
        replicate_count < MIN_AGREEING_HALF_SAMPLES
        and half_sample_fit_count < HALF_SAMPLE_FRACTION * fit_count
    )


def compute_dominant_score_excess(scores: Array) -> float:
    """Return what the largest of ``scores`` adds to their mean by exceeding the sum of the rest.

    Such a score may be far rarer than one in ``len(scores)``, so the lower bound excludes it.
    """
    return max(float(2 * scores.max() - scores.sum()), 0.0) / len(scores)


def estimate_drift(
    spread: float,
    spread_scores: Array,
    divergence_scores: Array,
    fold_count: int,
    *,
    corrects_overlap: bool,
) -> Drift:
    """Estimate how far ``spread`` is from its limit over many repeats, under a non-quadratic loss.

    A fit of the r-th repeat gives two estimates that agree under a quadratic loss: its entry in
    ``spread_scores``, and (r - 1) / r of its entry in ``divergence_scores``, which is its
    divergence from the centre of the earlier fits. Predicted probabilities of zero bias the first
    downward and the second upward. Their gap is averaged over the later half of the repeats, and
    half of it is added to the spread if the method ``corrects_overlap``.
    """
    repeat_count = len(spread_scores) // fold_count
    later_fits = np.arange(repeat_count // 2 * fold_count, len(spread_scores))
    repeat_numbers = later_fits // fold_count + 1
    upper_estimates = divergence_scores[later_fits] * (repeat_numbers - 1) / repeat_numbers
    gap = float((upper_estimates - spread_scores[later_fits]).mean())
    correction = max(gap / 2, 0.0) if corrects_overlap and spread > 0 else 0.0
    # Fits are closer to their own centre than to the true one, and farther from that of others.
    return Drift(correction, spread / repeat_count, max(gap - correction, 0.0))


@dataclass(frozen=True, kw_only=True)
class Safeguard:
    """One row of `SAFEGUARDS`.

    Attributes
    ----------
    trigger
        The condition under which the safeguard applies.
    formula
        The function of this module that implements it.
    ablation
        A replacement for ``formula`` that disables the safeguard.
    benchmark_cells
        The cells of the verdict benchmark that go wrong when it is disabled.
    """

    name: str
    trigger: str
    formula: Callable[..., object]
    ablation: Callable[..., object]
    benchmark_cells: tuple[str, ...]


SAFEGUARDS = (
    Safeguard(
        name="skew",
        trigger="The estimate is a mean of non-negative scores, or a difference of such means.",
        formula=stretch_margin,
        ablation=lambda margin, *_: margin,
        benchmark_cells=("mean, diabetes",),
    ),
    Safeguard(
        name="stricter early looks",
        trigger=f"A verdict is attempted before {_FULL_ALPHA_FIT_COUNT} fits.",
        formula=compute_alpha_fraction,
        ablation=lambda *_: 1.0,
        benchmark_cells=("ridge, diabetes",),
    ),
    Safeguard(
        name="moderated variance",
        trigger="A repeat has several folds.",
        formula=moderate_deviations,
        ablation=lambda repeat_deviations, *_: repeat_deviations,
        benchmark_cells=("tree, diabetes",),
    ),
    Safeguard(
        name="changed prediction",
        trigger="The loss is 0-1 loss, or the spread is zero.",
        formula=compute_changed_prediction_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("LDA, easy problem",),
    ),
    Safeguard(
        name="loss jump",
        trigger="The estimate is a total.",
        formula=compute_loss_jump_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("5-NN, iris, log loss",),
    ),
    Safeguard(
        name="divergent prediction",
        trigger="The loss is not quadratic.",
        formula=compute_divergent_prediction_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("5-NN, iris, log loss",),
    ),
    Safeguard(
        name="outlier fit",
        trigger="Fits on a half or a third of the rows disagree more than their size explains.",
        formula=compute_outlier_fit_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("stump, two rival features", "rival stump, problem"),
    ),
    Safeguard(
        name="well-sampled tail",
        trigger="There is an outlier-fit margin, the loss is unbounded, and many scores are large.",
        formula=is_tail_well_sampled,
        ablation=lambda *_: False,
        benchmark_cells=("least squares, problem of 3 rows a feature",),
    ),
    Safeguard(
        name="outlier probability",
        trigger="The tail is well sampled, but a gap separates the subsample fits' disagreements.",
        formula=estimate_outlier_probability,
        ablation=lambda *_: 0.0,
        benchmark_cells=("derived category, problem",),
    ),
    Safeguard(
        name="rare level",
        trigger="Fewer fits than expected have lacked a rare level that changes the predictions.",
        formula=compute_rare_level_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("ridge, a category of 4 rows", "rarer category, problem"),
    ),
    Safeguard(
        name="heavy tail",
        trigger="The loss is unbounded, and there are no usable subsample fits.",
        formula=compute_heavy_tail_margin,
        ablation=lambda *_: 0.0,
        benchmark_cells=("degree 12, problem of 40",),
    ),
    Safeguard(
        name="zero spread",
        trigger="No two fits have disagreed, at the full size or on subsamples.",
        formula=compute_zero_spread_bound,
        ablation=lambda *_: 0.0,
        benchmark_cells=("median of ratings",),
    ),
    Safeguard(
        name="half-sample quota",
        trigger=f"There are fewer than {MIN_AGREEING_HALF_SAMPLES} half-sample replicates.",
        formula=needs_half_samples,
        ablation=lambda *_: False,
        benchmark_cells=("degree 12, bootstrap",),
    ),
    Safeguard(
        name="dominant score",
        trigger="One score exceeds the sum of all the others.",
        formula=compute_dominant_score_excess,
        ablation=lambda *_: 0.0,
        benchmark_cells=("degree 12, 60 rows",),
    ),
    Safeguard(
        name="drift",
        trigger="The loss is not quadratic.",
        formula=estimate_drift,
        ablation=lambda *_, **__: Drift(0.0, 0.0, 0.0),
        benchmark_cells=("5-NN, log loss",),
    ),
)
