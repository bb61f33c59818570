"""The change of a term from its baseline, with the error that comes from the fits of both runs.

Replicates that both runs made on the same training sets are paired. The rest are independent.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy.special import ndtri

from .._statistics.budget import ReplicateCounts
from .._statistics.estimates import Estimate, Interval, compute_look_alpha
from .looks import Look
from .schema import LookEntry, LookTermEntry, PairingEntry, TermEntry
from .serialization import deserialize_bounds, round_for_storage, serialize_look_term, unpack_array

#: The one-sided error rate, per look, at which a pass rejects the detectable increase.
_FALSE_NEGATIVE_RATE = 0.01
#: Two margins are equal, to rounding, if their ratio is at most this.
_MARGIN_ROUNDING_RATIO = 1.01
#: The same for a term that is 0 in both runs, whose margins vary with the data and the seed.
_ZERO_TERM_MARGIN_RATIO = 2
#: The terms that depend only on the repeats, and not on half-sample or swap replicates.
_REPEAT_ONLY_TERMS = ("total", "noise")


class FitDifference(NamedTuple):
    """The ``change`` of a term, with its ``bounds`` from the fits' errors.

    ``detection_bound`` is an upper bound that is at most ``bounds.high``. A pass requires it to be
    within the detectable increase. ``is_paired`` says that both runs had the same training sets.
    """

    change: float
    bounds: Interval
    detection_bound: float
    is_paired: bool

    @property
    def margins(self) -> tuple[float, float]:
        """The distances from ``change`` down to the lower bound, and up to the upper one."""
        return self.change - self.bounds.low, self.bounds.high - self.change


class FitErrorEstimator:
    """Estimates the change from the recorded ``terms`` and ``pairing`` to the last of ``looks``.

    Parameters
    ----------
    has_same_splits
        Whether each replicate has the same training sets as when it was recorded.
    alpha
        The one-sided error rate at which the bounds in ``terms`` were recorded.
    guarded_term_count
        The number of terms that can cause a false failure, and share its error rate.
    """

    def __init__(
        self,
        terms: dict[str, TermEntry],
        pairing: PairingEntry,
        looks: Sequence[Look],
        *,
        has_same_splits: bool,
        alpha: float,
        guarded_term_count: int,
    ) -> None:
        self._terms = terms
        self._pairing = pairing
        self._looks = looks
        self._has_same_splits = has_same_splits
        self._alpha = alpha
        self._failure_alpha = alpha / guarded_term_count
        self._fit_count = looks[-1].fit_count

    def estimate_difference(self, term: str) -> FitDifference:
        """Return the more precise difference: of the shared replicates, or of all replicates."""
        independent = self._compute_independent_difference(term)
        for look in reversed(self._looks):
            paired = self._compute_paired_difference(term, look)
            if paired is None:
                continue
            # Later fits can reveal an increase that the shared ones missed.
            if look is not self._looks[-1] and independent.bounds.low > paired.bounds.high:
                return independent
            # Pairing can't clip a bound to a floor or a ceiling, so it may be wider on one side.
            is_narrower = all(map(operator.le, paired.margins, independent.margins, strict=True))
            return paired if is_narrower else independent
        return independent

    def is_first_look_unchanged(self, term: str) -> bool:
        """Return whether the first look reproduces the recorded estimate of ``term``."""
        paired = self._compute_paired_difference(term, self._looks[0])
        return paired is not None and paired.change == 0

    def find_next_replicates(self, current: ReplicateCounts) -> ReplicateCounts | None:
        """Return the replicates of the first recorded look after ``current``, if it can be paired."""
        if not self._has_same_splits:
            return None
        for look in self._pairing["looks"]:
            if look["replicates"] is None:
                continue
            recorded = ReplicateCounts(*look["replicates"])
            if recorded.repeats > current.repeats or (current.halves and recorded > current):
                return recorded
        return None

    def _compute_paired_difference(self, term: str, look: Look) -> FitDifference | None:
        """Return the difference from the recorded look that has the replicates of ``look``."""
        recorded = next(
            (
                entry["terms"].get(term)
                for entry in self._pairing["looks"]
                if _has_same_replicates(term, entry, look)
            ),
            None,
        )
        if recorded is None or term not in look.estimates:
            return None
        # A term that is 0 on all the training sets of both runs doesn't depend on those sets.
        is_zero = self._looks[-1].estimates[term].value == self._terms[term]["estimate"] == 0
        if not (self._has_same_splits or is_zero):
            return None
        margin_ratio = _ZERO_TERM_MARGIN_RATIO if is_zero else _MARGIN_ROUNDING_RATIO
        current = serialize_look_term(look.estimates[term])
        difference = _subtract_look_terms(current, recorded, term, margin_ratio)
        if difference is None:
            return None

        edit = self._terms[term]["estimate"] - self._pairing["estimates"][term]
        low = difference.compute_bounds(self._compute_look_alpha(self._failure_alpha)).low
        high = difference.compute_bounds(self._compute_look_alpha(self._alpha)).high
        detection_bound = difference.compute_bounds(_FALSE_NEGATIVE_RATE).high
        return FitDifference(
            change=difference.value - edit,
            bounds=Interval(low - edit, high - edit),
            detection_bound=detection_bound - edit,
            is_paired=self._has_same_splits,
        )

    def _compute_independent_difference(self, term: str) -> FitDifference:
        """Return the difference of the final estimates, whose margins add in quadrature."""
        estimate = self._looks[-1].estimates[term]
        recorded = self._terms[term]
        recorded_bounds = deserialize_bounds(recorded)
        recorded_lower_margin = recorded["estimate"] - recorded_bounds.low
        recorded_upper_margin = recorded_bounds.high - recorded["estimate"]
        change = estimate.value - recorded["estimate"]
        if not estimate.standard_error:
            # No margin covers the rounding of the recorded value.
            change = round_for_storage(estimate.value) - recorded["estimate"]

        current_low = estimate.compute_bounds(self._compute_look_alpha(self._failure_alpha)).low
        current_high = estimate.compute_bounds(self._compute_look_alpha(self._alpha)).high
        current_detection_high = estimate.compute_bounds(_FALSE_NEGATIVE_RATE).high
        lower_margin = math.hypot(
            estimate.value - current_low,
            self._rescale_margin(recorded_upper_margin, self._failure_alpha),
        )
        upper_margin = math.hypot(current_high - estimate.value, recorded_lower_margin)
        detection_margin = math.hypot(
            current_detection_high - estimate.value,
            self._rescale_margin(recorded_lower_margin, _FALSE_NEGATIVE_RATE),
        )
        bounds = Interval(change - lower_margin, change + upper_margin)
        return FitDifference(change, bounds, change + detection_margin, is_paired=False)

    def _compute_look_alpha(self, alpha: float) -> float:
        return compute_look_alpha(self._fit_count, alpha)

    def _rescale_margin(self, recorded_margin: float, alpha: float) -> float:
        """Convert a recorded margin to the error rate ``alpha``, assuming normal errors."""
        return float(recorded_margin * ndtri(alpha) / ndtri(self._alpha))


def _has_same_replicates(term: str, recorded: LookEntry, look: Look) -> bool:
    """Return whether ``recorded`` and ``look`` estimate ``term`` from the same replicates."""
    if recorded["replicates"] is None or look.replicates is None:
        return recorded["replicates"] is None and look.replicates is None
    recorded_counts = ReplicateCounts(*recorded["replicates"])
    if term in _REPEAT_ONLY_TERMS:
        return recorded_counts.repeats == look.replicates.repeats
    return recorded_counts == look.replicates


def _subtract_look_terms(
    current: LookTermEntry, recorded: LookTermEntry, term: str, margin_ratio: float
) -> Estimate | None:
    """Return the paired difference ``current - recorded``, or None if it has no known error.

    Margins within ``margin_ratio`` of each other are equal, and cancel as far as the errors do.
    """
    estimates = [_deserialize_look_term(entry, term) for entry in (current, recorded)]
    shapes = [{name: len(values) for name, values in item.errors.items()} for item in estimates]
    if current["errors"] is None or recorded["errors"] is None or shapes[0] != shapes[1]:
        # The errors don't align, but those of equal estimates from the same fits cancel.
        value = current["estimate"]
        if recorded["estimate"] not in (value, round_for_storage(value)):
            return None
        estimates = [Estimate(value=value), Estimate(value=value)]

    rare_margins = _align_distances(current["rare"], recorded["rare"], margin_ratio)
    systematic = _align_distances(current["systematic"], recorded["systematic"], margin_ratio)
    minuend, subtrahend = (
        replace(estimate, rare_event_margin=margin, systematic_error={"fits": distances})
        for estimate, margin, distances in zip(estimates, rare_margins, systematic, strict=True)
    )
    difference = minuend.subtract(subtrahend, same_term=True)
    if difference.systematic_error:
        return difference
    # `subtract` takes equal fits for equal estimates, but a systematic error may have grown.
    (current_down, current_up), (recorded_down, recorded_up) = systematic
    growth = (max(current_down - recorded_down, 0.0), max(current_up - recorded_up, 0.0))
    return replace(difference, systematic_error={"fits": growth})


def _deserialize_look_term(entry: LookTermEntry, term: str) -> Estimate:
    """Return the value and the random errors in ``entry``."""
    errors = {source: unpack_array(packed) for source, packed in (entry["errors"] or {}).items()}
    return Estimate(value=entry["estimate"], errors=errors, positive=term != "bias")


def _align_distances(
    current: list[float] | None, recorded: list[float] | None, max_ratio: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the ``current`` and ``recorded`` distances, equal where unknown or within the ratio."""
    current = current or recorded or [0.0, 0.0]
    recorded = recorded or current
    downward, upward = (
        old if max(new, old) <= max_ratio * min(new, old) else new
        for new, old in zip(current, recorded, strict=True)
    )
    return (downward, upward), (recorded[0], recorded[1])
