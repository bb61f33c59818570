"""Selects and feeds the tracks from which churn and instability are estimated.

Churn is twice the variance of the predicted labels under 0-1 loss. A row's standard deviation is
the square root of its variance under a quadratic loss. If the call doesn't measure such a loss, an
extra accumulator is created for it.
"""

from collections.abc import Mapping
from dataclasses import replace

from .._errors import BVError
from .._fitting.fit import Fit
from .._inputs.holdout import Holdout
from .._resampling.tasks import ReplicateKind
from .._statistics.evaluation_set import Partition
from .._statistics.losses import Brier, SquaredError, ZeroOne
from .._statistics.losses.base import Loss, Response
from .._statistics.metric_scores import decode_targets
from .accumulator import LossAccumulator, ResamplingDesign
from .measurement import Measurement, ModelMetadata
from .stability import Stability
from .stability_tracks import InstabilityTrack, ResponseTrack

#: The largest rows × outputs × classes for which stability is measured by default. At this size
#: the sums take a few megabytes, and a few milliseconds per fit.
_MAX_DEFAULT_PREDICTION_SIZE = 100_000


def should_measure_stability(stability: object, prediction_size: float) -> bool:
    """Validate the ``stability`` option, and return whether to create extra accumulators.

    ``prediction_size`` is rows × outputs × classes. It decides if ``stability`` is None.
    """
    if not isinstance(stability, bool | None):
        raise BVError(f"stability must be True, False or None, got {stability!r}.")
    if stability is None:
        return prediction_size <= _MAX_DEFAULT_PREDICTION_SIZE
    return stability


class StabilityAccumulator:
    """Holds a track for each of "instability" and "churn" that can be measured.

    ``loss_accumulators`` maps the call's loss names to their accumulators, which are shared where
    possible and must receive each fit first. If ``allow_extra_sums`` is False, only the terms that
    they provide at no further cost are measured.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        loss_accumulators: Mapping[str, LossAccumulator],
        design: ResamplingDesign,
        allow_extra_sums: bool,
    ) -> None:
        holdout = _select_base_holdout(loss_accumulators)
        class_count = holdout.points.loss.class_count
        column_count = holdout.points.loss.output_count * max(class_count - 1, 1)
        losses: dict[str, Loss] = {"instability": SquaredError()}
        if class_count > 1:
            losses = {"instability": Brier(), "churn": ZeroOne()}

        self._total_only_cause = metadata.total_only_cause
        if self._total_only_cause is not None:
            losses = {}

        self._tracks: dict[str, ResponseTrack] = {}
        self._skipped_terms: set[str] = set()
        for term, loss in losses.items():
            shared = loss_accumulators.get(loss.name)
            if shared is not None and shared.holdout.metric is not None:
                # A scorer that has the same name is a different loss.
                shared = None
            needs_extra_sums = shared is None or (term == "instability" and column_count > 1)
            if needs_extra_sums and not allow_extra_sums:
                self._skipped_terms.add(term)
                continue
            accumulator = shared or LossAccumulator(metadata, _replace_loss(holdout, loss), design)
            if term == "churn":
                self._tracks[term] = ResponseTrack(accumulator, shared is None)
            else:
                self._tracks[term] = InstabilityTrack(
                    accumulator, shared is None, design.fold_count
                )

    @property
    def responses(self) -> tuple[Response, ...]:
        """The model outputs that the tracks read."""
        return tuple(track.response for track in self._tracks.values())

    @property
    def n_fits(self) -> int:
        return max((track.accumulator.n_fits for track in self._tracks.values()), default=0)

    def accepts_fits(self, kind: ReplicateKind) -> bool:
        """Return whether any track would use further fits of ``kind``."""
        return any(track.accumulator.accepts_fits(kind) for track in self._tracks.values())

    def add_fit(self, fit: Fit, prediction_index: int) -> None:
        """Add ``fit.predictions[prediction_index]`` to each track, and drop any that rejects it."""
        for term, track in list(self._tracks.items()):
            try:
                track.add_fit(fit, prediction_index)
            except BVError:
                # The call's losses don't need this response, so the run continues without it.
                del self._tracks[term]

    def create_stability(self, measurements: Mapping[LossAccumulator, Measurement]) -> Stability:
        """Return the stability at this look, reusing the ``measurements`` of the call's losses."""
        return Stability(self._tracks, measurements, self._skipped_terms, self._total_only_cause)


def _select_base_holdout(loss_accumulators: Mapping[str, LossAccumulator]) -> Holdout:
    """Return the first holdout whose labels are classes or, if there is none, the first holdout."""
    holdouts = [accumulator.holdout for accumulator in loss_accumulators.values()]
    for holdout in holdouts:
        if holdout.points.loss.class_count > 1:
            return holdout
    return holdouts[0]


def _replace_loss(holdout: Holdout, loss: Loss) -> Holdout:
    """Return the rows of ``holdout`` encoded for ``loss``, without a truth or a stated noise.

    Classes and slices are kept only for 0-1 loss, since instability has no per-subset guard.
    """
    points = holdout.points
    loss = loss.with_shape(points.loss.output_count, points.loss.class_count)
    targets = decode_targets(points)
    partitions = dict(points.partitions) if loss.discrete else {}
    if loss.discrete and loss.output_count == 1 and points.has_labels:
        partitions["class"] = [Partition(holdout.encoder.classes, targets[:, 0])]
    has_same_encoding = points.labels.shape[1] == loss.output_count * loss.class_count
    labels = points.labels if has_same_encoding else loss.encode_targets(targets)
    points = replace(
        points, loss=loss, labels=labels, truth=None, stated_noise=None, partitions=partitions
    )
    return Holdout(holdout.encoder, points, holdout.row_positions, holdout.checksum)
