"""Conversion of a check to the record that reports display and serialize."""

from .._checks.check import Check
from .._checks.findings import LimitFinding
from .._checks.labels import format_label
from .._types import TERMS
from .check_messages import format_check_message
from .records import CheckRecord, build_interval_record


def build_check_record(check: Check) -> CheckRecord:
    """Return ``check`` as JSON-compatible data, including its message."""
    subset = check.subset
    record: CheckRecord = {
        "kind": check.kind,
        "guard": check.marker,
        "term": check.term,
        "per": None if subset is None else subset.per,
        "label": None if subset is None else format_label(subset.label),
        "n_rows": None if subset is None else subset.row_count,
        "estimate": check.estimate,
        "limit": check.limit,
        "baseline": check.baseline,
        "change": check.change,
        "paired": check.is_paired,
        "status": check.status,
        "message": format_check_message(check),
    }
    # A decomposition's record has no interval for the churn of a slice, or for another quantile.
    if check.term not in TERMS and isinstance(check.finding, LimitFinding):
        assert check.estimate is not None
        record["figure"] = build_interval_record(check.estimate, *check.finding.interval)
    return record
