"""Converts estimates to the tidy data frames that ``to_frame`` returns."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._checks.labels import format_label
from .._statistics.evaluation_set import ColumnLabel
from .measurement import Estimates, Measurement

#: One row of a frame, by column name.
type FrameRow = dict[str, Any]

#: The columns that say which rows of the data a term describes, in their order in a frame.
_SUBSET_COLUMNS = ("class", "slice_column", "slice", "n_rows")
_TERM_COLUMNS = ("term", "estimate", "low", "high")
#: The confidence level of "low" and "high".
_LEVEL = 0.95


def build_term_row(term: str, estimate: float, interval: tuple[float, float]) -> FrameRow:
    """Return the row of one ``term``."""
    return dict(zip(_TERM_COLUMNS, (term, float(estimate), *interval), strict=True))


def build_term_rows(estimates: Estimates) -> list[FrameRow]:
    """Return a row for each of ``estimates``, with its 95% interval."""
    return [
        build_term_row(term, estimate.value, estimate.compute_interval(_LEVEL))
        for term, estimate in estimates.items()
    ]


def iter_subset_keys(measurement: Measurement) -> Iterator[tuple[str, Hashable]]:
    """Yield ``(per, label)`` for each class and slice of ``measurement`` that has estimates."""
    for per, estimates_by_label in measurement.subset_estimates.items():
        yield from ((per, label) for label, estimates in estimates_by_label.items() if estimates)


def build_subset_columns(measurement: Measurement, per: str, label: Hashable) -> FrameRow:
    """Return the columns that identify a class or a slice, as ``per`` says."""
    columns: FrameRow = {"n_rows": measurement.points.row_counts[per][label]}
    if isinstance(label, ColumnLabel):
        columns["slice_column"] = label.column
        label = label.label
    # A missing value in this column stands for all rows, so a missing label needs a name.
    columns[per] = format_label(label) if label is None else label
    return columns


def build_measurement_rows(measurement: Measurement) -> list[FrameRow]:
    """Return the rows of the terms of all measured rows, and then of each class and slice."""
    rows = build_term_rows(measurement.estimates)
    for per, label in iter_subset_keys(measurement):
        columns = build_subset_columns(measurement, per, label)
        estimates = measurement.subset_estimates[per][label]
        rows += [columns | row for row in build_term_rows(estimates)]
    return rows


def select_parameter_column(parameter: str) -> str:
    """Return the name of the column for a curve's ``parameter``, with a prefix if it is taken."""
    is_taken = parameter in ("loss", *_SUBSET_COLUMNS, *_TERM_COLUMNS)
    return f"param_{parameter}" if is_taken else parameter


def build_frame(
    measurement: Measurement,
    rows_by_loss: Mapping[str, Iterable[FrameRow]],
    key_columns: Sequence[str] = (),
    value_columns: Sequence[str] = (),
) -> Any:
    """Return a frame of the rows in ``rows_by_loss``, in the library of ``measurement``'s table.

    ``key_columns`` come first and ``value_columns`` last. There is a "loss" column only for
    several losses, and a column for classes or slices only if a row has one.
    """
    rows = [
        {"loss": loss_name, "n_rows": measurement.points.n_rows} | row
        for loss_name, loss_rows in rows_by_loss.items()
        for row in loss_rows
    ]
    column_names = list(key_columns)
    if len(rows_by_loss) > 1:
        column_names.append("loss")
    *label_columns, count_column = _SUBSET_COLUMNS
    used_label_columns = [name for name in label_columns if any(name in row for row in rows)]
    if used_label_columns:
        column_names += [*used_label_columns, count_column]
    column_names += [*_TERM_COLUMNS, *value_columns]
    return measurement.holdout.frame_builder.build_frame(rows, column_names)
