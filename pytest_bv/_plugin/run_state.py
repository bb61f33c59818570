"""The data that the main process accumulates during a run, for use when the session finishes."""

from dataclasses import dataclass, field
from typing import TypedDict

import pytest

#: The reports of one attempt at one test: its setup, call, subtests and teardown.
type Attempt = list[pytest.TestReport]


class InventoryFindings(TypedDict):
    """What one process observed for ``--bv-prune`` when it collected tests.

    A test is identified by the portable path of its module, and its key within that module.

    Attributes
    ----------
    obsolete_tests
        Tests that have a baseline entry and no longer exist.
    unrecorded_tests
        Tests that have a ``bv_baseline`` marker and no entry.
    errors
        A message for each baseline file that could not be read.
    """

    obsolete_tests: list[tuple[str, str]]
    unrecorded_tests: list[tuple[str, str]]
    errors: list[str]


@dataclass
class RunState:
    """The reports and findings of a run so far.

    Attributes
    ----------
    attempts_by_nodeid
        The finished attempts at each test that concerns the plugin. There are several under
        ``--dist each``. An attempt that was rerun is dropped.
    collection_errors
        The failed collection reports, by node id.
    findings
        With ``--bv-prune``, one item for each process that collected tests.
    """

    attempts_by_nodeid: dict[str, list[Attempt]] = field(default_factory=dict)
    collection_errors: dict[str, pytest.CollectReport] = field(default_factory=dict)
    findings: list[InventoryFindings] = field(default_factory=list)


#: In the stash of the main process's config. An xdist worker has none.
RUN_STATE_KEY = pytest.StashKey[RunState]()
#: The key of a worker's `InventoryFindings` in xdist's ``workeroutput``.
WORKER_FINDINGS_KEY = "pytest_bv_findings"
