"""The state of the test that is running, which code outside the ``bv`` fixture also updates."""

from dataclasses import dataclass

import pytest

from .unhandled_errors import UnhandledErrorTracker


@dataclass
class RunningTest:
    """The state of one attempt at a test, from its setup to its teardown.

    Attributes
    ----------
    error_tracker
        Records the errors of the test's ``bv`` calls and ``assert_*`` methods.
    has_run_analysis
        Whether the test has started an analysis, with the ``bv`` fixture or a plain function.
    has_passed_call
        Whether the call phase has ended without an exception.
    """

    error_tracker: UnhandledErrorTracker
    has_run_analysis: bool = False
    has_passed_call: bool = False


#: The key in the stash of a running item, and in the stash of the config for the current item.
RUNNING_TEST_KEY = pytest.StashKey[RunningTest]()


def start_test(item: pytest.Item) -> RunningTest:
    """Return the `RunningTest` of ``item``, creating it if necessary, and make it current."""
    if RUNNING_TEST_KEY not in item.stash:
        item.stash[RUNNING_TEST_KEY] = RunningTest(UnhandledErrorTracker(item))
    item.config.stash[RUNNING_TEST_KEY] = item.stash[RUNNING_TEST_KEY]
    return item.stash[RUNNING_TEST_KEY]


def finish_test(item: pytest.Item) -> None:
    """Discard the `RunningTest` of ``item``, so that a rerun starts with a new one."""
    for stash in (item.stash, item.config.stash):
        if RUNNING_TEST_KEY in stash:
            stash[RUNNING_TEST_KEY].error_tracker.close()
            del stash[RUNNING_TEST_KEY]


def get_error_tracker(item: pytest.Item) -> UnhandledErrorTracker:
    """Return the error tracker of the running test ``item``."""
    return start_test(item).error_tracker
