"""How far a term can move from its baseline by the sampling of rows alone."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from .._analyses.measurement import Measurement
from .._types import Array
from .buckets import RowBuckets
from .data_changes import DataComparison
from .schema import PairingEntry
from .serialization import unpack_array

#: The factor on the error when rows have changed. Buckets treat the rows' losses as independent,
#: although each row also trains the fits that predict the others. Measured scatter is up to 1.35
#: times the buckets' error.
_CHANGED_ROWS_FACTOR = 1.4
#: The cap on a margin, as a multiple of the recorded value. It applies to a single sampling unit.
_MAX_RELATIVE_MARGIN = 1000


class RowErrorEstimator:
    """Estimates the sampling error of the change from a recorded ``pairing`` to ``measurement``.

    Parameters
    ----------
    row_count_ratio
        The current number of measured rows divided by the recorded number.
    has_other_rows
        Whether the rows of ``measurement``, or those that its fits train on, have changed.
    """

    def __init__(
        self,
        pairing: PairingEntry,
        measurement: Measurement,
        data: DataComparison,
        *,
        row_count_ratio: float,
        has_other_rows: bool,
    ) -> None:
        self._pairing = pairing
        self._measurement = measurement
        self._data = data
        self._row_count_ratio = row_count_ratio
        self.has_other_rows = has_other_rows

    def compute_margins(self, term: str, alpha: float) -> tuple[float, float]:
        """Return how far ``term`` may fall and rise by chance, each at the error rate ``alpha``."""
        margin = self._compute_margin(term, alpha)
        recorded = self._pairing["estimates"][term]
        if term == "variance" and self._pairing["estimates"].get("total", 0) > 0:
            # The variance is proportional to the noise level of the sample that the fits train on.
            margin = math.hypot(margin, recorded * self._compute_noise_level_margin(alpha))
        elif self._has_other_training_table and "total" in self._measurement.estimates:
            margin = math.hypot(margin, self._compute_training_margin(alpha))
        if self.has_other_rows:
            margin *= _CHANGED_ROWS_FACTOR

        if not self._is_ratio_scale(term):
            scale = max(map(abs, self._pairing["estimates"].values()))
            margin = min(margin, _MAX_RELATIVE_MARGIN * scale)
            return margin, margin
        log_margin = min(margin / recorded, math.log1p(_MAX_RELATIVE_MARGIN))
        return -recorded * math.expm1(-log_margin), recorded * math.expm1(log_margin)

    def _is_ratio_scale(self, term: str) -> bool:
        """Return whether the change of ``term`` is judged as a ratio, because the term is positive.

        A model that multiplies every row's loss then doesn't widen its own margin. A bias from
        which the noise has been subtracted may be near 0, or negative.
        """
        if term == "bias" and "noise" in self._measurement.estimates:
            return False
        return self._pairing["estimates"][term] > 0 and self._measurement[term].value > 0

    def _compute_margin(self, term: str, alpha: float) -> float:
        """Return Student's margin on the change of ``term``, at the scale of its recorded value."""
        scale = 1.0
        if self._is_ratio_scale(term):
            scale = self._pairing["estimates"][term] / self._measurement[term].value
        if self._bucket_deviations is None:
            # Without buckets, no row is known to be shared.
            deviations = scale * self._measurement.compute_sampling_errors(term)
            factor = math.sqrt(1 + self._row_count_ratio)
            return factor * _compute_student_margin(deviations, np.count_nonzero(deviations), alpha)
        recorded = unpack_array(self._pairing["buckets"][self._data.bucket_key][term])
        current = scale * self._bucket_deviations[term]
        count = max(int(np.count_nonzero(np.abs(current) + np.abs(recorded))), 2)
        deviations = (current - recorded) * math.sqrt(count / (count - 1))
        return _compute_student_margin(deviations, count, alpha)

    def _compute_noise_level_margin(self, alpha: float) -> float:
        """Return the margin on the relative change of the training rows' noise level."""
        total = self._measurement["total"].value
        if not (self._has_other_training_table and total > 0):
            return self._compute_margin("total", alpha) / self._pairing["estimates"]["total"]
        # The training rows have no buckets, so both runs count as independent samples.
        deviations = self._measurement.compute_sampling_errors("total") / total
        size_ratio = len(deviations) / (self._measurement.metadata.n_train or 1)
        margin = _compute_student_margin(deviations, np.count_nonzero(deviations), alpha)
        return margin * math.sqrt(2 * size_ratio)

    def _compute_training_margin(self, alpha: float) -> float:
        """Return the margin on the change of the total that another training table causes.

        Fits on one table show 1 / κ of the variance between tables, and each run has the rest.
        """
        measurement = self._measurement
        kappa = measurement.estimator.estimate_kappa(
            measurement.subset or measurement.points.subsets[0]
        )
        hidden_ratio = 1.0 if kappa is None else kappa.value - 1
        repeat_count = measurement.replicate_counts.repeats
        fit_variance = measurement["total"].standard_error ** 2 * repeat_count
        return -float(special.ndtri(alpha)) * math.sqrt(2 * hidden_ratio * fit_variance)

    @property
    def _has_other_training_table(self) -> bool:
        """Whether the training rows have changed, and are separate from the measured rows."""
        if self._data.has_same_training_rows or not self._data.has_other_rows:
            return False
        return self._measurement.estimator.moments.fold_count == 1

    @cached_property
    def _bucket_deviations(self) -> dict[str, Array] | None:
        """The current deviations of each term in the recorded buckets, or None if there are none."""
        recorded = self._pairing["buckets"].get(self._data.bucket_key)
        if not recorded:
            return None
        bucket_count = len(unpack_array(next(iter(recorded.values()))))
        return RowBuckets(self._measurement, self._data.row_keys).compute_deviations(bucket_count)


def _compute_student_margin(deviations: Array, unit_count: int | np.intp, alpha: float) -> float:
    """Return the norm of ``deviations`` times Student's quantile for ``unit_count`` units."""
    quantile = -float(special.stdtrit(max(unit_count - 1, 1), alpha))
    return quantile * float(np.linalg.norm(deviations))
