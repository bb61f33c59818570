"""Applies ``--bv-update`` and ``--bv-prune`` to the baseline files when the session finishes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .._baselines import files
from .._baselines.changes import BaselineChanges
from .._baselines.entries import build_call_keys
from .._errors import BVError
from .._reporting import run_messages
from .._reporting.guard_notes import format_removed_entry
from .outcomes import FinishedTest
from .payloads import resolve_portable_path
from .run_state import InventoryFindings


class BaselineUpdater:
    """Accumulates the changes to the baseline files under the rootdir ``root``, and saves them.

    Attributes
    ----------
    messages
        Lines for the terminal summary, which say what was recorded, pruned or kept.
    errors
        A message for each file that could not be found, read or written.
    """

    def __init__(self, root: Path) -> None:
        self.messages: list[str] = []
        self.errors: list[str] = []
        self._root = root
        self._changes_by_path = defaultdict[Path, BaselineChanges](BaselineChanges)

    @property
    def has_recorded(self) -> bool:
        """Whether any test recorded an entry."""
        return any(changes.recorded for changes in self._changes_by_path.values())

    @property
    def has_pruned(self) -> bool:
        """Whether `save_changes` removed any entry."""
        return any(changes.removed for changes in self._changes_by_path.values())

    def add_test(self, test: FinishedTest, *, prune: bool) -> None:
        """Add the entries that ``test`` recorded, if it passed.

        With ``prune``, also schedule the removal of its entries for calls that it did not make.
        """
        baseline = test.baseline
        if baseline is None or test.record["outcome"] != "passed":
            return
        if not baseline["recorded"] and not prune:
            return
        if not resolve_portable_path(baseline["module"], self._root).exists():
            self.errors.append(run_messages.format_missing_module(baseline["module"], self._root))
            return
        changes = self._get_changes(baseline["module"])
        if baseline["recorded"]:
            changes.recorded[baseline["test"]] = baseline["recorded"]
        # A skipped subtest may have omitted a call that still exists.
        if prune and test.is_complete:
            changes.completed_calls[baseline["test"]] = build_call_keys(baseline["names"])

    def add_obsolete_tests(self, findings: Sequence[InventoryFindings]) -> None:
        """Schedule the removal of the tests that are obsolete in the ``findings`` of every process.

        An entry is kept if its test may have been renamed to one that has no entry. Call this
        after `add_test`, so that the entries recorded in this run count.
        """
        if not findings:
            return
        self.errors += [error for finding in findings for error in finding["errors"]]
        obsolete_tests = set.intersection(*(set(finding["obsolete_tests"]) for finding in findings))
        unrecorded_tests = sorted(
            {
                (module, test_key)
                for finding in findings
                for module, test_key in finding["unrecorded_tests"]
                if test_key not in self._get_changes(module).recorded
            }
        )
        for module, test_key in sorted(obsolete_tests):
            candidates = self._find_rename_candidates(module, test_key, unrecorded_tests)
            if candidates:
                self.messages.append(
                    run_messages.format_kept_baseline((module, test_key), candidates[0])
                )
            else:
                self._get_changes(module).obsolete_tests.add(test_key)

    def save_changes(self) -> None:
        """Write each baseline file that has changes, and add to ``messages`` or ``errors``."""
        for path, changes in sorted(self._changes_by_path.items()):
            if not (changes.recorded or changes.completed_calls or changes.obsolete_tests):
                continue
            try:
                is_modified = files.update_baselines(path, changes.apply)
            except BVError as error:
                self.errors.append(str(error))
                continue
            entry_count = sum(map(len, changes.recorded.values()))
            if entry_count > 0:
                self.messages.append(
                    run_messages.format_recorded_baselines(
                        entry_count, path, self._root, is_modified=is_modified
                    )
                )
            for entry_label in map(format_removed_entry, changes.removed):
                self.messages.append(
                    run_messages.format_pruned_baseline(entry_label, path, self._root)
                )

    def _get_changes(self, module: str) -> BaselineChanges:
        """Return the pending changes to the baseline file of ``module``, a portable path."""
        module_path = resolve_portable_path(module, self._root)
        return self._changes_by_path[files.get_baseline_path(module_path)]

    def _find_rename_candidates(
        self, module: str, test_key: str, unrecorded_tests: list[tuple[str, str]]
    ) -> list[tuple[str, str]]:
        """Return the ``unrecorded_tests`` that may be ``module::test_key`` under a new id.

        A candidate shares the module or the test key. If the module has been deleted, any
        unrecorded test is a candidate.
        """
        candidates = [
            (other_module, other_key)
            for other_module, other_key in unrecorded_tests
            if other_module == module or other_key == test_key
        ]
        if not candidates and not resolve_portable_path(module, self._root).exists():
            return unrecorded_tests
        return candidates
