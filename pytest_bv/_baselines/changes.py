"""The changes that one pytest run makes to a baseline file."""

from collections.abc import Collection
from dataclasses import dataclass, field

from .._checks.notes import RemovedEntry
from .entries import CallKey, index_entries_by_call
from .schema import EntriesByTest


@dataclass
class BaselineChanges:
    """The entries to add to one file, and those to remove from it.

    Attributes
    ----------
    recorded
        New entries, which replace those of the same calls.
    completed_calls
        For each test that ran to its end, the calls that it made. Its other entries are removed.
    obsolete_tests
        Tests whose entries are all removed.
    removed
        The entries that `apply` has removed.
    """

    recorded: EntriesByTest = field(default_factory=dict)
    completed_calls: dict[str, list[CallKey]] = field(default_factory=dict)
    obsolete_tests: set[str] = field(default_factory=set)
    removed: list[RemovedEntry] = field(default_factory=list)

    def apply(self, stored: EntriesByTest) -> EntriesByTest:
        """Return the ``stored`` entries with these changes, and list the removals in `removed`."""
        updated = {}
        for test in sorted(stored.keys() | self.recorded.keys()):
            entries = index_entries_by_call(stored.get(test, []))
            entries |= index_entries_by_call(self.recorded.get(test, []))
            kept_calls = self._get_kept_calls(test, entries)
            kept_entries = [entry for call, entry in entries.items() if call in kept_calls]
            if kept_entries:
                updated[test] = kept_entries
                self.removed += [
                    RemovedEntry(test, call) for call in entries if call not in kept_calls
                ]
            elif entries:
                self.removed.append(RemovedEntry(test, None))
        return updated

    def _get_kept_calls(self, test: str, all_calls: Collection[CallKey]) -> Collection[CallKey]:
        """Return the calls of ``test`` whose entries stay: ``all_calls``, unless it is pruned."""
        if test in self.completed_calls:
            return self.completed_calls[test]
        return [] if test in self.obsolete_tests else all_calls
