"""The paired comparison of two models that are fitted on the same training sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from .._errors import check_probability
from .._fitting.job import Arm
from .._host import HOST_STACK
from .._inputs.incumbent import prepare_incumbent_features
from .._inputs.options import Options
from .._inputs.preparation import prepare_inputs
from .._models.learner import Learner
from .._reporting import claims, result_html, result_text
from .._reporting.records import ComparisonRecord
from .._statistics.budget import PrecisionRequest
from . import frames
from .data_errors import estimate_over_data, is_over_data
from .differences import (
    assert_below_zero,
    estimate_difference,
    estimate_excess,
    get_comparable_terms,
    request_sign_resolution,
)
from .experiment import Experiment
from .measurement import Estimates, Measurement
from .record_builders import summarize_estimates
from .result import Decomposition, ResultsByLoss

#: The default tolerance of `Comparison.assert_no_worse`, as a fraction of the incumbent's term.
_DEFAULT_REL = 0.05


@dataclass(frozen=True, repr=False)
class Comparison:
    """The decompositions of two models, and the paired differences between their terms."""

    candidate: Decomposition
    incumbent: Decomposition

    @property
    def by_loss(self) -> dict[str, Comparison]:
        """The comparison under each of the call's losses, by loss name."""
        incumbents = self.incumbent.by_loss
        return ResultsByLoss(
            {
                loss_name: Comparison(candidate, incumbents[loss_name])
                for loss_name, candidate in self.candidate.by_loss.items()
            },
            self.candidate._output_count,
        )

    def difference(self, term: str) -> float:
        """Return the candidate's ``term`` minus the incumbent's."""
        return float(estimate_difference(*self._measurements, term).value)

    def interval(
        self, term: str, level: float = 0.95, *, over: str = "seed"
    ) -> tuple[float, float]:
        """Return the confidence interval of `difference` for ``term``, with coverage ``level``.

        For the bias and the total, it includes the error from sampling the measured rows.
        ``over="data"`` covers the mean difference over other samples of the same size, as in
        `Terms.interval`.
        """
        if is_over_data(over):
            candidate, incumbent = (
                estimate_over_data(measurement, term) for measurement in self._measurements
            )
            difference = candidate.subtract(incumbent, same_term=True)
        else:
            difference = estimate_difference(*self._measurements, term)
        low, high = difference.compute_interval(check_probability("level", level))
        # xdist can serialize a plain tuple in a user property, but not a named tuple.
        return low, high

    def to_frame(self) -> Any:
        """Return the differences as a data frame, in the form of `Decomposition.to_frame`.

        "estimate", "low" and "high" describe `difference`. The columns "candidate" and "incumbent"
        hold each model's own term.
        """
        rows_by_loss = {
            name: comparison._build_frame_rows() for name, comparison in self.by_loss.items()
        }
        return frames.build_frame(
            self.candidate._measurement, rows_by_loss, value_columns=("candidate", "incumbent")
        )

    def assert_lower(self, term: str) -> None:
        """Assert that the candidate's ``term`` is significantly lower than the incumbent's.

        Raises `LimitExceeded` if the claim is false, and `Unresolved` if the fits can't decide it.
        """
        __tracebackhide__ = True
        with HOST_STACK[-1].track_assertion():
            difference = estimate_difference(*self._measurements, term)
            claim = claims.describe_lower_claim(term)
            assert_below_zero(difference, self.candidate.n_fits, claim, self.__repr__)

    def assert_no_worse(self, term: str, rel: float = _DEFAULT_REL) -> None:
        """Assert that the candidate's ``term`` is at most ``1 + rel`` times the incumbent's.

        Raises `LimitExceeded` if the claim is false, and `Unresolved` if the fits can't decide it.
        """
        __tracebackhide__ = True
        with HOST_STACK[-1].track_assertion():
            excess = estimate_excess(*self._measurements, term, rel)
            claim = claims.describe_no_worse_claim(term, rel)
            assert_below_zero(excess, self.candidate.n_fits, claim, self.__repr__, or_equal=True)

    @property
    def _measurements(self) -> tuple[Measurement, Measurement]:
        """The measurements of the candidate and the incumbent, in that order."""
        return self.candidate._measurement, self.incumbent._measurement

    def __repr__(self) -> str:
        return result_text.format_result(self._build_record())

    def _repr_html_(self) -> str:
        return result_html.render_layout(result_text.build_layout(self._build_record()))

    def _build_frame_rows(self) -> list[frames.FrameRow]:
        """Return the rows of the differences on all rows, and then on each class and slice."""
        candidate, incumbent = self._measurements
        rows = _build_difference_rows(candidate, incumbent)
        for key in frames.iter_subset_keys(candidate):
            columns = frames.build_subset_columns(candidate, *key)
            subsets = candidate.select_subset(*key), incumbent.select_subset(*key)
            rows += [columns | row for row in _build_difference_rows(*subsets)]
        return rows

    def _build_record(self) -> ComparisonRecord:
        """Return the comparison as JSON-serializable data, for displays and reports."""
        return {
            "kind": "comparison",
            "name": None,
            "candidate": self.candidate._build_record(),
            "incumbent": self.incumbent._build_record(),
            "differences": summarize_estimates(_estimate_differences(*self._measurements)),
        }


def _estimate_differences(candidate: Measurement, incumbent: Measurement) -> Estimates:
    """Return ``candidate`` minus ``incumbent``, for each term that both have."""
    return {
        term: estimate_difference(candidate, incumbent, term)
        for term in get_comparable_terms(candidate)
        if term in incumbent.estimates
    }


def _build_difference_rows(candidate: Measurement, incumbent: Measurement) -> list[frames.FrameRow]:
    """Return a frame row for each difference, with the term's value for both models."""
    rows = frames.build_term_rows(_estimate_differences(candidate, incumbent))
    for row in rows:
        row["candidate"] = float(candidate[row["term"]].value)
        row["incumbent"] = float(incumbent[row["term"]].value)
    return rows


class CompareExperiment(Experiment[Comparison]):
    """Fits ``candidate`` and ``incumbent`` as two arms, on the same training sets of ``X, y``."""

    def __init__(
        self,
        candidate: Any,
        incumbent: Any,
        X: Any,
        y: Any,
        options: Options,
        X_incumbent: Any = None,
    ) -> None:
        is_pretrained = options.get("pretrained", False)
        learners = [
            Learner(candidate, "candidate", pretrained=is_pretrained),
            Learner(incumbent, "incumbent", pretrained=is_pretrained),
        ]
        inputs = prepare_inputs(learners, X, y, options)
        features = prepare_incumbent_features(X_incumbent, learners[1], X, y, inputs)
        super().__init__([Arm(learners[0]), Arm(learners[1], features=features)], inputs)

    def request_precision(self, precise: bool) -> Iterator[PrecisionRequest]:
        """Also request fits until both ``assert_*`` methods are decidable at their defaults."""
        candidates, incumbents = (measurement.by_loss.values() for measurement in self.measurements)
        for candidate, incumbent in zip(candidates, incumbents, strict=True):
            excesses = (
                estimate_excess(candidate, incumbent, term, rel)
                for term in get_comparable_terms(candidate)
                for rel in (0, _DEFAULT_REL)
            )
            yield from request_sign_resolution(excesses, candidate.n_fits)
        yield from super().request_precision(precise)

    def build_result(self) -> Comparison:
        """Return the comparison of the two arms, from the fits made so far."""
        return Comparison(*self.build_decompositions())


def compare(
    candidate: Any,
    incumbent: Any,
    X: Any,
    y: Any = None,
    *,
    X_incumbent: Any = None,
    **options: Unpack[Options],
) -> Comparison:
    """Decompose two models on the same training sets, and return their `Comparison`.

    ``candidate`` is the new model, and ``incumbent`` the one that it would replace. Assert on the
    result with `Comparison.assert_lower` or `Comparison.assert_no_worse`.

    ``X``, ``y`` and ``options`` are the arguments of `decompose`. ``fits`` and ``max_fits`` apply
    to each model separately.

    ``X_incumbent`` has other features of the same rows, on which the incumbent is fitted instead of
    ``X``. With one model in both roles, that shows whether a column helps. It can't be combined
    with ``test`` or a `Problem`.
    """
    __tracebackhide__ = True
    return CompareExperiment(candidate, incumbent, X, y, options, X_incumbent).run()
