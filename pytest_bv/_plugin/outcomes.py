"""Builds a test's record for the summary and the report files from pytest's reports."""

from collections.abc import Sequence
from typing import NamedTuple

import pytest

from .._checks.check import FAILING_STATUSES
from .._reporting import run_messages, summary
from .._reporting.records import Record, TestRecord
from .foreign_errors import ERROR_TYPE_ATTRIBUTE
from .options import MODEL_ERROR_ATTRIBUTE
from .payloads import BaselinePayload, Payload, read_payload
from .run_state import Attempt

#: The outcome of a test that ran on several xdist workers is the first of these that any had.
_OUTCOME_PRECEDENCE = ("failed", "xfailed", "passed", "skipped")


class FinishedTest(NamedTuple):
    """The record of a test, and its use of baselines.

    ``is_complete`` means that every phase and subtest passed, on every worker that ran the test.
    """

    record: TestRecord
    baseline: BaselinePayload | None
    is_complete: bool


def summarize_attempts(nodeid: str, attempts: Sequence[Attempt]) -> FinishedTest:
    """Return the result of the test ``nodeid``, from the worst of its ``attempts``."""
    reports = min(attempts, key=lambda attempt: _OUTCOME_PRECEDENCE.index(_get_outcome(attempt)))
    outcome = _get_outcome(reports)
    payload = _read_last_payload(reports)
    results = payload["results"] if payload else []
    _reconcile_checks(results, outcome, any(map(_is_xfailed, reports)))
    message = next((_get_failure_message(report) for report in reports if _is_failed(report)), None)
    return FinishedTest(
        record={"test": nodeid, "outcome": outcome, "message": message, "results": results},
        baseline=payload["baseline"] if payload else None,
        is_complete=all(report.passed for attempt in attempts for report in attempt),
    )


def build_collection_error_record(report: pytest.CollectReport) -> TestRecord:
    """Return a failed record for the collector of ``report``, with a line about its error."""
    cause = getattr(report, ERROR_TYPE_ATTRIBUTE, None)
    if cause is None:
        cause = _get_failure_message(report).strip().partition("\n")[0]
    message = run_messages.format_collection_error(cause)
    return {"test": report.nodeid, "outcome": "failed", "message": message, "results": []}


def _read_last_payload(reports: Attempt) -> Payload | None:
    """Return the payload of the last of ``reports`` that has one. It includes the earlier ones."""
    for report in reversed(reports):
        payload = read_payload(report)
        if payload is not None:
            return payload
    return None


def _reconcile_checks(results: list[Record], outcome: str, has_xfail: bool) -> None:
    """Update the checks in ``results`` whose status disagrees with the test's ``outcome``.

    A recording is discarded unless the test passed. A failing check in a test that did not fail
    was expected if the test or a subtest ``has_xfail``, and otherwise caught by the test.
    """
    for check in summary.collect_checks(results):
        if check["status"] == "recorded" and outcome != "passed":
            check["message"] = run_messages.DISCARDED_RECORDING
            check["status"] = "discarded"
        elif check["status"] in FAILING_STATUSES and outcome != "failed":
            check["excused"] = "expected" if has_xfail else "caught"


def _get_failure_message(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Return the message of the failed ``report``, or only the type of a foreign exception."""
    error_type = getattr(report, ERROR_TYPE_ATTRIBUTE, None)
    if error_type is not None:
        is_model_error = hasattr(report, MODEL_ERROR_ATTRIBUTE)
        return run_messages.format_foreign_error(error_type, is_model_error=is_model_error)
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(getattr(crash, "message", report.longrepr))


def _is_failed(report: pytest.TestReport) -> bool:
    """Return whether ``report`` is a failure, including one that pytest-rerunfailures retried."""
    return report.outcome in ("failed", "rerun")


def _is_xfailed(report: pytest.TestReport) -> bool:
    return report.skipped and hasattr(report, "wasxfail")


def _get_outcome(reports: Attempt) -> str:
    """Return the outcome of one attempt, as an item of `_OUTCOME_PRECEDENCE`."""
    if any(map(_is_failed, reports)):
        return "failed"
    # Only the report of a subtest has a context. Its skip or xfail doesn't apply to its test.
    own_reports = [report for report in reports if not hasattr(report, "context")]
    if any(map(_is_xfailed, own_reports)):
        return "xfailed"
    if any(report.skipped for report in own_reports):
        return "skipped"
    return "passed"
