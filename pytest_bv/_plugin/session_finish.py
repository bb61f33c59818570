"""The end of a run: saves baselines, writes report files and assembles the terminal summary."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

import pytest

from .._reporting import run_messages, terminal, text
from .._reporting.files import write_report
from .._reporting.records import RunRecord, TestRecord
from .._reporting.suggestions import suggest_markers
from . import fit_cache
from .baseline_updates import BaselineUpdater
from .options import RUN_OPTIONS_KEY
from .outcomes import FinishedTest, build_collection_error_record, summarize_attempts
from .run_state import RunState

#: The exit statuses of a run that was not interrupted, and did not crash.
_COMPLETED_STATUSES = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


def finish_session(
    session: pytest.Session, state: RunState
) -> tuple[list[text.TerminalLine], RunRecord]:
    """Write the baselines and reports of ``state``. Return the summary's lines and the run's record.

    A file that can't be written sets the exit status of ``session`` to ``TESTS_FAILED``.
    """
    options = session.config.stash[RUN_OPTIONS_KEY]
    finished_tests = [
        summarize_attempts(nodeid, attempts)
        for nodeid, attempts in sorted(state.attempts_by_nodeid.items())
    ]
    test_records = _select_test_records(state, finished_tests)

    messages = fit_cache.format_cache_summary(
        attempt for attempts in state.attempts_by_nodeid.values() for attempt in attempts
    )
    if options.suggest:
        messages += suggest_markers(test_records)

    baseline_messages, errors = _update_baselines(session, state, finished_tests)
    messages += baseline_messages
    # The reports record the exit status, so a baseline error must set it first.
    _fail_session_on_errors(session, errors)

    run_record: RunRecord = {
        "seed": options.seed,
        "exit_status": int(session.exitstatus),
        "remarks": list(dict.fromkeys(errors)) or _explain_exit_status(session, test_records),
        "tests": test_records,
    }
    for path in options.reports:
        try:
            write_report(path, run_record)
        except OSError as error:
            errors.append(run_messages.format_write_error(path, error))
        else:
            messages.append(run_messages.format_written_report(path, session.config.rootpath))
    _fail_session_on_errors(session, errors)

    width = shutil.get_terminal_size().columns
    is_verbose = session.config.getoption("verbose", 0) > 0
    lines = terminal.render_summary(test_records, options.seed, width, is_verbose)
    lines += run_messages.render_messages(messages, errors)
    encoded_lines = [
        text.TerminalLine(text.encode_for_terminal(line), is_alert) for line, is_alert in lines
    ]
    return encoded_lines, run_record


def update_exit_status(session: pytest.Session, run_record: RunRecord) -> None:
    """Rewrite the reports of ``run_record``, if the exit status of ``session`` has since changed."""
    if run_record["exit_status"] == session.exitstatus:
        return
    run_record["exit_status"] = int(session.exitstatus)
    run_record["remarks"] = run_record["remarks"] or _explain_exit_status(
        session, run_record["tests"]
    )
    for path in session.config.stash[RUN_OPTIONS_KEY].reports:
        # The summary has already reported a path that can't be written.
        with suppress(OSError):
            write_report(path, run_record)


def _select_test_records(
    state: RunState, finished_tests: Sequence[FinishedTest]
) -> list[TestRecord]:
    """Return the records to report: collection errors, then tests with results or without a pass."""
    records = [
        build_collection_error_record(report)
        for _, report in sorted(state.collection_errors.items())
    ]
    for test in finished_tests:
        if test.record["results"] or test.record["outcome"] != "passed":
            records.append(test.record)
    return records


def _update_baselines(
    session: pytest.Session, state: RunState, finished_tests: Sequence[FinishedTest]
) -> tuple[list[str], list[str]]:
    """Record and prune baselines as the options request. Return the messages and the errors.

    Nothing is pruned after an interruption or a collection error, when tests may be missing.
    """
    options = session.config.stash[RUN_OPTIONS_KEY]
    is_run_complete = session.exitstatus in _COMPLETED_STATUSES and not state.collection_errors
    should_prune = options.prune and is_run_complete
    updater = BaselineUpdater(session.config.rootpath)
    for test in finished_tests:
        updater.add_test(test, prune=should_prune)
    if should_prune:
        updater.add_obsolete_tests(state.findings)
    updater.save_changes()

    messages = list(updater.messages)
    if options.prune and not updater.has_pruned:
        messages.append(run_messages.format_nothing_pruned(is_run_complete=is_run_complete))
    if options.update and not updater.has_recorded:
        messages.append(run_messages.NOTHING_RECORDED)
    return messages, updater.errors


def _fail_session_on_errors(session: pytest.Session, errors: Sequence[str]) -> None:
    """Set the exit status of a completed ``session`` to ``TESTS_FAILED`` if there are ``errors``."""
    if errors and session.exitstatus in _COMPLETED_STATUSES:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _explain_exit_status(session: pytest.Session, test_records: Sequence[TestRecord]) -> list[str]:
    """Return a remark if ``session`` stopped early, or failed outside ``test_records``.

    Without it, a report that lists only passing guards would look like a passing run.
    """
    if session.exitstatus == pytest.ExitCode.MAX_WARNINGS_ERROR:
        return [run_messages.RUN_FAILED_ELSEWHERE]
    if session.exitstatus not in _COMPLETED_STATUSES or session.shouldfail or session.shouldstop:
        return [run_messages.RUN_INCOMPLETE]
    has_failed_record = any(record["outcome"] == "failed" for record in test_records)
    if session.exitstatus == pytest.ExitCode.TESTS_FAILED and not has_failed_record:
        return [run_messages.RUN_FAILED_ELSEWHERE]
    return []
