"""Accumulates one model's fits under all of a call's losses, and for its stability."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._fitting.fit import Fit
from .._inputs.holdout import HoldoutsByLoss
from .._resampling.tasks import ReplicateKind
from .accumulator import LossAccumulator, ResamplingDesign
from .measurement import ModelMetadata
from .model_measurement import ModelMeasurement
from .noise_bound import NoiseBound
from .result import Decomposition, build_decomposition
from .stability_accumulator import StabilityAccumulator


class ModelAccumulator:
    """Passes each fit to a `LossAccumulator` for each of ``holdouts``, and to `stability`.

    ``measure_stability`` permits extra accumulators for churn and instability. ``noise_bounds``
    maps loss names to the bounds that their measurements carry.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        holdouts: HoldoutsByLoss,
        design: ResamplingDesign,
        *,
        measure_stability: bool,
        noise_bounds: Mapping[str, NoiseBound] | None = None,
    ) -> None:
        self._by_loss = {
            name: LossAccumulator(metadata, holdout, design) for name, holdout in holdouts.items()
        }
        self._noise_bounds = noise_bounds or {}
        self.stability = StabilityAccumulator(metadata, self._by_loss, design, measure_stability)

    def accepts_fits(self, kind: ReplicateKind) -> bool:
        """Return whether any accumulator would use further fits of ``kind``."""
        if any(accumulator.accepts_fits(kind) for accumulator in self._by_loss.values()):
            return True
        return self.stability.accepts_fits(kind)

    def add_fit(self, fit: Fit, prediction_index: int) -> None:
        """Accumulate ``fit.predictions[prediction_index]``."""
        for accumulator in self._by_loss.values():
            accumulator.add_fit(fit, prediction_index)
        self.stability.add_fit(fit, prediction_index)

    def compute_measurement(self, is_initial_look: bool = False) -> ModelMeasurement:
        """Estimate the terms under each loss. See `LossAccumulator.compute_measurement`."""
        measurements = {
            accumulator: accumulator.compute_measurement(is_initial_look)
            for accumulator in self._by_loss.values()
        }
        stability = self.stability.create_stability(measurements)
        # A loss that needs no κ skips the auxiliary fits, but reports the count of all fits made.
        n_fits = max(self.stability.n_fits, *(accumulator.n_fits for accumulator in measurements))
        by_loss = {
            name: replace(
                measurements[accumulator],
                n_fits=n_fits,
                noise_bound=self._noise_bounds.get(name),
            )
            for name, accumulator in self._by_loss.items()
        }
        return ModelMeasurement(by_loss, stability)

    def build_result(
        self, measurement: ModelMeasurement, notes: Sequence[str] = ()
    ) -> Decomposition:
        """Return the public result of the latest ``measurement``, with ``notes`` appended."""
        fitted_curves = {
            name: accumulator.fitted_curves.build_record()
            for name, accumulator in self._by_loss.items()
            if accumulator.fitted_curves is not None
        }
        return build_decomposition(measurement, fitted_curves, notes)
