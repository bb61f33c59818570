"""Decompositions over the values of one parameter, and assertions about their trend."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from .._errors import BVError, LimitExceeded, check_non_negative
from .._host import HOST_STACK
from .._reporting import claims, plots, result_html, result_text
from .._reporting.records import CurveRecord
from .._statistics import extrapolation
from . import frames
from .differences import CLAIM_ALPHA, assert_below_zero, estimate_difference, estimate_excess
from .record_builders import build_loss_record, summarize_estimates
from .result import Decomposition, ResultsByLoss

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A difference below this fraction of the total is floating-point rounding, not a trend reversal.
_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True, repr=False)
class Curve:
    """A decomposition for each of ``values`` of ``parameter``, all on the same training sets."""

    parameter: str
    values: tuple[Any, ...]
    results: tuple[Decomposition, ...]
    _model: str

    @property
    def by_loss(self) -> dict[str, Curve]:
        """The curve under each of the call's losses, by loss name."""
        points = [result.by_loss for result in self.results]
        return ResultsByLoss(
            {
                loss_name: replace(self, results=tuple(point[loss_name] for point in points))
                for loss_name in points[0]
            },
            self.results[0]._output_count,
        )

    @property
    def best(self) -> Any:
        """The parameter value with the lowest total."""
        return self.values[self._best_index]

    @property
    def _best_index(self) -> int:
        return min(range(len(self.values)), key=lambda index: self.results[index].total)

    def assert_rises(self, term: str) -> None:
        """Assert that ``term`` ends significantly above its start, with no significant fall.

        Raises `LimitExceeded` if the claim is false, and `Unresolved` if the fits can't decide it.
        """
        __tracebackhide__ = True
        with HOST_STACK[-1].track_assertion():
            self._assert_trend(term, "rises")

    def assert_falls(self, term: str) -> None:
        """Assert that ``term`` ends significantly below its start, with no significant rise.

        Raises `LimitExceeded` if the claim is false, and `Unresolved` if the fits can't decide it.
        """
        __tracebackhide__ = True
        with HOST_STACK[-1].track_assertion():
            self._assert_trend(term, "falls")

    def _assert_trend(self, term: str, trend: Literal["rises", "falls"]) -> None:
        """Assert that no step of ``term`` contradicts ``trend``, and that its endpoints show it."""
        __tracebackhide__ = True
        measurements = [result._measurement for result in self.results]
        labels = [_format_value(value) for value in self.values]
        claim = claims.describe_trend_claim(term, trend, self.parameter, labels[0], labels[-1])
        # The term is claimed to increase along these indices.
        indices = list(range(len(self.values)))
        if trend == "falls":
            indices.reverse()
        step_alpha = CLAIM_ALPHA / (len(indices) - 1)  # Bonferroni correction over the steps.
        for index, next_index in pairwise(indices):
            decrease = estimate_difference(measurements[index], measurements[next_index], term)
            min_decrease, _ = decrease.compute_bounds(step_alpha)
            if min_decrease > _ROUNDING_TOLERANCE * self.results[index].total:
                start = min(index, next_index)
                step_labels = (labels[start], labels[start + 1])
                raise LimitExceeded(claims.format_trend_reversal(claim, step_labels, repr(self)))
        decrease = estimate_difference(measurements[indices[0]], measurements[indices[-1]], term)
        assert_below_zero(decrease, self.results[0].n_fits, claim, self.__repr__)

    def assert_near_best(self, value: Any, rel: float = 0.05) -> None:
        """Assert that the total at ``value`` is at most ``1 + rel`` times the lowest total.

        Raises `LimitExceeded` if the claim is false, and `Unresolved` if the fits can't decide it.
        """
        __tracebackhide__ = True
        with HOST_STACK[-1].track_assertion():
            measurement = self.results[self._find_index(value)]._measurement
            best_measurement = self.results[self._best_index]._measurement
            excess = estimate_excess(measurement, best_measurement, "total", rel)
            claim = claims.describe_near_best_claim(
                self.parameter, _format_value(value), _format_value(self.best), rel
            )
            assert_below_zero(excess, measurement.n_fits, claim, self.__repr__, or_equal=True)

    def _find_index(self, value: Any) -> int:
        """Return the index of the first of ``values`` that equals ``value``, up to rounding."""
        for index, curve_value in enumerate(self.values):
            if _is_same_value(curve_value, value):
                return index
        raise BVError(f"value must be one of the curve's, {list(self.values)}, got {value!r}.")

    def size_for(self, variance: float) -> int | None:
        """Return the number of training rows at which a learning curve reaches ``variance``.

        Beyond the largest size, this extrapolates a power law through the larger sizes. It returns
        None if the curve has no significant decrease, or has levelled off above ``variance``. If
        every size reaches ``variance``, it returns the smallest.
        """
        target_variance = check_non_negative("variance", variance)
        if tuple(result.n_train for result in self.results) != self.values:
            raise BVError(f"size_for needs a learning curve, got a curve over {self.parameter}.")
        results_by_size = dict(zip(self.values, self.results, strict=True))
        sizes = sorted(results_by_size)
        variances = [results_by_size[size]._measurement["variance"] for size in sizes]
        return extrapolation.estimate_required_size(target_variance, sizes, variances)

    def to_frame(self) -> Any:
        """Return the rows of `Decomposition.to_frame` for each of ``values``.

        The first column holds the value, and is named after ``parameter``. If another column has
        that name, as "loss" may, it gets the prefix "param_".
        """
        column = frames.select_parameter_column(self.parameter)
        rows_by_loss = {
            name: [
                {column: value} | row
                for value, result in zip(curve.values, curve.results, strict=True)
                for row in frames.build_measurement_rows(result._measurement)
            ]
            for name, curve in self.by_loss.items()
        }
        return frames.build_frame(self.results[0]._measurement, rows_by_loss, key_columns=[column])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each term with its intervals on ``ax``, or on a new figure, and return the axes."""
        return plots.plot_curve(self._build_record(), ax)

    def __repr__(self) -> str:
        return result_text.format_result(self._build_record())

    def _repr_html_(self) -> str:
        return result_html.render_layout(result_text.build_layout(self._build_record()))

    def _build_record(self) -> CurveRecord:
        """Return the curve as JSON-serializable data, for displays and reports."""
        is_numeric = all(isinstance(value, Real) and math.isfinite(value) for value in self.values)
        return {
            "kind": "curve",
            "name": None,
            "model": self._model,
            **build_loss_record(self.results[0]._measurement),
            "parameter": self.parameter,
            "values": [_format_value(value) for value in self.values],
            "positions": [float(value) for value in self.values] if is_numeric else None,
            "terms": [summarize_estimates(result._estimates) for result in self.results],
            "best": self._best_index,
            "n_fits": max(result.n_fits for result in self.results),
            "notes": [
                f"At {_format_value(value)}: {note}"
                for value, result in zip(self.values, self.results, strict=True)
                for note in result.notes
            ],
        }


def _format_value(value: Any) -> str:
    """Return a parameter ``value`` as one line of text, with 4 significant digits for a float."""
    return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())


def _is_same_value(first: Any, second: Any) -> bool:
    """Return whether two values are equal, up to rounding such as that of ``numpy.logspace``."""
    if isinstance(first, Real) and isinstance(second, Real):
        return math.isclose(first, second)
    return bool(first == second)
