"""Errors and notes for rows that are duplicated or autocorrelated, and so not independent."""

from typing import Any

import numpy as np

from .._data.checks.dependence import DependenceEvidence, detect_row_dependence
from .._data.checks.identifiers import Duplicates, find_duplicates
from .._data.checks.panels import Panel, detect_panel
from .._data.checks.unit_columns import MIN_GROUP_COUNT, UnitColumns, find_unit_columns
from .._errors import BVError
from .._types import Array

#: The maximum fraction of the measured rows that may duplicate a training row.
_MAX_LEAKED_FRACTION = 0.05
#: The same maximum for the measured rows of one class.
_MAX_LEAKED_CLASS_FRACTION = 0.1
#: The minimum number of such rows for an error. Fewer get a note, whatever their fraction.
_MIN_LEAKED_COUNT = 3
#: A lower lag-1 autocorrelation can't explain a refusal alone, since a design effect of 1.8 needs
#: a sum of 0.4. The message then cites the sum.
_MIN_CITED_CORRELATION = 0.4
#: The maximum number of rows that are searched for a column to suggest.
_MAX_INSPECTED_ROWS = 100_000
_QUANTITY_DESCRIPTIONS = {
    "residuals": "residuals of a linear fit",
    "scores": "residuals of a linear fit, times its features,",
}
_OVERRIDE_HINT = "If the rows really are independent draws, pass independent=True."


def check_duplicate_leakage(
    parameter: str,
    duplicates: Duplicates,
    train_indices: Array,
    test_indices: Array,
    y_test: Array,
) -> list[str]:
    """Raise `BVError` if many measured rows duplicate training rows, and return a note if few do.

    Parameters
    ----------
    parameter
        The name of the argument that defines the split, for the message.
    duplicates
        The result of `find_duplicates`.
    train_indices, test_indices
        The training rows and the measured rows, as indices into the rows of ``duplicates``.
    y_test
        The labels of the measured rows.
    """
    first_occurrences = duplicates.first_occurrences
    is_leaked = np.isin(first_occurrences[test_indices], first_occurrences[train_indices])
    leaked_count = int(is_leaked.sum())
    if leaked_count == 0:
        return []
    test_count = len(test_indices)
    finding = (
        f"{leaked_count:,} of the {test_count:,} measured rows are "
        f"{describe_duplicates(duplicates, 'training rows')}"
    )
    exceeds_maximum = (
        leaked_count >= _MIN_LEAKED_COUNT and leaked_count > _MAX_LEAKED_FRACTION * test_count
    )
    if not exceeds_maximum and not _has_leaked_class(is_leaked, y_test):
        return [f"{finding}."]
    remedy = "Drop duplicates before splitting, and oversample inside the model's pipeline."
    if parameter == "sample":
        remedy = "If sample draws from a table, pass the table itself as X and y."
    raise BVError(
        f"{parameter} leaks training data: {finding}, on which a model that memorizes shows no "
        f"error. {remedy} {_OVERRIDE_HINT}"
    )


def describe_duplicates(duplicates: Duplicates, originals: str) -> str:
    """Return "exact duplicates of ``originals``", with any columns in which they differ."""
    if not duplicates.ignored_columns:
        return f"exact duplicates of {originals}"
    return f"duplicates of {originals} except in {' and '.join(duplicates.ignored_columns)}"


def _has_leaked_class(is_leaked: Array, y_test: Array) -> bool:
    """Return whether the rows marked ``is_leaked`` are too large a fraction of any one class.

    Oversampling puts all the duplicates in one rare class, where the overall fraction hides them.
    """
    class_codes = np.unique(y_test.reshape(len(is_leaked), -1)[:, 0], return_inverse=True)[1]
    leaked_counts = np.bincount(class_codes, weights=is_leaked)
    max_counts = _MAX_LEAKED_CLASS_FRACTION * np.bincount(class_codes)
    return bool(np.any((leaked_counts >= _MIN_LEAKED_COUNT) & (leaked_counts > max_counts)))


def check_problem_leakage(train_set: tuple[Any, Array], test_set: tuple[Any, Array]) -> list[str]:
    """Apply `check_duplicate_leakage` to a `Problem`'s training and test sets, each ``(X, y)``."""
    duplicates = find_duplicates(train_set, test_set)
    if duplicates is None:
        return []
    row_indices = np.arange(len(duplicates.first_occurrences))
    train_indices, test_indices = np.split(row_indices, [len(train_set[1])])
    return check_duplicate_leakage("sample", duplicates, train_indices, test_indices, test_set[1])


def check_row_dependence(
    X: Any, y: Array, row_indices: Array, stratum_codes: Array | None
) -> list[str]:
    """Raise `BVError` if ``row_indices`` are clearly dependent, and return a note if weakly.

    They are tested in their order and, failing that, as a panel that is sorted by period. The
    arguments are those of `detect_row_dependence`.
    """
    evidence = detect_row_dependence(X, y, row_indices, stratum_codes)
    panel = None
    if evidence is None or evidence.is_weak:
        panel = detect_panel(X, y, row_indices, stratum_codes)
    if panel is not None and (evidence is None or not panel.evidence.is_weak):
        evidence = panel.evidence
        subject = _describe_panel(panel)
        remedy = _format_panel_remedy(X, panel)
        unit = "such row"
    elif evidence is not None:
        subject = "neighbouring rows"
        remedy = _format_remedy(find_unit_columns(X, row_indices[:_MAX_INSPECTED_ROWS]))
        unit = "row"
    else:
        return []
    if evidence.is_weak:
        return [
            f"{subject[0].upper()}{subject[1:]} are weakly correlated, so the variance may be too "
            f"low. {remedy}"
        ]
    raise BVError(
        f"groups=None and time=None assume independent rows, but {subject} depend on each other: "
        f"{_describe_evidence(evidence, unit)} {remedy} {_OVERRIDE_HINT}"
    )


def _describe_panel(panel: Panel) -> str:
    """Return a noun phrase for the rows of one member of ``panel``."""
    if panel.member_column is None:
        return f"rows that are {panel.lag:,} apart"
    return f"rows with the same {panel.member_column.expression}, about {panel.lag:,} apart,"


def _format_panel_remedy(X: Any, panel: Panel) -> str:
    """Return advice on declaring ``panel``, by its columns or else by the rows' positions."""
    columns = find_unit_columns(X, panel.row_indices[:_MAX_INSPECTED_ROWS])
    groups = columns.groups if panel.member_column is None else panel.member_column.expression
    time = columns.time
    if panel.member_column is None:
        time = time or f"np.arange(len(y)) // {panel.lag}"
        if panel.lag >= MIN_GROUP_COUNT:
            groups = groups or f"np.arange(len(y)) % {panel.lag}"
    remedy = _format_remedy(UnitColumns(groups, time))
    return f"A panel that is sorted by period has this pattern. {remedy}"


def _format_remedy(columns: UnitColumns) -> str:
    """Return advice on passing ``columns``, or on what to pass if there are none."""
    if columns.groups and columns.time:
        return (
            f"Pass groups={columns.groups} to measure new groups, or time={columns.time} to "
            "measure later times."
        )
    if columns.groups:
        return f"Pass groups={columns.groups} to measure new groups, or time= for later times."
    if columns.time:
        return f"Pass time={columns.time} to measure later times, or groups= for new groups."
    return (
        "No column of X was recognized as a group or a time. If the rows come in groups, pass "
        "their identifier from the source data as groups=. If they are in time order, pass "
        "time=np.arange(len(y))."
    )


def check_block_dependence(
    evidence: DependenceEvidence | None, block_size: int, has_time: bool
) -> None:
    """Raise `BVError` if there is ``evidence`` that blocks of ``block_size`` are autocorrelated.

    ``has_time`` says whether the call has ``time=``, which decides the remedy.
    """
    if evidence is None:
        return
    alternative = "omit it" if has_time else "pass time= instead"
    raise BVError(
        f"block_size={block_size} is too small, since neighbouring blocks depend on each other: "
        f"{_describe_evidence(evidence, 'block')} Use a larger block_size, or {alternative} to "
        "have one estimated from the data. For a panel's members, pass groups=. If the blocks "
        "really are independent, pass independent=True."
    )


def _describe_evidence(evidence: DependenceEvidence, unit: str) -> str:
    """Describe the correlation of each ``unit`` with the next ones, and its effect on the variance."""
    if evidence.min_block_size is not None:
        unit = "time step"
    finding = f"have a correlation of {evidence.correlation:.2f} with the next {unit}'s"
    consequence = "too low"
    if evidence.design_effect:
        consequence = f"about {evidence.design_effect:.1f} times too low, or more"
        if evidence.correlation < _MIN_CITED_CORRELATION:
            finding = (
                f"have correlations with those of the next {evidence.lag_count} {unit}s that sum "
                f"to {(evidence.design_effect - 1) / 2:.2f}, where independence would give "
                f"0 ± {evidence.standard_error:.2f}"
            )
    finding = f"the {_QUANTITY_DESCRIPTIONS.get(evidence.quantity, evidence.quantity)} {finding}."
    if evidence.min_block_size is not None:
        return (
            f"{finding} Blocks of under {evidence.min_block_size} miss over half of the variance."
        )
    return f"{finding} Treated as independent, they would give a variance that is {consequence}."
