"""Splits the variance into the part from the training data and the part from the model's seed."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from .._data.evaluation import encode_prediction
from .._errors import BVError, check_choice, check_probability
from .._fitting.fit import Fit
from .._fitting.job import Arm
from .._inputs.options import Options
from .._inputs.preparation import prepare_inputs
from .._models.learner import Learner
from .._reporting import result_html, result_text
from .._reporting.records import SourcesRecord
from .._statistics.estimates import Estimate, compute_deviations
from .._statistics.evaluation_set import ALL_ROWS
from . import frames
from .experiment import Experiment
from .record_builders import summarize_estimates
from .result import Decomposition


@dataclass(frozen=True, repr=False)
class VarianceSources:
    """A model's variance, split by source.

    Attributes
    ----------
    data : float
        The variance that comes from the training set.
    seed : float
        The variance that remains on a fixed training set.
    variance : float
        ``data + seed``.
    decomposition : Decomposition
        The model's bias and variance, from the same fits.
    """

    data: float
    seed: float
    decomposition: Decomposition
    _estimates: dict[str, Estimate] = field(compare=False)

    @property
    def variance(self) -> float:
        return self.decomposition.variance

    def interval(self, source: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval for one source of variance.

        Parameters
        ----------
        source : {"data", "seed"}
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        low, high : float
        """
        estimate = self._estimates[check_choice("source", source, self._estimates)]
        low, high = estimate.compute_interval(check_probability("level", level))
        return low, high

    def to_frame(self) -> Any:
        """Return a data frame whose terms are "data" and "seed". See `Decomposition.to_frame`."""
        rows = frames.build_term_rows(self._estimates)
        return frames.build_frame(self.decomposition._measurement, {self.decomposition.loss: rows})

    def __repr__(self) -> str:
        return result_text.format_result(self._build_record())

    def _repr_html_(self) -> str:
        return result_html.render_layout(result_text.build_layout(self._build_record()))

    def _build_record(self) -> SourcesRecord:
        return {
            "kind": "variance_sources",
            "name": None,
            "decomposition": self.decomposition._build_record(),
            "sources": summarize_estimates(self._estimates),
        }


class VarianceSourcesExperiment(Experiment[VarianceSources]):
    """Fits each training set with two seeds, whose disagreement estimates the seed variance."""

    variance_requirement_name = "variance_sources"

    def __init__(self, model: Any, X: Any, y: Any, options: Options) -> None:
        learner = Learner(model, pretrained=options.get("pretrained", False))
        super().__init__([Arm(learner, seed_count=2)], prepare_inputs([learner], X, y, options))
        metric = self.inputs.primary_holdout.metric
        if metric is not None:
            raise BVError(
                f"loss={metric.name!r} doesn't split additively by source, so variance_sources "
                "needs an exact loss first, such as 'squared_error' or 'brier'."
            )
        #: For each full-size training set, the mean disagreement between its two fits.
        self._seed_disagreements: list[float] = []

    def add_fit(self, fit: Fit) -> None:
        __tracebackhide__ = True
        super().add_fit(fit)
        if fit.task.is_auxiliary:
            return
        points = self.inputs.primary_holdout.points
        loss = points.loss
        first, second = (
            encode_prediction(loss, prediction[loss.response]) for prediction in fit.predictions
        )
        if np.array_equal(first, second):
            # A deterministic model must get exactly 0, without rounding error.
            disagreements = np.zeros(len(first))
        else:
            disagreements = loss.compute_disagreement(first, second)
        row_indices = ALL_ROWS if fit.row_indices is None else fit.row_indices
        weighted_sum = points.sum_by_subset(disagreements, row_indices)[0]
        self._seed_disagreements.append(weighted_sum * self.job.source.fold_count / len(points))

    def build_result(self) -> VarianceSources:
        disagreements = np.array(self._seed_disagreements)
        seed_variance = Estimate(
            value=float(disagreements.mean()),
            errors={"seeds": compute_deviations(disagreements)},
            positive=True,
        )
        data_variance = self.measurements[0].primary["variance"].subtract(seed_variance)
        return VarianceSources(
            data=float(data_variance.value),
            seed=seed_variance.value,
            decomposition=self.build_decompositions()[0],
            _estimates={"data": data_variance, "seed": seed_variance},
        )


def variance_sources(
    model: Any, X: Any, y: Any = None, **options: Unpack[Options]
) -> VarianceSources:
    """Split the variance into the part from the training data and the part from the model's seed.

    Each training set is fitted twice, with different seeds.

    Parameters
    ----------
    model, X, y
        As for `decompose`.
    **options
        The keyword arguments of `decompose`. The first loss must be exact.

    Returns
    -------
    VarianceSources
    """
    __tracebackhide__ = True
    return VarianceSourcesExperiment(model, X, y, options).run()
