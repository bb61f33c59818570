"""Recording a baseline: the precision that it needs, and the entry that stores it."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from .._analyses.measurement import Measurement
from .._checks.check import Check
from .._checks.findings import TermRecorded
from .._checks.labels import TermDescriptor
from .._checks.notes import (
    DetectableIncreases,
    ImpreciseRecording,
    Note,
    PossibleLeak,
    TermIncrease,
)
from .._guards.markers import BaselineMarker
from .._guards.verdict import Verdict
from .._statistics.budget import MAX_FITS_GUARDED, MAX_FITS_PLAIN, PrecisionRequest
from .._statistics.estimates import ALPHA
from .._types import Array
from .buckets import RowBuckets
from .comparison import LEAK_FRACTION, compute_member_digest
from .data_changes import DataComparison, DataFingerprint
from .differences import find_changes
from .looks import Look, LookHistory, serialize_looks
from .schema import BaselineEntry, BucketKey, PairingEntry, SubsetEntry, TermEntry
from .serialization import (
    deserialize_bounds,
    get_subset_key,
    pack_array,
    round_for_storage,
    serialize_terms,
)
from .subsets import GuardedSubset, GuardedSubsets
from .tolerance import Tolerance, compute_tolerances

#: The cap on the fits that are added for the fine tolerance, and for subsets under a default
#: tolerance. Neither needs to be resolved.
_MAX_OPTIONAL_FITS = 80


class Recorder:
    """Creates a `Recording` at each look of one run. ``previous_entry`` is the one it replaces."""

    def __init__(self, marker: BaselineMarker, previous_entry: BaselineEntry | None = None) -> None:
        self._marker = marker
        self._previous_entry = previous_entry
        self._history = LookHistory()

    def __call__(self, measurement: Measurement) -> Recording:
        marker = self._marker.restrict_default_terms(measurement.estimates)
        return Recording(marker, measurement, self._history, self._previous_entry)


class Recording(Verdict):
    """Records the terms of all rows and of each guarded subset, precisely enough for ``marker``.

    ``measurement`` is added to ``history``. The checks show the change from ``previous_entry``.
    """

    def __init__(
        self,
        marker: BaselineMarker,
        measurement: Measurement,
        history: LookHistory,
        previous_entry: BaselineEntry | None = None,
    ) -> None:
        self._marker = marker
        self._measurement = measurement
        self._previous_entry = previous_entry
        self._previous_terms = {} if previous_entry is None else previous_entry["terms"]
        # This raises BVError for a term that was not measured.
        self._estimates = {term: measurement[term] for term in marker.terms}
        self._terms = serialize_terms(measurement.estimates, ALPHA)
        self._tolerances = {
            term: compute_tolerances(marker, term, self._terms) for term in marker.terms
        }
        self._subsets = GuardedSubsets(marker, measurement)
        self._looks = history.add_look(measurement)
        self._subset_looks = [
            history.add_look(subset.measurement) for subset in self._subsets.members
        ]

    def request_precision(self) -> Iterator[PrecisionRequest]:
        for term, estimate in self._estimates.items():
            tolerance, *fine_tolerances = self._tolerances[term]
            if tolerance.compute_width_ratio(self._terms[term]) > 1:
                yield PrecisionRequest(estimate, None, MAX_FITS_GUARDED)
            elif any(
                self._can_reach_precision(fine_tolerance, self._terms[term], _MAX_OPTIONAL_FITS)
                for fine_tolerance in fine_tolerances
            ):
                yield PrecisionRequest(estimate, None, _MAX_OPTIONAL_FITS)
        yield from self._request_subset_precision()

    def _request_subset_precision(self) -> Iterator[PrecisionRequest]:
        """Yield requests under a lower cap, since some small slice would use any budget."""
        for subset in self._subsets.members:
            terms = serialize_terms(subset.measurement.estimates, self._subsets.alpha)
            for term in subset.marker.terms:
                is_default = subset.marker.get_relative_tolerance(term) is None
                max_fits = _MAX_OPTIONAL_FITS if is_default else MAX_FITS_PLAIN
                tolerance, *_ = compute_tolerances(subset.marker, term, terms, is_subset=True)
                if self._can_reach_precision(tolerance, terms[term], max_fits):
                    yield PrecisionRequest(subset.measurement[term], None, max_fits)

    def _can_reach_precision(self, tolerance: Tolerance, bounds: TermEntry, max_fits: int) -> bool:
        """Return whether ``bounds`` are too wide for ``tolerance``, but won't be at ``max_fits``."""
        # A width falls as 1 / sqrt(fits).
        max_width_ratio = math.sqrt(max_fits / self._measurement.n_fits)
        return 1 < tolerance.compute_width_ratio(bounds) < max_width_ratio

    def build_checks(self) -> list[Check]:
        return [*map(self._build_check, self._estimates), *self._subsets.build_checks()]

    def _build_check(self, term: str) -> Check:
        value = float(self._estimates[term].value)
        baseline = None
        change = None
        if term in self._previous_terms:
            baseline = self._previous_terms[term]["estimate"]
            change = round_for_storage(value) - baseline
        return Check(
            kind="baseline",
            marker=str(self._marker),
            term=term,
            status="recorded",
            finding=TermRecorded(),
            estimate=value,
            baseline=baseline,
            change=change,
        )

    def build_notes(self) -> list[Note]:
        notes = list(self._iter_update_notes())
        increases = tuple(map(self._compute_detectable_increase, self._estimates))
        notes.append(DetectableIncreases(increases, has_other_rows=False))
        imprecise_tolerances = tuple(
            self._describe_increase(term, tolerance.amount)
            for term, (tolerance, *_) in self._tolerances.items()
            if tolerance.compute_width_ratio(self._terms[term]) > 1
        )
        if imprecise_tolerances:
            notes.append(ImpreciseRecording(imprecise_tolerances, self._measurement.n_fits))
        return notes + self._subsets.build_notes()

    def _iter_update_notes(self) -> Iterator[Note]:
        """Yield notes on how this recording differs from the one that it replaces."""
        entry = self._previous_entry
        if entry is None:
            return
        changes = find_changes(entry, self._measurement, DataComparison(entry, self._measurement))
        if changes is not None:
            yield changes
        if "total" in self._terms and "total" in entry["terms"]:
            total = self._terms["total"]["estimate"]
            previous_total = entry["terms"]["total"]["estimate"]
            if total < (1 - LEAK_FRACTION) * previous_total:
                yield PossibleLeak(previous_total, total)

    def _compute_detectable_increase(self, term: str) -> TermIncrease:
        """Return the smallest increase of ``term`` that fails in an equally long, unpaired run."""
        recorded = self._terms[term]
        low, high = deserialize_bounds(recorded)
        margin = math.hypot(recorded["estimate"] - low, high - recorded["estimate"])
        return self._describe_increase(term, max(self._tolerances[term][-1].amount, margin))

    def _describe_increase(self, term: str, amount: float) -> TermIncrease:
        measurement = self._measurement
        descriptor = TermDescriptor.from_estimates(term, measurement.split, measurement.estimates)
        return TermIncrease(descriptor, amount, self._terms[term]["estimate"])

    def build_entry(self, name: str | None) -> BaselineEntry:
        """Return the entry to store for this measurement. ``name`` is the call's ``name=``."""
        measurement = self._measurement
        metadata = measurement.metadata
        builder = _PairingBuilder(DataFingerprint(measurement))
        return {
            "terms": self._terms,
            "name": name,
            "model": metadata.model,
            "loss": measurement.loss,
            "method": metadata.method,
            "seed": metadata.seed,
            "n_fits": measurement.n_fits,
            "n_train": metadata.n_train,
            "n_rows": builder.fingerprint.row_count,
            "n_measured": measurement.points.n_rows,
            "subsets": [
                self._build_subset_entry(subset, builder.build_pairing(subset.measurement, looks))
                for subset, looks in zip(self._subsets.members, self._subset_looks, strict=True)
            ],
            "model_parameters": dict(metadata.parameters),
            "data": builder.fingerprint.serialize(),
            "pairing": builder.build_pairing(measurement, self._looks),
        }

    def _build_subset_entry(self, subset: GuardedSubset, pairing: PairingEntry) -> SubsetEntry:
        per: Literal["class", "slice"] = "class" if subset.descriptor.per == "class" else "slice"
        _, label = get_subset_key(subset.descriptor)
        return {
            "per": per,
            "label": label,
            "n_rows": subset.descriptor.row_count,
            "terms": serialize_terms(subset.measurement.estimates, self._subsets.alpha),
            "pairing": pairing,
        }


class _PairingBuilder:
    """Builds the "pairing" of an entry and of its subsets, whose data has ``fingerprint``."""

    def __init__(self, fingerprint: DataFingerprint) -> None:
        self.fingerprint = fingerprint
        columns = fingerprint.column_digests
        self._row_keys: dict[BucketKey, Array | None] = {
            "position": None,
            "content": fingerprint.hash_measured_rows(None if columns is None else list(columns)),
        }

    def build_pairing(self, measurement: Measurement, looks: Sequence[Look]) -> PairingEntry:
        packed_buckets = {}
        for key, row_keys in self._row_keys.items():
            buckets = RowBuckets(measurement, row_keys)
            bucket_count = buckets.choose_bucket_count()
            deviations = None if bucket_count is None else buckets.compute_deviations(bucket_count)
            if deviations is not None:
                packed_buckets[key] = {
                    term: pack_array(deviations[term]) for term in measurement.estimates
                }
        return {
            "estimates": {
                term: round_for_storage(estimate.value)
                for term, estimate in measurement.estimates.items()
            },
            "members": compute_member_digest(measurement, self.fingerprint),
            "looks": serialize_looks(looks),
            "buckets": packed_buckets,
        }
