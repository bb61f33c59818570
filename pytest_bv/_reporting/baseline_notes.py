"""The wording of the notes on what changed since a baseline, and on what it can detect."""

import math
from collections.abc import Iterable

from .._checks.notes import (
    ChangesSinceBaseline,
    DetectableIncreases,
    ImpreciseRecording,
    IncreaseAttributed,
    IncreaseWithinRowError,
    PossibleLeak,
    TermIncrease,
    ValueChange,
)
from .check_messages import UPDATE_COMMAND, describe_term
from .number_format import format_number, format_term
from .text import join_truncated

#: The maximum number of columns, or of parameters, that one clause names.
_MAX_NAME_COUNT = 5


def format_changes(note: ChangesSinceBaseline) -> str:
    """Return text such as "Since the baseline: rows 600 → 630; columns added: age."."""
    clauses = [_format_value_change(change) for change in note.size_changes]
    if note.has_other_rows and not any("rows" in change.name for change in note.size_changes):
        clauses.insert(0, "other rows")
    column_changes = {
        "added": note.added_columns,
        "removed": note.removed_columns,
        "with other values": note.changed_columns,
    }
    for description, names in column_changes.items():
        if names:
            clauses.append(f"columns {description}: {join_truncated(names, _MAX_NAME_COUNT)}")
    if note.has_changed_data and not clauses:
        clauses.append("the data has changed")
    if note.model_changes:
        model_changes = [_format_value_change(change) for change in note.model_changes]
        clauses.append(join_truncated(model_changes, _MAX_NAME_COUNT))
    text = f"Since the baseline: {'; '.join(clauses)}."
    if note.has_changed_data and not note.are_rows_identified:
        text += (
            " The baseline doesn't identify its rows, so the comparison is unpaired. "
            f"To pair later ones, run {UPDATE_COMMAND}."
        )
    return text


def format_attribution(note: IncreaseAttributed) -> str:
    """Return whether the model or the rows account for a failure."""
    if note.has_other_rows:
        return (
            "The rows differ, but by too little to explain the rise: the model got worse, or the "
            "new rows come from another distribution."
        )
    return "The rows are those of the baseline, so the model got worse."


def format_explained_increases(note: IncreaseWithinRowError) -> str:
    """Return the increases that exceed their tolerance, and pass because the rows differ."""
    return (
        "The rows differ, which can explain a rise over the tolerance: "
        f"{_format_increases(note.increases)}."
    )


def format_detectable_increases(note: DetectableIncreases) -> str:
    """Return text such as "The smallest rise that the baseline can detect: total +1.2%."."""
    subject = (
        "could be detected on these rows" if note.has_other_rows else "the baseline can detect"
    )
    return f"The smallest rise that {subject}: {_format_increases(note.increases)}."


def format_imprecise_recording(note: ImpreciseRecording) -> str:
    """Return the tolerances that a recording can't resolve, and the remedy."""
    return (
        f"After {note.fit_count:,} fits, the baseline is too imprecise for its tolerance of "
        f"{_format_increases(note.tolerances)}, so a harmless change may fail as unresolved. "
        "Record it with more fits (max_fits, --bv-max-fits), or raise rel or abs."
    )


def format_possible_leak(note: PossibleLeak) -> str:
    """Return the warning on a total that has more than halved."""
    return (
        f"The total has fallen by {1 - note.total / note.baseline:.0%}, from "
        f"{format_term(note.baseline, 3)} to {format_term(note.total, 3)}, which may be a leak. "
        "Check that no feature reveals the label, and that no measured row is trained on."
    )


def _format_value_change(change: ValueChange) -> str:
    if "→" in change.old + change.new:
        # The name of a pipeline contains arrows.
        return f"{change.name} was {change.old} and is {change.new}"
    return f"{change.name} {change.old} → {change.new}"


def _format_increases(increases: Iterable[TermIncrease]) -> str:
    return ", ".join(f"{describe_term(item.term)} {_format_amount(item)}" for item in increases)


def _format_amount(increase: TermIncrease) -> str:
    """Return ``increase`` as a percentage of its baseline or, if that is near 0, as an amount."""
    if not math.isfinite(increase.amount):
        return "+∞"
    if increase.amount >= 10 * increase.baseline:
        return f"+{format_number(increase.amount, 2)}"
    percentage = 100 * increase.amount / increase.baseline
    return f"+{percentage:.0f}%" if percentage >= 10 else f"+{percentage:.2g}%"
