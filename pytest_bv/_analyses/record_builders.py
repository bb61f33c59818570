"""Converts measurements to the plain records that `_reporting` displays and serializes."""

from collections.abc import Sequence

import numpy as np

from .._checks.labels import format_label
from .._reporting.records import (
    DecompositionRecord,
    FittedCurvesRecord,
    IntervalRecord,
    LossRecord,
    RowRecord,
    StabilityRecord,
    SubsetRecord,
    build_interval_record,
)
from .._statistics.array_ops import compute_binned_means
from .measurement import Estimates, Measurement
from .model_measurement import ModelMeasurement
from .stability import Stability

#: The number of highest-variance rows in a record.
_LEAST_STABLE_ROW_COUNT = 5
#: Variances within this relative difference are ties, since equal ones can differ by rounding.
_TIE_TOLERANCE = 1e-9
#: The maximum number of bins in the instability plot.
_MAX_BAND_COUNT = 40


def summarize_estimates(estimates: Estimates) -> dict[str, IntervalRecord]:
    """Return the value and 95% interval of each of ``estimates``, under the same keys."""
    return {
        name: build_interval_record(estimate.value, *estimate.compute_interval(0.95))
        for name, estimate in estimates.items()
    }


def build_loss_record(measurement: Measurement) -> LossRecord:
    """Return the fields that identify the loss of ``measurement``.

    ``first_loss`` is True here. `build_loss_records` clears it for a call's later losses.
    """
    metric = measurement.holdout.metric
    return {
        "loss": measurement.loss,
        "loss_label": measurement.loss if metric is None else metric.label,
        "split": measurement.split,
        "first_loss": True,
    }


def build_decomposition_record(
    model_measurement: ModelMeasurement,
    notes: Sequence[str],
    fitted_curves: FittedCurvesRecord | None,
) -> DecompositionRecord:
    """Return the record of the first loss in ``model_measurement``, with no name or checks."""
    measurement = model_measurement.primary
    metadata = measurement.metadata
    points = measurement.points
    noise_bound = measurement.noise_bound
    return {
        "kind": "decomposition",
        "name": None,
        "model": metadata.model,
        **build_loss_record(measurement),
        "method": metadata.method,
        "n_fits": measurement.n_fits,
        "n_train": metadata.n_train,
        "n_rows": metadata.n_rows,
        "seed": metadata.seed,
        "terms": summarize_estimates(measurement.estimates),
        "noise_bound": None if noise_bound is None else noise_bound.noise.value,
        "reference": None if noise_bound is None else summarize_estimates(noise_bound._asdict()),
        "best_loss": points.best_loss,
        "best_loss_name": points.loss.floor_name,
        "constant_loss": measurement.constant_loss if points.has_labels else 0.0,
        "subsets": _build_subset_records(measurement),
        "least_stable": _build_least_stable_records(measurement),
        "notes": list(notes),
        "checks": [],
        "fan": fitted_curves,
        "stability": _build_stability_record(model_measurement.stability),
    }


def _build_subset_records(measurement: Measurement) -> list[SubsetRecord]:
    """Return a record for each class and slice on which the loss is defined."""
    return [
        {
            "per": per,
            "label": format_label(label),
            "n_rows": measurement.points.row_counts[per][label],
            "terms": summarize_estimates(estimates),
        }
        for per, estimates_by_label in measurement.subset_estimates.items()
        for label, estimates in estimates_by_label.items()
        if estimates
    ]


def _build_least_stable_records(measurement: Measurement) -> list[RowRecord]:
    """Return the rows of highest variance, in decreasing order, among those of positive weight."""
    variances = measurement.pointwise.get("variance")
    if variances is None:
        return []
    weights = measurement.points.weights
    if weights is not None:
        variances = variances * (weights > 0)
    row_count = min(_LEAST_STABLE_ROW_COUNT, int(np.count_nonzero(variances > 0)))
    if row_count == 0:
        return []
    threshold = np.partition(variances, -row_count)[-row_count]
    candidate_indices = np.flatnonzero(variances >= threshold * (1 - _TIE_TOLERANCE))
    candidate_variances = variances[candidate_indices]
    records: list[RowRecord] = []
    for index in candidate_indices[np.argsort(-candidate_variances, kind="stable")[:row_count]]:
        is_tied = np.isclose(candidate_variances, variances[index], rtol=_TIE_TOLERANCE, atol=0)
        records.append(
            {
                "row": str(measurement.holdout.row_positions[int(index)]),
                "variance": float(variances[index]),
                "ties": int(is_tied.sum()),
            }
        )
    return records


def _build_stability_record(stability: Stability) -> StabilityRecord:
    """Return the measured stability terms, and the binned bands if there are two bins or more."""
    figures = summarize_estimates(stability.compute_estimates())
    bands = None
    if "instability" in stability:
        binned_means = compute_binned_means(*stability.compute_bands(), _MAX_BAND_COUNT)
        if len(binned_means[0]) >= 2:
            bands = binned_means
    return {"figures": figures, "unit": stability.unit, "bands": bands}
