"""An ensemble's error as its members' bias plus their variance, minus their diversity.

The decomposition is that of Wood et al. (2023), "A unified theory of diversity in ensemble
learning".
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from .._errors import BVError, check_choice, check_probability
from .._fitting.fit import Fit
from .._fitting.job import Arm
from .._inputs.options import Options
from .._inputs.preparation import prepare_inputs
from .._models.ensembles import EnsembleLearner
from .._reporting import result_html, result_text
from .._reporting.records import DiversityRecord, build_interval_record
from .._statistics.budget import PrecisionRequest
from .._statistics.estimates import Estimate
from . import frames
from .experiment import Experiment
from .measurement import Measurement, is_imprecise
from .member_accumulator import MemberAccumulator
from .result import Decomposition

#: A linear combination of estimates, as (weight, estimate) pairs.
type _WeightedSum = Sequence[tuple[float, Estimate]]

#: A diversity below this fraction of the constant model's loss is rounding error.
_NEGLIGIBLE_DIVERSITY_FRACTION = 1e-12


@dataclass(frozen=True, kw_only=True, repr=False)
class Diversity:
    """An ensemble's error, in terms of its members.

    Attributes
    ----------
    total, member_bias, member_variance, diversity : float
        ``total == member_bias + member_variance - diversity + (noise or 0)``.
    noise : float or None
        If it is None, ``member_bias`` includes the noise.
    by_effect : bool
        False if the ensemble predicts its members' centroid under the loss. Then ``diversity`` is
        their mean divergence from its prediction. Otherwise it is their mean loss minus the
        ensemble's, which may be negative.
    decomposition : Decomposition
        The ensemble's own bias and variance, from the same fits.
    """

    total: float
    member_bias: float
    member_variance: float
    diversity: float
    noise: float | None = None
    by_effect: bool
    decomposition: Decomposition
    _weighted_sums: Mapping[str, _WeightedSum] = field(compare=False)

    def interval(self, term: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval for a term.

        Parameters
        ----------
        term : {"total", "member_bias", "member_variance", "diversity", "noise"}
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        low, high : float
        """
        summands = self._weighted_sums[check_choice("term", term, self._weighted_sums)]
        level = check_probability("level", level)
        # Members share their training sets, so their errors are treated as perfectly correlated.
        scaled_intervals = [
            np.sort(np.multiply(weight, estimate.compute_interval(level)))
            for weight, estimate in summands
        ]
        low, high = np.sum(scaled_intervals, axis=0)
        return float(low), float(high)

    def to_frame(self) -> Any:
        """Return a data frame with a row for each term. See `Decomposition.to_frame`."""
        rows = [
            frames.build_term_row(term, getattr(self, term), self.interval(term))
            for term in self._weighted_sums
        ]
        return frames.build_frame(self.decomposition._measurement, {self.decomposition.loss: rows})

    def __repr__(self) -> str:
        return result_text.format_result(self._build_record())

    def _repr_html_(self) -> str:
        return result_html.render_layout(result_text.build_layout(self._build_record()))

    def _build_record(self) -> DiversityRecord:
        return {
            "kind": "diversity",
            "name": None,
            "decomposition": self.decomposition._build_record(),
            "terms": {
                term: build_interval_record(getattr(self, term), *self.interval(term))
                for term in self._weighted_sums
            },
            "by_effect": self.by_effect,
        }


class DiversityExperiment(Experiment[Diversity]):
    """Measures an ensemble and each of its members. `measurements` holds only the ensemble's."""

    label_requirement_name = "diversity"
    variance_requirement_name = "diversity"

    #: Created from the first fit, which determines the members.
    _members: MemberAccumulator

    def __init__(self, model: Any, X: Any, y: Any, options: Options) -> None:
        learner = EnsembleLearner(model, pretrained=options.get("pretrained", False))
        inputs = prepare_inputs([learner], X, y, options)
        holdout = inputs.primary_holdout
        if holdout.metric is not None:
            raise BVError(
                f"loss={holdout.metric.name!r} has no diversity term, so diversity needs an exact "
                "loss first, such as 'squared_error', 'zero_one' or 'brier'."
            )
        learner.loss = holdout.points.loss
        super().__init__([Arm(learner)], inputs)
        self._member_measurements: list[Measurement] = []

    def add_fit(self, fit: Fit) -> None:
        __tracebackhide__ = True
        super().add_fit(fit)
        if not hasattr(self, "_members"):
            self._members = MemberAccumulator(
                fit, self.inputs.primary_holdout, self.job.source.method, self._design
            )
        self._members.add_fit(fit)

    def request_precision(self, precise: bool) -> Iterator[PrecisionRequest]:
        """Request ±10% for the diversity, and for the variances of the ensemble and its members."""
        estimate = self._members.estimate_diversity()
        constant_loss = self.measurements[0].primary.constant_loss
        if is_imprecise(estimate, _NEGLIGIBLE_DIVERSITY_FRACTION * constant_loss):
            yield PrecisionRequest(estimate)
        yield from super().request_precision(precise)
        for measurement in self._member_measurements:
            yield from measurement.request_precision()

    def build_result(self) -> Diversity:
        members = list(zip(self._members.weights.tolist(), self._member_measurements, strict=True))
        weighted_sums: dict[str, _WeightedSum] = {
            "member_bias": [(weight, member["bias"]) for weight, member in members],
            # A pooled member's variance is its centroid's, plus its spread around the centroid.
            "member_variance": [
                (1, self._members.estimate_pooled_spread()),
                *((weight, member["variance"]) for weight, member in members),
            ],
            "diversity": [(1, self._members.estimate_diversity())],
        }
        ensemble_estimates = self.measurements[0].primary.estimates
        for term in ("noise", "total"):
            if term in ensemble_estimates:
                weighted_sums[term] = [(1, ensemble_estimates[term])]
        values = {
            term: float(sum(weight * estimate.value for weight, estimate in summands))
            for term, summands in weighted_sums.items()
        }
        return Diversity(
            **values,
            by_effect=self._members.by_effect,
            decomposition=self.build_decompositions()[0],
            _weighted_sums=weighted_sums,
        )

    def _update_measurements(self) -> None:
        super()._update_measurements()
        self._member_measurements = self._members.compute_measurements()

    def _needs_swaps(self) -> bool:
        return super()._needs_swaps() or any(
            measurement.estimator.needs_swaps for measurement in self._member_measurements
        )


def diversity(model: Any, X: Any, y: Any = None, **options: Unpack[Options]) -> Diversity:
    """Split an ensemble's error into its members' bias and variance, minus their diversity.

    Parameters
    ----------
    model : estimator or callable
        One of scikit-learn's forests, extra trees, bagging, voting or stacking, which may be a
        pipeline's last step. Or a training function that returns a list of members, which are
        combined by their centroid under the loss or, under 0-1 loss, by a vote.
    X, y
        As for `decompose`.
    **options
        The keyword arguments of `decompose`. The first loss must be exact.

    Returns
    -------
    Diversity
    """
    __tracebackhide__ = True
    return DiversityExperiment(model, X, y, options).run()
