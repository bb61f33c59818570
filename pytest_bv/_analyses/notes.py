"""Decides which notes apply to a measurement. `_reporting` holds their wording."""

from collections.abc import Iterator

from .._reporting import notes
from .._reporting.variance_notes import format_kappa_note, format_origin_note
from .measurement import Measurement


def collect_notes(measurement: Measurement) -> list[str]:
    """Return the caveats on the variance of ``measurement``, and then those on its subsets."""
    return [*_iter_variance_notes(measurement), *_iter_subset_notes(measurement)]


def _iter_variance_notes(measurement: Measurement) -> Iterator[str]:
    """Yield a note for each reason why the variance is imprecise or degenerate."""
    if measurement.metadata.total_only_cause is not None:
        yield notes.format_total_only(measurement.metadata.total_only_cause)
    variance = measurement.estimates.get("variance")
    if variance is None:
        return
    estimator = measurement.estimator
    kappa = estimator.estimate_kappa(measurement.points.subsets[0])
    half_samples = estimator.half_samples
    if kappa is not None and kappa.caveat is not None and variance.value > 0:
        yield format_kappa_note(kappa.caveat)
    if kappa is None and half_samples is not None and half_samples.failure:
        yield notes.format_half_sample_failure(half_samples.failure)
    total = measurement.estimates.get("total")
    if total is not None and estimator.is_variance_capped(variance, total):
        yield notes.VARIANCE_CAPPED
    if not estimator.moments.spread.any():
        yield notes.IDENTICAL_PREDICTIONS
    if origin_note := format_origin_note(measurement.metadata.origin):
        yield origin_note


def _iter_subset_notes(measurement: Measurement) -> Iterator[str]:
    """Yield notes that list the classes and slices without estimates."""
    for per, row_counts in measurement.points.row_counts.items():
        empty_subsets = {label: count for label, count in row_counts.items() if count == 0}
        if empty_subsets:
            yield notes.format_empty_subsets(per, empty_subsets)
        undefined_subsets = {
            label: row_counts[label]
            for label, estimates in measurement.subset_estimates[per].items()
            if not estimates
        }
        if undefined_subsets:
            yield notes.format_undefined_loss(measurement.loss, per, undefined_subsets)
