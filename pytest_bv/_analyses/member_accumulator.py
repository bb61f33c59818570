"""Accumulates the bias, variance and diversity of an ensemble's members.

A fit's first prediction is the ensemble's, and the rest are its members'. Members that are draws
from one learner, as in a forest, arrive pooled into their centroid and their spread around it.
"""

from dataclasses import replace

import numpy as np

from .._data.evaluation import encode_prediction
from .._data.memory import check_moment_memory
from .._errors import BVError
from .._fitting.fit import Fit
from .._inputs.holdout import Holdout
from .._models.responses import EnsembleComposition
from .._statistics.array_ops import is_close_to_rounding
from .._statistics.estimates import Estimate, compute_deviations
from .._statistics.evaluation_set import ALL_ROWS, EvaluationSet
from .._statistics.losses import Brier
from .._types import Array
from .accumulator import LossAccumulator, ResamplingDesign
from .measurement import Measurement, ModelMetadata


class _VoteShareLoss(Brier):
    """The squared distance between vote shares, scaled to equal 0-1 loss between one-hot labels."""

    @property
    def scale(self) -> float:
        return 0.5 / self.output_count


class _MeanLossAccumulator:
    """Averages a per-row loss that is computed within each fit, and so needs no overlap correction.

    If ``is_population``, the estimate's errors include the sampling of ``points``.
    """

    def __init__(self, points: EvaluationSet, fold_count: int, is_population: bool) -> None:
        self._points = points
        self._fold_count = fold_count
        self._is_population = is_population
        self._fit_contributions: list[float] = []
        self._row_sums = np.zeros(len(points))

    def add_losses(self, losses: Array, row_indices: Array | slice) -> None:
        """Add one fit's ``losses`` at ``row_indices``."""
        self._row_sums[row_indices] += losses
        weighted_sum = self._points.sum_by_subset(losses, row_indices)[0]
        self._fit_contributions.append(weighted_sum / len(self._points))

    def estimate_mean(self, positive: bool = True) -> Estimate:
        """Return the mean over fits. ``positive`` says that the true value can't be negative."""
        fit_means = np.array(self._fit_contributions) * self._fold_count
        errors = {"fits": compute_deviations(fit_means)}
        if self._is_population:
            errors["points"] = self._points.compute_sampling_errors(self._row_sums / len(fit_means))
        return Estimate(value=float(fit_means.mean()), errors=errors, positive=positive)


class MemberAccumulator:
    """Accumulates the members' predictions on ``holdout``.

    ``first_fit`` determines the number of members and their weights, and must still be passed to
    `add_fit`. ``method`` is the source's resampling method.

    Attributes
    ----------
    weights
        Each member's weight in the ensemble. They sum to 1.
    by_effect
        Whether any fit's ensemble prediction differed from its members' centroid under the loss.
    """

    def __init__(
        self, first_fit: Fit, holdout: Holdout, method: str, design: ResamplingDesign
    ) -> None:
        self.weights = _get_composition(first_fit).weights
        self.by_effect = False
        self._points = holdout.points
        member_count = len(self.weights)
        check_moment_memory(len(holdout.points), holdout.encoder.column_count, member_count + 1)
        member_holdout = _build_member_holdout(holdout, first_fit)
        self._member_loss = member_holdout.points.loss
        metadata = ModelMetadata(model="member", method=method)
        self._members = [
            LossAccumulator(metadata, member_holdout, design) for _ in range(member_count)
        ]
        arguments = (holdout.points, design.fold_count, method == "problem")
        self._pooled_spread = _MeanLossAccumulator(*arguments)
        self._divergence = _MeanLossAccumulator(*arguments)
        self._diversity_effect = _MeanLossAccumulator(*arguments)

    def add_fit(self, fit: Fit) -> None:
        """Accumulate the members of ``fit``. Raise `BVError` if their number has changed."""
        __tracebackhide__ = True
        if fit.failure is None:
            member_count = len(_get_composition(fit).weights)
            if member_count != len(self._members):
                raise BVError(
                    f"model must return the same number of members from every fit, got "
                    f"{len(self._members)} and {member_count}."
                )
        for prediction_index, member in enumerate(self._members, 1):
            member.add_fit(fit, prediction_index)
        if not fit.task.is_auxiliary:
            self._add_diversity(fit)

    def compute_measurements(self) -> list[Measurement]:
        """Return the terms of each member, in the order of `weights`."""
        return [member.compute_measurement() for member in self._members]

    def estimate_pooled_spread(self) -> Estimate:
        """Return the mean divergence of pooled members from their centroid."""
        return self._pooled_spread.estimate_mean()

    def estimate_diversity(self) -> Estimate:
        """Return the members' mean divergence from their centroid.

        If `by_effect`, return their mean loss minus the ensemble's instead, which can be negative.
        """
        if self.by_effect:
            return self._diversity_effect.estimate_mean(positive=False)
        return self._divergence.estimate_mean()

    def _add_diversity(self, fit: Fit) -> None:
        """Accumulate both definitions of diversity for a full-size ``fit``."""
        points = self._points
        loss = points.loss
        row_indices = ALL_ROWS if fit.row_indices is None else fit.row_indices
        ensemble = encode_prediction(loss, fit.predictions[0][loss.response])
        members = [
            encode_prediction(self._member_loss, prediction[self._member_loss.response])
            for prediction in fit.predictions[1:]
        ]
        weighted_members = list(zip(self.weights, members, strict=True))
        mean_dual = sum(weight * loss.to_dual(member) for weight, member in weighted_members)
        centroid = loss.to_primal(np.asarray(mean_dual))
        pooled_spread = _get_composition(fit).spread
        divergence = pooled_spread + sum(
            weight * loss.compute_divergence(centroid, member)
            for weight, member in weighted_members
        )
        # The members' mean loss is their centroid's loss plus their divergence from it.
        targets = (points.labels if points.truth is None else points.truth)[row_indices]
        ensemble_loss = loss.compute_divergence(targets, ensemble)
        loss_above_centroid = ensemble_loss - loss.compute_divergence(targets, centroid)
        if loss.discrete or not is_close_to_rounding(ensemble, centroid):
            self.by_effect = True
        self._pooled_spread.add_losses(pooled_spread, row_indices)
        self._divergence.add_losses(divergence, row_indices)
        self._diversity_effect.add_losses(divergence - loss_above_centroid, row_indices)


def _get_composition(fit: Fit) -> EnsembleComposition:
    """Return the composition of ``fit``, which every successful fit of an ensemble has."""
    assert fit.composition is not None
    return fit.composition


def _build_member_holdout(holdout: Holdout, first_fit: Fit) -> Holdout:
    """Return ``holdout`` without classes, slices or a plot feature, under the members' loss.

    Under 0-1 loss, pooled members predict vote shares instead of labels.
    """
    points = replace(holdout.points, partitions={})
    loss = points.loss
    if loss.response not in first_fit.predictions[1]:
        vote_share_loss = _VoteShareLoss().with_shape(loss.output_count, loss.class_count)
        points = replace(points, loss=vote_share_loss)
    return replace(holdout, points=points, feature=None)
