"""The rows of the summary table, one per guard, which the terminal and the reports share."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._checks.check import FAILING_STATUSES
from . import summary, verdicts
from .labels import get_term_label
from .number_format import (
    count_significant_digits,
    format_estimate,
    format_interval,
    format_term,
    get_total_estimate,
)
from .records import (
    CheckRecord,
    DecompositionRecord,
    IntervalRecord,
    Record,
    TestRecord,
    get_guarded_decomposition,
)
from .tables import format_term_estimate

#: The headers of `SummaryRow.term_cells`.
TERM_HEADERS = ("bias² + noise", "variance", "total", "fits")
#: The maximum number of characters of an exception's message in a row.
_MAX_MESSAGE_LENGTH = 50


class SummaryRow(NamedTuple):
    """One guard's verdict on one call, or the result of a call or a test that has no guard.

    Attributes
    ----------
    module, name
        The path of the test's module, and the name of the test and its call.
    loss
        The label of the loss.
    term_cells, term_phrase
        The call's terms, as cells under `TERM_HEADERS` and as one phrase.
    repeats_terms
        Whether an earlier row has the same terms.
    guard, finding, verdict
        The marker as text, its estimate against its threshold, and the status.
    is_failure
        Whether the row is a reason why its test failed.
    is_routine
        Whether the row is a clear pass or an unguarded result, which a long table omits.
    """

    module: str
    name: str
    loss: str = ""
    term_cells: tuple[str, ...] = ("",) * len(TERM_HEADERS)
    term_phrase: str = ""
    repeats_terms: bool = False
    guard: str = ""
    finding: str = ""
    verdict: str = ""
    is_failure: bool = False
    is_routine: bool = False


def build_run_rows(tests: Sequence[TestRecord]) -> list[SummaryRow]:
    """Build the rows of all ``tests``, with those of failed tests first."""
    sorted_tests, _ = summary.sort_and_count_outcomes(tests)
    return [row for test in sorted_tests for row in build_test_rows(test)]


def build_test_rows(test: TestRecord) -> list[SummaryRow]:
    """Build the rows of ``test``, failures first.

    If the test didn't pass and no guard accounts for that, an extra first row gives its outcome
    and the start of its message.
    """
    rows = [
        row
        for title, record in summary.iter_titled_results(test)
        for row in _iter_result_rows(title, record)
    ]
    rows.sort(key=lambda row: not row.is_failure)
    outcome = test["outcome"]
    if outcome == "passed" or any(row.is_failure for row in rows):
        return rows
    first_line = (test["message"] or "").strip().partition("\n")[0].removeprefix("pytest_bv.")
    outcome_row = SummaryRow(
        *summary.split_title(test["test"]),
        finding=textwrap.shorten(first_line, _MAX_MESSAGE_LENGTH, placeholder="..."),
        verdict=outcome.upper() if outcome == "failed" else outcome,
        is_failure=outcome == "failed",
    )
    return [outcome_row, *(row._replace(is_routine=False) for row in rows)]


def get_check_interval(check: CheckRecord, decomposition: DecompositionRecord) -> IntervalRecord:
    """Look up the estimate that ``check`` judged, with its interval, in ``decomposition``.

    The interval is unbounded if the decomposition doesn't have that term.
    """
    if "figure" in check:
        return check["figure"]
    if check["per"]:
        matching_terms = (
            subset["terms"]
            for subset in decomposition["subsets"]
            if (subset["per"], subset["label"]) == (check["per"], check["label"])
        )
        terms = next(matching_terms, {})
    else:
        terms = (decomposition["reference"] or {}) | decomposition["terms"]
    return terms.get(check["term"], {"estimate": check["estimate"] or 0, "low": None, "high": None})


def format_check_estimate(check: CheckRecord, decomposition: DecompositionRecord) -> str:
    """Format the estimate that ``check`` judged, or return "" if it has none."""
    if check["estimate"] is None:
        return ""
    interval = get_check_interval(check, decomposition)
    return format_estimate(interval, verdicts.get_displayed_limits([check]))


def _iter_result_rows(title: str, record: Record) -> Iterator[SummaryRow]:
    """Yield a row for each guard on ``record``, and one for any result that no guard reports."""
    row = SummaryRow(*summary.split_title(title))
    checks_by_guard = defaultdict[str, list[CheckRecord]](list)
    if record["kind"] == "curve":
        row = row._replace(loss=record["loss_label"])
    decomposition = get_guarded_decomposition(record)
    if decomposition is not None:
        row = _add_terms(row, decomposition)
        for check in verdicts.sort_by_severity(decomposition["checks"]):
            checks_by_guard[check["guard"]].append(check)
        for checks in checks_by_guard.values():
            yield _add_verdict(row, checks, decomposition)
            row = row._replace(repeats_terms=True)
    finding = _format_analysis_finding(record)
    if finding or not checks_by_guard:
        yield row._replace(finding=finding, verdict="measured", is_routine=True)


def _format_analysis_finding(record: Record) -> str:
    """Format the main result of ``record`` other than its terms, or "" for a decomposition."""
    if record["kind"] == "curve":
        return f"least total at {record['parameter']}={record['values'][record['best']]}"
    if record["kind"] == "comparison":
        # The last term is the total, or the variance if the rows are unlabelled.
        term, difference = list(record["differences"].items())[-1]
        sign = "+" if difference["estimate"] >= 0 else ""
        estimate = format_estimate(difference, signed=True)
        total = get_total_estimate(record["candidate"]["terms"])
        bounds = format_interval(difference, signed=True, total=total)
        return f"{term} {sign}{estimate} ({bounds}) on the incumbent"
    if record["kind"] == "variance_sources":
        sources = ", ".join(
            f"{source} {format_estimate(interval)}"
            for source, interval in record["sources"].items()
        )
        return f"variance from {sources}"
    if record["kind"] == "diversity":
        return f"diversity {format_estimate(record['terms']['diversity'], signed=True)}"
    return ""


def _add_terms(row: SummaryRow, decomposition: DecompositionRecord) -> SummaryRow:
    """Return ``row`` with the loss and the terms of ``decomposition``."""
    terms = decomposition["terms"]
    estimates = {term: format_term_estimate(term, terms, decomposition["checks"]) for term in terms}
    term_cells = (
        " + ".join(estimates[term] for term in ("bias", "noise") if term in estimates),
        estimates.get("variance", ""),
        estimates.get("total", ""),
        str(decomposition["n_fits"]),
    )
    term_phrase = ", ".join(
        f"{get_term_label(term, terms, decomposition['split'])} {estimate}"
        for term, estimate in estimates.items()
    )
    return row._replace(
        loss=decomposition["loss_label"], term_cells=term_cells, term_phrase=term_phrase
    )


def _add_verdict(
    row: SummaryRow, checks: Sequence[CheckRecord], decomposition: DecompositionRecord
) -> SummaryRow:
    """Return ``row`` with the verdict of one guard, whose ``checks`` are sorted by severity."""
    worst_check = checks[0]
    status = worst_check["status"]
    is_failing = status in FAILING_STATUSES
    same_status_checks = [check for check in checks if check["status"] == status]
    if worst_check["kind"] == "baseline":
        worst_check = max(same_status_checks, key=verdicts.compute_tolerance_fraction)

    if status in ("recorded", "discarded"):
        finding = ", ".join(_format_recording(check, decomposition) for check in same_status_checks)
    elif all(check["change"] == 0 for check in checks):
        finding = "no change from baseline"
    else:
        finding = _format_check_finding(worst_check, decomposition)
        if is_failing and len(same_status_checks) > 1:
            finding += f", and {len(same_status_checks) - 1:,} more"
    return row._replace(
        guard=worst_check["guard"],
        finding=finding,
        verdict=verdicts.format_status(worst_check),
        is_failure=is_failing and "excused" not in worst_check,
        is_routine=status == "passed" or (status == "recorded" and not worst_check["change"]),
    )


def _format_check_finding(check: CheckRecord, decomposition: DecompositionRecord) -> str:
    """Format the estimate of ``check`` against its limit, or its change from the baseline."""
    term_label = get_term_label(check["term"], decomposition["terms"], decomposition["split"])
    location = f" in {check['per']} {verdicts.format_subset(check)}" if check["per"] else ""
    if check["estimate"] is None:
        return f"can't be checked{location}"
    if check["baseline"] is not None:
        return f"{term_label} {verdicts.format_change(check)} on baseline{location}"
    if check["limit"] is None:
        return "not comparable with its baseline"
    relation = ">" if verdicts.exceeds_threshold(check) else "≤"
    if check["status"] in ("unresolved", "open"):
        relation = f"is not clearly {relation}"
    estimate = format_check_estimate(check, decomposition)
    return f"{term_label} {estimate} {relation} {verdicts.format_threshold(check)}{location}"


def _format_recording(check: CheckRecord, decomposition: DecompositionRecord) -> str:
    """Format the term that ``check`` records, as "old → new" if it replaces another baseline."""
    term_label = get_term_label(check["term"], decomposition["terms"], decomposition["split"])
    new_value = format_check_estimate(check, decomposition)
    if not check["change"] or check["baseline"] is None:
        return f"{term_label} {new_value}"
    digit_count = count_significant_digits(get_check_interval(check, decomposition))
    old_value = format_term(check["baseline"], digit_count)
    return f"{term_label} {old_value} → {new_value} ({verdicts.format_change(check)})"
