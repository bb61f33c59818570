"""What differs between a call and its recording: its settings, its data and its model."""

from collections.abc import Collection, Mapping

from .._analyses.measurement import Measurement
from .._checks.findings import IncomparableBaseline
from .._checks.notes import ChangesSinceBaseline, ValueChange
from .data_changes import DataComparison
from .schema import BaselineEntry

#: The method of a run that has only a total, which is comparable with that of any other method.
_TOTAL_ONLY_METHOD = "holdout"
#: The text for a parameter that is absent from a description, because it has its default value.
_DEFAULT_VALUE = "default"


def find_setting_mismatch(
    entry: BaselineEntry, measurement: Measurement, guarded_terms: Collection[str]
) -> IncomparableBaseline | None:
    """Return the first setting that defines ``guarded_terms`` and differs from the recorded one."""
    recorded = _collect_settings(entry["terms"], entry["loss"], entry["method"])
    current = _collect_settings(
        measurement.estimates, measurement.loss, measurement.metadata.method
    )
    if _TOTAL_ONLY_METHOD in (recorded["method"], current["method"]):
        del recorded["method"]
    for setting, recorded_value in recorded.items():
        if recorded_value != current[setting]:
            return IncomparableBaseline(setting, recorded_value, current[setting])
    for term in guarded_terms:
        # This raises BVError for a term that is not measured now.
        measurement[term]
        if term not in entry["terms"]:
            return IncomparableBaseline(term, "not recorded", "guarded")
    return None


def _collect_settings(terms: Collection[str], loss: str, method: str) -> dict[str, str]:
    """Return the settings that two runs must share for their ``terms`` to be comparable."""
    return {
        "test set": "labelled" if "total" in terms else "unlabelled",
        "loss": loss,
        "method": method,
        "noise": "known" if "noise" in terms else "unknown",
    }


def find_changes(
    entry: BaselineEntry, measurement: Measurement, data: DataComparison
) -> ChangesSinceBaseline | None:
    """Return the changes in the data and the model since ``entry``, or None if there are none."""
    model_changes = _compare_models(entry, measurement)
    if data.is_unchanged:
        return ChangesSinceBaseline(model_changes=model_changes) if model_changes else None

    recorded_columns = entry["data"]["columns"]
    columns = data.fingerprint.column_digests
    if recorded_columns is None or columns is None:
        recorded_columns = columns = {}
    shared_names = [name for name in columns if name in recorded_columns]
    # With other rows, the values of every column differ.
    has_same_rows = data.has_same_labels and data.has_same_training_rows
    return ChangesSinceBaseline(
        has_changed_data=True,
        has_other_rows=data.has_other_rows,
        are_rows_identified=data.are_rows_identified,
        size_changes=_compare_sizes(entry, measurement, data, lists_columns=bool(columns)),
        added_columns=tuple(name for name in columns if name not in recorded_columns),
        removed_columns=tuple(name for name in recorded_columns if name not in columns),
        changed_columns=tuple(
            name
            for name in shared_names
            if has_same_rows and columns[name] != recorded_columns[name]
        ),
        model_changes=model_changes,
    )


def _compare_sizes(
    entry: BaselineEntry, measurement: Measurement, data: DataComparison, lists_columns: bool
) -> tuple[ValueChange, ...]:
    """Return the changes in the numbers of rows and, unless the note ``lists_columns``, columns."""
    row_counts = (entry["n_rows"], data.fingerprint.row_count)
    measured_counts = (entry["n_measured"], measurement.points.n_rows)
    sizes: dict[str, tuple[int | None, int | None]] = {"rows": row_counts}
    if entry["n_rows"] is None:
        sizes["training rows"] = (entry["n_train"], measurement.metadata.n_train)
    if measured_counts != row_counts:
        sizes["measured rows"] = measured_counts
    if not lists_columns:
        sizes["columns"] = (entry["data"]["n_columns"], data.fingerprint.column_count)
    return tuple(
        ValueChange(name, f"{old:,}", f"{new:,}")
        for name, (old, new) in sizes.items()
        if old is not None and new is not None and old != new
    )


def _compare_models(entry: BaselineEntry, measurement: Measurement) -> tuple[ValueChange, ...]:
    """Return the changed parameters or, if those don't show the change, the two descriptions."""
    metadata = measurement.metadata
    recorded_parameters = entry["model_parameters"]
    has_same_type = entry["model"].partition("(")[0] == metadata.model.partition("(")[0]
    if has_same_type and recorded_parameters is not None:
        changes = _compare_parameters(recorded_parameters, metadata.parameters)
        if changes:
            return changes
    if entry["model"] in (metadata.model, metadata.model_repr):
        return ()
    return (ValueChange("model", entry["model"], metadata.model),)


def _compare_parameters(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[ValueChange, ...]:
    changes = [
        ValueChange(name, old.get(name, _DEFAULT_VALUE), new.get(name, _DEFAULT_VALUE))
        for name in {**old, **new}
    ]
    return tuple(change for change in changes if change.old != change.new)
