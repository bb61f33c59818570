"""The rule for one term: its change, with the errors of fits and rows, against its tolerance."""

import math
from dataclasses import dataclass

from .._statistics.estimates import ALPHA, Interval
from .._types import Status
from .fit_errors import FitDifference
from .row_errors import RowErrorEstimator
from .tolerance import Tolerance

#: When the budget is spent, a change within the threshold passes as "close" if an increase of
#: this multiple of the tolerance is rejected.
_CLOSE_TOLERANCE_MULTIPLE = 4
#: The one-sided error rate of the row margin on unchanged rows. That margin is then 2.4 standard
#: errors, which an increase of 4 standard errors exceeds although they are estimated.
_SAME_ROWS_ALPHA = 0.01


@dataclass(frozen=True, kw_only=True)
class BaselineDelta:
    """The ``difference`` of ``term`` from its recorded value, ``baseline``.

    Attributes
    ----------
    row_margins
        How far the sampling of rows may lower and raise the term, where that applies.
    has_other_rows
        Whether the rows have changed, so that the row margins are part of `bounds`.
    """

    term: str
    baseline: float
    difference: FitDifference
    tolerance: Tolerance
    row_margins: tuple[float, float] = (0.0, 0.0)
    has_other_rows: bool = False

    @property
    def change(self) -> float:
        return self.difference.change

    @property
    def threshold(self) -> float:
        """The largest increase that passes: the tolerance, or the row margin if that is larger."""
        return max(self.tolerance.amount, self.row_margins[1])

    @property
    def bounds(self) -> Interval:
        """The bounds on the change."""
        low, high = self.difference.bounds
        if not self.has_other_rows:
            return Interval(low, high)
        fall_margin, rise_margin = self.row_margins
        return Interval(
            self.change - math.hypot(self.change - low, rise_margin),
            self.change + math.hypot(high - self.change, fall_margin),
        )

    @property
    def smallest_failing_increase(self) -> float:
        """The smallest change that would have failed, given the errors of this comparison."""
        return max(self.threshold, self.change - self.bounds.low)

    @property
    def detectable_increase(self) -> float:
        """The increase that the fits must reject for a pass."""
        return self._extend_threshold(self.tolerance.detectable_multiple)

    @property
    def status(self) -> Status:
        """The status if no more fits are made."""
        if self.change > self.threshold and self.bounds.low > 0:
            return "failed"
        is_within_threshold = self.change <= self.threshold
        if self.difference.detection_bound <= self.detectable_increase:
            return "passed" if is_within_threshold else "close"
        close_bound = self._extend_threshold(_CLOSE_TOLERANCE_MULTIPLE)
        if self.tolerance.is_fine or (
            is_within_threshold and self.difference.bounds.high <= close_bound
        ):
            return "close"
        return "unresolved"

    @property
    def is_improvement(self) -> bool:
        """Whether the term has decreased significantly, by more than its tolerance and row margin."""
        return self.bounds.high < 0 and -self.change > max(
            self.tolerance.amount, self.row_margins[0]
        )

    def _extend_threshold(self, multiple: float) -> float:
        """Return ``multiple`` tolerances, plus any excess of the row margin over the tolerance."""
        return self.threshold + (multiple - 1) * self.tolerance.amount


def build_delta(
    term: str,
    baseline: float,
    difference: FitDifference,
    tolerance: Tolerance,
    row_errors: RowErrorEstimator,
    alpha: float,
) -> BaselineDelta:
    """Return the delta of ``term``, with the row margins that apply under ``tolerance``."""
    row_margins = (0.0, 0.0)
    # No row margin can alter the verdict on a change that is clearly within the tolerance.
    is_small = max(difference.detection_bound, -difference.change) <= tolerance.amount
    if row_errors.has_other_rows:
        row_margins = row_errors.compute_margins(term, alpha)
    elif tolerance.is_fine and not is_small:
        row_margins = row_errors.compute_margins(term, _SAME_ROWS_ALPHA * alpha / ALPHA)
    return BaselineDelta(
        term=term,
        baseline=baseline,
        difference=difference,
        tolerance=tolerance,
        row_margins=row_margins,
        has_other_rows=row_errors.has_other_rows,
    )


def select_reported_delta(deltas: list[BaselineDelta]) -> BaselineDelta:
    """Return the one of a term's ``deltas`` that its check reports.

    That is the one with the lowest threshold of those that fail the test or, if none does, of all.
    """
    for status in ("failed", "unresolved"):
        matching_deltas = [delta for delta in deltas if delta.status == status]
        if matching_deltas:
            return min(matching_deltas, key=lambda delta: delta.threshold)
    return min(deltas, key=lambda delta: delta.threshold)
