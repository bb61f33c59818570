"""The result of checking one term against a limit or a baseline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from .._types import Status
from .findings import Finding
from .labels import SubsetDescriptor

#: The statuses that fail a test.
FAILING_STATUSES = ("failed", "unresolved")


@dataclass(frozen=True, kw_only=True)
class Check:
    """The status of one term, in all rows or in one class or slice, under one marker.

    Attributes
    ----------
    marker
        The marker as a user would write it, such as "max_variance(0.1)".
    subset
        The class or slice, or None for all rows.
    estimate
        The term's value, or None for a class or slice that could not be checked.
    limit
        The highest allowed value, in the loss's units. For a baseline, it is the recorded value
        plus the tolerance.
    baseline, change
        The recorded value, and the estimated change from it.
    is_paired
        Whether ``change`` is the difference between the initial fits of both runs, on the same
        training sets. It is then more precise than ``estimate - baseline``, and may differ from it.
    """

    kind: Literal["limit", "baseline"]
    marker: str
    term: str
    status: Status
    finding: Finding
    subset: SubsetDescriptor | None = None
    estimate: float | None = None
    limit: float | None = None
    baseline: float | None = None
    change: float | None = None
    is_paired: bool = False

    @property
    def is_failing(self) -> bool:
        return self.status in FAILING_STATUSES

    @property
    def tolerance_fraction(self) -> float:
        """The change from the baseline, as a fraction of the tolerance."""
        return divide_change_by_tolerance(self.change, self.baseline, self.limit)


def divide_change_by_tolerance(
    change: float | None, baseline: float | None, limit: float | None
) -> float:
    """Return ``change / (limit - baseline)``, in which None counts as 0.

    With a tolerance of 0, the result is infinite for an increase and 0 otherwise.
    """
    change = change or 0.0
    tolerance = (limit or 0.0) - (baseline or 0.0)
    if tolerance:
        return change / tolerance
    return math.inf if change > 0 else 0.0


def has_failed_check(checks: Iterable[Check]) -> bool:
    """Return whether any of ``checks`` has the status "failed", which stops the fitting."""
    return any(check.status == "failed" for check in checks)


def mark_unresolved_as_open(checks: Iterable[Check]) -> list[Check]:
    """Return ``checks`` with the status "open" in place of "unresolved".

    This applies when another failure stopped the fitting, since more fits might have resolved them.
    """
    return [
        replace(check, status="open") if check.status == "unresolved" else check for check in checks
    ]
