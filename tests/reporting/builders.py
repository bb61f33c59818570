"""Builders of the records that the reporting code reads."""

import copy

from pytest_bv._analyses.result_access import build_record, get_measurement
from pytest_bv._checks.check import FAILING_STATUSES
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._reporting.check_records import build_check_record
from pytest_bv._reporting.failure import format_failure


def make_interval(estimate, low, high):
    return {"estimate": estimate, "low": low, "high": high}


def make_checked_record(result, marker):
    """Return the record of the decomposition ``result``, with the checks of a limit ``marker``."""
    record = build_record(result)
    verdict = LimitVerdict(marker, get_measurement(result).primary)
    record["checks"] += map(build_check_record, verdict.build_checks())
    return record


def make_test_record(name, record):
    """Return the record of the test ``name``, which fails if a check of ``record`` does."""
    has_failed = any(check["status"] in FAILING_STATUSES for check in record["checks"])
    return {
        "test": f"tests/test_m.py::{name}",
        "outcome": "failed" if has_failed else "passed",
        "message": format_failure(record, "seed=") if has_failed else None,
        "results": [copy.deepcopy(record)],
    }


def make_run_record(tests):
    return {"seed": 0, "exit_status": 0, "remarks": [], "tests": tests}
