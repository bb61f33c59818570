"""The hooks and fixtures of the pytest plugin.

pytest loads this module in every run, so it imports no scientific library. The implementation is
imported when a test or an option first needs it.
"""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from . import collection_tree, foreign_errors, host, options, running_test

if TYPE_CHECKING:
    from .._analyses.result import Decomposition
    from .calls import CallRunner
    from .fixture import BVFixture

#: In the stash of an item whose ``bv`` fixture has been set up.
_RUNNER_KEY: pytest.StashKey[CallRunner] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the command-line options and ini keys."""
    options.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    """Register the markers, parse the options, and register the plugin objects that they need."""
    for name, description in options.MARKER_DESCRIPTIONS.items():
        config.addinivalue_line("markers", name + description)
    run_options = options.parse_options(config)
    config.stash[options.RUN_OPTIONS_KEY] = run_options
    host.install_host(config)
    if run_options.prune:
        from .baseline_inventory import BaselineInventory

        config.pluginmanager.register(BaselineInventory(config))
    is_xdist_worker = hasattr(config, "workerinput")
    if not is_xdist_worker:
        from .session import SessionRecorder

        config.pluginmanager.register(SessionRecorder(config))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Record the children of each module and class, before any of them is deselected."""
    report = yield
    if report.passed and isinstance(collector, pytest.Module | pytest.Class):
        collector.stash[collection_tree.CHILDREN_KEY] = list(report.result)
    excinfo = getattr(getattr(report, "call", None), "excinfo", None)
    if report.failed and excinfo is not None:
        foreign_errors.mark_foreign_error(report, excinfo.value)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    """Start tracking the errors of ``item`` before its fixtures run."""
    __tracebackhide__ = True
    running_test.start_test(item)
    yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Fail ``item`` on a deferred verdict, an unhandled error or a marker that checked nothing."""
    __tracebackhide__ = True
    state = running_test.start_test(item)
    if _RUNNER_KEY in item.stash:
        item.stash[_RUNNER_KEY].enforce_deferred()
    yield
    # The test function may have requested the fixtures, or added markers.
    runner = item.stash.get(_RUNNER_KEY, None)
    if runner is not None:
        runner.enforce_deferred()
    state.error_tracker.raise_unhandled()
    has_marker = any(mark.name in options.MARKER_DESCRIPTIONS for mark in item.iter_markers())
    if runner is not None or has_marker:
        from .marker_usage import fail_on_unused_markers

        fail_on_unused_markers(item, None if runner is None else runner.applied_markers)
    state.has_passed_call = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    """Raise any unhandled error of work that ran until teardown, and release the item's state."""
    __tracebackhide__ = True
    try:
        yield
        # A fixture's executor can run a job after the test function has returned.
        state = item.stash.get(running_test.RUNNING_TEST_KEY, None)
        if state is not None and state.has_passed_call:
            state.error_tracker.raise_unhandled()
    finally:
        running_test.finish_test(item)
        # A rerun needs a new runner, and the results' arrays need not outlive the test.
        if _RUNNER_KEY in item.stash:
            del item.stash[_RUNNER_KEY]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Trim the traceback of an input or model error, and attach the test's results to its report."""
    excinfo = call.excinfo
    # No pytest-bv exception can exist until the module that defines them has been imported.
    if excinfo is not None and "pytest_bv._errors" in sys.modules:
        from . import tracebacks

        short_message = None
        if not item.config.getoption("fulltrace", False):
            short_message = tracebacks.trim_traceback(excinfo)
        report = yield
        if short_message is not None and report.failed:
            report.longrepr = short_message
        if tracebacks.is_model_error(excinfo.value):
            setattr(report, options.MODEL_ERROR_ATTRIBUTE, excinfo.typename)
    else:
        report = yield
    # For a unittest.TestCase, another implementation of this hook has only now set excinfo.
    if call.excinfo is not None and report.failed:
        foreign_errors.mark_foreign_error(report, call.excinfo.value)
    if _RUNNER_KEY in item.stash and (call.when == "call" or report.failed):
        item.stash[_RUNNER_KEY].attach_to_report(report)
    return report


@pytest.fixture(scope="session")
def bv_seed(pytestconfig: pytest.Config) -> int:
    """The run's seed, for a decomposition that is made outside the `bv` fixture."""
    return pytestconfig.stash[options.RUN_OPTIONS_KEY].seed


@pytest.fixture
def bv(request: pytest.FixtureRequest) -> BVFixture:
    """Decomposes a model, as ``bv(model, X, y)``, and checks it against the test's markers."""
    from .calls import CallRunner
    from .fixture import BVFixture

    runner = CallRunner(request.node)
    request.node.stash[_RUNNER_KEY] = runner
    return BVFixture(runner)


@pytest.fixture
def bv_result(
    request: pytest.FixtureRequest, bv: BVFixture, bv_model: object, bv_data: object
) -> Decomposition:
    """The decomposition of your ``bv_model`` on your ``bv_data``, checked against the markers."""
    from .fixture import decompose_fixture_values

    return decompose_fixture_values(request.node.stash[_RUNNER_KEY], bv_model, bv_data)
