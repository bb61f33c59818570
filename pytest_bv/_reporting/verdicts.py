"""A check's record as short table text, rounded so that its numbers agree with its status."""

from collections.abc import Iterable

from .._checks.check import divide_change_by_tolerance
from . import labels, number_format
from .records import CheckRecord, SubsetRecord

#: The display text of each status, in order of decreasing severity.
_STATUS_LABELS = {
    "failed": "FAILED",
    "unresolved": "UNRESOLVED",
    "open": "not judged",
    "discarded": "not recorded",
    "recorded": "recorded",
    "close": "passed (close)",
    "passed": "passed",
}
#: The display text of each reason why a failing check did not fail its test.
_EXCUSE_LABELS = {"caught": "caught by the test", "expected": "as expected"}
_NO_CLEAR_RISE = "passed (no clear rise)"
_STATUS_EXPLANATIONS = {
    "UNRESOLVED": "the fits could not show that the guard holds, which fails the test",
    "not judged": "another failure stopped the fitting before this check was resolved",
    "passed (close)": "the estimate is within what is allowed, and its interval reaches over",
    _NO_CLEAR_RISE: "the change is over the tolerance, but within the error of the two runs",
}
#: A change of at least this multiple of the baseline is shown as an amount, not a percentage.
_MAX_PERCENTAGE_RATIO = 10
#: A passing change above this fraction of the baseline is shown beside the tolerance.
_LARGE_CHANGE_FRACTION = 0.1
#: The most decimals that are added to distinguish a change from its tolerance.
_MAX_EXTRA_DECIMALS = 3


def format_status(check: CheckRecord) -> str:
    """Return the display text of the status of ``check``, such as "passed (close)"."""
    if "excused" in check:
        return f"{check['status']}, {_EXCUSE_LABELS[check['excused']]}"
    if check["kind"] == "baseline" and check["status"] == "close" and exceeds_threshold(check):
        return _NO_CLEAR_RISE
    return _STATUS_LABELS[check["status"]]


def explain_statuses(status_labels: Iterable[str]) -> list[str]:
    """Return a legend line for each output of `format_status` that isn't self-explanatory."""
    used_labels = set(status_labels)
    return [
        f"{label}: {explanation}."
        for label, explanation in _STATUS_EXPLANATIONS.items()
        if label in used_labels
    ]


def sort_by_severity(checks: Iterable[CheckRecord]) -> list[CheckRecord]:
    """Return ``checks`` with failures first and passes last. The sort is stable."""
    statuses = list(_STATUS_LABELS)
    return sorted(checks, key=lambda check: statuses.index(check["status"]))


def format_subset(record: CheckRecord | SubsetRecord) -> str:
    """Return the label of a class or slice with its number of measured rows."""
    return f"{record['label']} ({labels.format_row_count(record['n_rows'] or 0)})"


def compute_tolerance_fraction(check: CheckRecord) -> float:
    """Return the change from the baseline as a fraction of the tolerance."""
    return divide_change_by_tolerance(check["change"], check["baseline"], check["limit"])


def get_displayed_limits(checks: Iterable[CheckRecord]) -> list[float | None]:
    """Return the limits that are shown beside an estimate. A baseline is shown as a change."""
    return [check["limit"] for check in checks if check["kind"] == "limit"]


def exceeds_threshold(check: CheckRecord) -> bool:
    """Return whether the point estimate is over its limit or tolerance, significantly or not."""
    if check["change"] is not None:
        return compute_tolerance_fraction(check) > 1
    if check["estimate"] is None or check["limit"] is None:
        return False
    return check["estimate"] > check["limit"]


def format_change(check: CheckRecord) -> str:
    """Return the change from the baseline, such as "+19%", or "" if ``check`` has none.

    A large change that passed is followed by the tolerance: "+40% of +60% allowed".
    """
    baseline = check["baseline"]
    change = check["change"]
    if baseline is None or change is None:
        return ""
    is_absolute = change != 0 and baseline <= abs(change) / _MAX_PERCENTAGE_RATIO

    def format_amount(amount: float, extra_decimals: int = 0) -> str:
        if is_absolute:
            sign = "+" if amount >= 0 else ""
            return sign + number_format.format_number(amount, 2 + extra_decimals)
        fraction = amount / baseline if baseline else 0
        return f"{fraction:+z.{extra_decimals}%}"

    if check["limit"] is None:
        return format_amount(change)
    tolerance = check["limit"] - baseline
    text = format_amount(change)
    if tolerance:
        # A change that rounds to its tolerance needs more digits.
        for decimals in range(_MAX_EXTRA_DECIMALS + 1):
            if format_amount(change, decimals) != format_amount(tolerance, decimals):
                text = format_amount(change, decimals)
                break
    if check["status"] == "passed" and change > _LARGE_CHANGE_FRACTION * baseline:
        return f"{text} of {format_amount(tolerance)} allowed"
    return text


def format_threshold(check: CheckRecord) -> str:
    """Return the limit of ``check`` in the loss's units, or its change from the baseline."""
    if check["baseline"] is None:
        if check["limit"] is None:
            return ""
        return number_format.format_limit(check["limit"], check["estimate"])
    if check["paired"]:
        return f"{format_change(check)} on the baseline's splits"
    return f"{format_change(check)} from {number_format.format_term(check['baseline'], 3)}"


def format_verdict(check: CheckRecord) -> str:
    """Return the threshold and the status of ``check``, such as "+19% from 1.00  FAILED"."""
    return f"{format_threshold(check)}  {format_status(check)}".strip()
