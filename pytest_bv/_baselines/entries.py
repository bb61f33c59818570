"""Finding the baseline entry of a call and a loss, and combining the entries of a call."""

from collections.abc import Iterable, Sequence
from itertools import count

from .schema import BaselineEntry

#: Identifies a call within a test: its name or, without one, its index among the unnamed calls.
type CallKey = str | int


def build_call_keys(names: Iterable[str | None]) -> list[CallKey]:
    """Return the key of each call of a test, given their ``names`` in order."""
    unnamed_indices = count()
    return [next(unnamed_indices) if name is None else name for name in names]


def index_entries_by_call(entries: list[BaselineEntry]) -> dict[CallKey, BaselineEntry]:
    """Return the ``entries`` of one test, keyed by call."""
    call_keys = build_call_keys(entry["name"] for entry in entries)
    return dict(zip(call_keys, entries, strict=True))


def index_entries_by_loss(entry: BaselineEntry) -> dict[str, BaselineEntry]:
    """Return a call's ``entry`` and those in its "other_losses", keyed by loss name."""
    loss_entries = [*entry.get("other_losses", []), entry]
    return {loss_entry["loss"]: loss_entry for loss_entry in loss_entries}


def combine_loss_entries(loss_entries: Sequence[BaselineEntry]) -> BaselineEntry:
    """Return a call's entry as files store it: the first loss, with the rest in "other_losses"."""
    first_entry, *other_entries = loss_entries
    entry = first_entry.copy()
    if other_entries:
        entry["other_losses"] = other_entries
    return entry
