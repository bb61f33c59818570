"""Reduces one model's fits to the running sums from which one loss's terms are estimated."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.evaluation import encode_prediction
from .._errors import BVError, summarize_error
from .._fitting.fit import Fit
from .._inputs.holdout import Holdout
from .._models.responses import Prediction
from .._resampling.tasks import SIZE_DIVISORS, ReplicateKind
from .._statistics.effects import EffectEstimator, create_metric_scores
from .._statistics.estimates import Estimate
from .._statistics.evaluation_set import ALL_ROWS
from .._statistics.half_samples import HalfSamples
from .._statistics.metric_scores import MetricScores
from .._statistics.moments import RunningMoments
from .._statistics.overlap import OverlapCorrection
from .._statistics.swaps import SizeFactor
from .._statistics.terms import TermEstimator
from .._statistics.training_sizes import Overlap
from .._types import Array
from .fitted_curves import FittedCurves
from .measurement import Estimates, Measurement, ModelMetadata, SubsetEstimates
from .rare_levels import LevelAccumulator, LevelMonitor

#: The one-sided error rate at which a ``noise=`` value is rejected as too large.
_STATED_NOISE_ALPHA = 1e-4


@dataclass(frozen=True)
class ResamplingDesign:
    """The properties of the training sets that the estimators depend on.

    Attributes
    ----------
    fold_count
        The number of fits in a repeat, which together predict each measured row once.
    overlap
        How far the training sets share rows, or None if the variance needs no correction for that.
    ddof
        The delta degrees of freedom of the variance over repeats.
    level_monitor
        Tracks the rare levels that the training sets may lack, or is None if there are none.
    """

    fold_count: int = 1
    overlap: Overlap | None = None
    ddof: int = 1
    level_monitor: LevelMonitor | None = None

    @property
    def subsample_kind(self) -> ReplicateKind:
        """The kind of the auxiliary fits on fewer rows.

        The overlap correction κ is measured on "halves". Without a correction, these fits only
        detect rare outlier fits, which are more frequent on "thirds".
        """
        return "thirds" if self.overlap is None else "halves"


class LossAccumulator:
    """Accumulates one model's predictions under the loss of ``holdout``.

    Memory use doesn't grow with the product of fits and rows, since predictions are not kept.
    """

    def __init__(self, metadata: ModelMetadata, holdout: Holdout, design: ResamplingDesign) -> None:
        self.holdout = holdout
        self.fitted_curves: FittedCurves | None = None
        if holdout.feature is not None:
            self.fitted_curves = FittedCurves(holdout.feature, holdout.points)
        self._metadata = metadata
        self._ddof = design.ddof
        self._points = holdout.points
        self._moments = RunningMoments(holdout.points, design.fold_count)
        self._metric_scores: MetricScores | None = None
        if holdout.metric is not None:
            self._metric_scores = create_metric_scores(
                holdout.metric, holdout.points, design.fold_count
            )
        self._half_samples = _create_half_samples(metadata, holdout, design)
        self._levels: LevelAccumulator | None = None
        if design.level_monitor is not None:
            self._levels = LevelAccumulator(design.level_monitor, holdout.points)
        self._initial_estimates: Estimates | None = None
        self._initial_subset_estimates: SubsetEstimates = {}

    @property
    def n_fits(self) -> int:
        """The number of fits that have been accumulated, including auxiliary ones."""
        auxiliary_count = 0 if self._half_samples is None else self._half_samples.fit_count
        return len(self._moments.scores) + auxiliary_count

    def accepts_fits(self, kind: ReplicateKind) -> bool:
        """Return whether further fits of ``kind`` would be used."""
        return kind == "repeat" or self._get_auxiliary_accumulator(kind) is not None

    def add_fit(self, fit: Fit, prediction_index: int) -> None:
        """Accumulate ``fit.predictions[prediction_index]``.

        An invalid prediction raises `BVError`, unless the fit is auxiliary. Then the failure is
        recorded, and no more fits of that kind are accepted.
        """
        if not fit.task.is_auxiliary:
            prediction = fit.predictions[prediction_index]
            self.add_repeat_prediction(prediction[self._points.loss.response], fit)
            return
        if fit.task.kind == "diagnostic" and self._levels is not None:
            self._levels.add_diagnostic_fit(fit, prediction_index)
            return
        accumulator = self._get_auxiliary_accumulator(fit.task.kind)
        if accumulator is None:
            return
        if fit.failure:
            accumulator.failure = fit.failure
        else:
            prediction = fit.predictions[prediction_index]
            self._add_auxiliary_prediction(accumulator, prediction, fit.row_indices)

    def add_repeat_prediction(self, prediction: Array, fit: Fit) -> None:
        """Accumulate ``prediction``, which is one response of the full-size ``fit``."""
        row_indices = fit.row_indices
        loss = self._points.loss
        encoded = encode_prediction(loss, prediction)
        with np.errstate(over="ignore", invalid="ignore"):
            self._moments.add_fit(encoded, row_indices)
        if not np.isfinite(self._moments.scores[-1]).all():
            raise BVError(
                f"The loss of fit {len(self._moments.scores)} overflows: it predicted values as "
                f"large as {np.abs(encoded).max():.3g}. Check that the model converges."
            )
        if self._levels is not None and fit.level_counts is not None:
            self._levels.absences.add_fit(encoded, row_indices, fit.level_counts)
        if self._metric_scores is not None:
            self._metric_scores.add_fit(
                prediction if loss.discrete else encoded,
                ALL_ROWS if row_indices is None else row_indices,
            )
        if self.fitted_curves is not None:
            self.fitted_curves.add_prediction(encoded, row_indices)

    def compute_measurement(self, is_initial_look: bool = False) -> Measurement:
        """Estimate the terms from the fits so far.

        If ``is_initial_look``, the estimates are also kept for later measurements, so that they
        can be paired with a baseline.
        """
        estimator = self._create_estimator()
        estimates, pointwise = estimator.estimate_terms(self._points.subsets[0])
        if self._points.stated_noise is not None:
            self._check_stated_noise(
                self._points.stated_noise, estimates["bias"], pointwise["bias"]
            )
        estimates, pointwise = self._metadata.adjust_terms((estimates, pointwise), estimator)
        if is_initial_look:
            self._initial_estimates = estimates
        measurement = Measurement(
            metadata=self._metadata,
            holdout=self.holdout,
            estimator=estimator,
            estimates=estimates,
            pointwise=pointwise,
            n_fits=self.n_fits,
            initial_estimates=self._initial_estimates,
        )
        if is_initial_look:
            self._initial_subset_estimates = measurement.subset_estimates
        return replace(measurement, initial_subset_estimates=self._initial_subset_estimates)

    def _create_estimator(self) -> TermEstimator:
        """Return an estimator that reads this accumulator's running sums."""
        is_population = self._metadata.method == "problem"
        shortfalls = self._levels.compute_shortfalls(self._moments) if self._levels else None
        arguments = (self._moments, self._half_samples, is_population, self._ddof, shortfalls)
        if self._metric_scores is None:
            return TermEstimator(*arguments)
        return EffectEstimator(*arguments, scores=self._metric_scores)

    def _get_auxiliary_accumulator(self, kind: ReplicateKind) -> HalfSamples | SizeFactor | None:
        """Return the accumulator for auxiliary fits of ``kind``, or None if absent or failed."""
        half_samples = self._half_samples
        if half_samples is None or half_samples.failure is not None:
            return None
        if kind in SIZE_DIVISORS:
            return half_samples
        if not isinstance(half_samples, OverlapCorrection):
            return None
        size_factor = half_samples.size_factor
        return size_factor if size_factor is not None and size_factor.failure is None else None

    def _add_auxiliary_prediction(
        self,
        accumulator: HalfSamples | SizeFactor,
        prediction: Prediction,
        row_indices: Array | None,
    ) -> None:
        """Add ``prediction`` to ``accumulator``, or set its ``failure`` if the values are invalid."""
        loss = self._points.loss
        try:
            encoded = encode_prediction(loss, prediction[loss.response])
        except BVError as error:
            accumulator.failure = summarize_error(error)
            return
        if isinstance(accumulator, SizeFactor):
            decision_scores = prediction.get("scores") if loss.discrete else None
            accumulator.add_fit(encoded, row_indices, decision_scores)
        else:
            accumulator.add_fit(encoded, row_indices)

    def _check_stated_noise(self, noise: float, bias: Estimate, pointwise_bias: Array) -> None:
        """Raise `BVError` if ``noise`` is significantly greater than ``total - variance``.

        ``bias`` and ``pointwise_bias`` already have ``noise`` subtracted.
        """
        if bias.value >= 0 or len(self._points) < 2:
            return
        # ``noise`` is a population value, and the noise in the measured rows may be lower by chance.
        bias_plus_noise = Estimate(value=bias.value + noise, positive=True).add_error_source(
            "points", self._points.compute_sampling_errors(pointwise_bias)
        )
        _, sampling_bound = bias_plus_noise.compute_bounds(_STATED_NOISE_ALPHA)
        _, bias_bound = bias.compute_bounds()
        if noise > sampling_bound + bias_bound - bias.value:
            raise BVError(
                f"noise={noise:g} exceeds total - variance, which is {bias_plus_noise.value:.4g}. "
                "Pass it in the loss's units: a variance, not a deviation."
            )


def _create_half_samples(
    metadata: ModelMetadata, holdout: Holdout, design: ResamplingDesign
) -> HalfSamples | None:
    """Return the accumulator for fits of ``design.subsample_kind``, or None if they are unused."""
    if metadata.method == "predictions" or metadata.total_only_cause is not None:
        return None
    if design.overlap is None:
        return HalfSamples(holdout.points, SIZE_DIVISORS[design.subsample_kind])
    if holdout.metric is not None and holdout.metric.split == "total":
        # κ corrects the variance, and this metric has only a total.
        return None
    return OverlapCorrection(holdout.points, design.overlap)
