"""The hooks of the main process, which gather test reports. It is imported in every run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

from .options import MARKER_DESCRIPTIONS, PAYLOAD_ATTRIBUTE, RUN_OPTIONS_KEY, WORKER_SEED_KEY
from .run_state import RUN_STATE_KEY, WORKER_FINDINGS_KEY, Attempt, RunState

#: The phase that xdist gives to the report of a test whose worker crashed.
_WORKER_CRASH_PHASE = "???"
#: The options of pytest that start a session and call no test, so that it has nothing to report.
_LISTING_OPTIONS = (
    "cacheshow",
    "collectonly",
    "setuponly",
    "show_fixtures_per_test",
    "showfixtures",
)


class SessionRecorder:
    """A pytest plugin that fills the `RunState` of ``config``, and prints the run's summary."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = config.stash[RUN_OPTIONS_KEY]
        self._state = config.stash.setdefault(RUN_STATE_KEY, RunState())
        #: The attempts that have not finished, by node id and xdist worker.
        self._open_attempts: dict[tuple[str, object], Attempt] = {}
        self._summary_lines: Sequence[tuple[str, bool]] = []
        self._update_reports: Callable[[], None] | None = None

    @property
    def _is_listing(self) -> bool:
        return any(self._config.getoption(name, False) for name in _LISTING_OPTIONS)

    def pytest_sessionstart(self) -> None:
        """Delete old report files, which a killed run would otherwise appear to have written."""
        if self._is_listing:
            return
        for path in self._options.reports:
            with suppress(OSError):
                path.unlink()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Send the run's seed to the xdist worker ``node``."""
        node.workerinput[WORKER_SEED_KEY] = self._options.seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Receive the ``--bv-prune`` findings of the xdist worker ``node``."""
        findings = getattr(node, "workeroutput", {}).get(WORKER_FINDINGS_KEY)
        if findings is not None:
            self._state.findings.append(findings)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Record ``report`` if it is a collection error."""
        if report.failed:
            self._state.collection_errors[report.nodeid] = report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Add ``report`` to its attempt, and record the attempt after its teardown or a crash."""
        key = (report.nodeid, getattr(report, "node", None))
        if report.when == "setup":
            self._open_attempts[key] = []
        attempt = self._open_attempts.setdefault(key, [])
        attempt.append(report)
        has_crashed = str(report.when) == _WORKER_CRASH_PHASE
        if not has_crashed and report.when != "teardown":
            return
        del self._open_attempts[key]
        earlier_attempts = self._state.attempts_by_nodeid.get(report.nodeid, [])
        # A crash report does not say whether the test had a guard, so it is always recorded.
        if has_crashed or earlier_attempts or any(map(_concerns_plugin, attempt)):
            final_attempts = [earlier for earlier in earlier_attempts if not _was_rerun(earlier)]
            self._state.attempts_by_nodeid[report.nodeid] = [*final_attempts, attempt]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Write baselines and reports, if any test or option has used the plugin."""
        if self._is_listing:
            return
        options = self._options
        if self._state.attempts_by_nodeid or options.reports or options.prune or options.update:
            from .session_finish import finish_session, update_exit_status

            self._summary_lines, run_record = finish_session(session, self._state)
            self._update_reports = partial(update_exit_status, session, run_record)

    def pytest_unconfigure(self) -> None:
        """Correct the reports' exit status, which ``--max-warnings`` sets after the summary."""
        if self._update_reports is not None:
            self._update_reports()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print the plugin's section of the terminal summary, if it has any lines."""
        if self._summary_lines:
            terminalreporter.section("bias and variance")
            for line, is_alert in self._summary_lines:
                terminalreporter.line(line, red=is_alert)


def _concerns_plugin(report: pytest.TestReport) -> bool:
    """Return whether ``report`` has results, or is of a marked test that did not pass."""
    if hasattr(report, PAYLOAD_ATTRIBUTE):
        return True
    return not report.passed and any(name in report.keywords for name in MARKER_DESCRIPTIONS)


def _was_rerun(attempt: Attempt) -> bool:
    """Return whether pytest-rerunfailures has superseded ``attempt``."""
    return any(str(report.outcome) == "rerun" for report in attempt)
