"""The wording of the notes that guards add to a result, and of pruned baseline entries."""

from collections.abc import Sequence
from typing import assert_never

from .._checks.findings import OutdatedEstimator
from .._checks.labels import SubsetDescriptor
from .._checks.notes import (
    ChangesSinceBaseline,
    DetectableIncreases,
    ImpreciseRecording,
    InconclusiveSubsets,
    IncreaseAttributed,
    IncreaseWithinRowError,
    Note,
    PossibleLeak,
    RecordedSubsetsUnchecked,
    RemovedEntry,
    SlicesNotRecorded,
    SubsetsExcluded,
    TermImproved,
    UncertainOverlapCorrection,
)
from . import baseline_notes, labels
from .check_messages import UPDATE_COMMAND, describe_term, format_outdated_estimator
from .text import join_truncated
from .variance_notes import format_kappa_note

#: The maximum number of recorded classes or slices that one note names.
_MAX_NAMED_SUBSETS = 10


def format_note(note: Note) -> str:
    """Return ``note`` as one or two sentences."""
    match note:
        case SubsetsExcluded():
            return f"{note.marker} leaves out {_list_subsets(note.subsets)}."
        case UncertainOverlapCorrection():
            return f"For the {note.term}: {format_kappa_note(note.caveat)}"
        case ChangesSinceBaseline():
            return baseline_notes.format_changes(note)
        case IncreaseAttributed():
            return baseline_notes.format_attribution(note)
        case IncreaseWithinRowError():
            return baseline_notes.format_explained_increases(note)
        case DetectableIncreases():
            return baseline_notes.format_detectable_increases(note)
        case ImpreciseRecording():
            return baseline_notes.format_imprecise_recording(note)
        case PossibleLeak():
            return baseline_notes.format_possible_leak(note)
        case TermImproved():
            return (
                f"Clearly improved on the baseline: {describe_term(note.term)}. If nothing else "
                f"got worse, run {UPDATE_COMMAND} to record the improvement."
            )
        case OutdatedEstimator():
            return format_outdated_estimator(note)
        case SlicesNotRecorded():
            return f"The baseline holds no slices. To guard them too, run {UPDATE_COMMAND}."
        case RecordedSubsetsUnchecked():
            names = [f"{per} {label}" for per, label in note.keys]
            return f"In the baseline, and not checked: {join_truncated(names, _MAX_NAMED_SUBSETS)}."
        case InconclusiveSubsets():
            return (
                f"No rise is clear in the {' or '.join(note.terms)} of "
                f"{_list_subsets(note.subsets)}, but the baseline can't rule one out."
            )
        case _:
            assert_never(note)


def format_removed_entry(entry: RemovedEntry) -> str:
    """Return the test of a pruned ``entry``, with the call if the test keeps other entries."""
    if entry.call is None:
        return entry.test
    if isinstance(entry.call, int):
        return f"{entry.test} (call {entry.call + 1})"
    return f"{entry.test} ({entry.call!r})"


def _list_subsets(subsets: Sequence[SubsetDescriptor]) -> str:
    """Return the labels and row counts of ``subsets``, which are all classes or all slices."""
    row_counts = {subset.label: subset.row_count for subset in subsets}
    return labels.format_subset_list(subsets[0].per, row_counts)
