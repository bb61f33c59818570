"""The geometry of the HTML report's charts: bar scales, subset rankings and SVG coordinates."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import matplotlib
import matplotlib.figure
import numpy as np

from . import plots, verdicts
from .number_format import compute_display_bounds, format_number
from .records import (
    CheckRecord,
    CurveRecord,
    DecompositionRecord,
    FittedCurvesRecord,
    IntervalRecord,
    StabilityRecord,
    SubsetRecord,
)

#: The size of an inline chart's plot area, in SVG user units.
_CHART_WIDTH = 600
_CHART_HEIGHT = 260
#: A ranking has a bar for each check, within these bounds. A collapsed table has every subset.
_MIN_RANKED_SUBSETS = 6
_MAX_RANKED_SUBSETS = 12
#: The length of a bar's axis, as a multiple of the largest value on it.
_AXIS_PADDING_FACTOR = 1.05


class LinearScale(NamedTuple):
    """A linear map from the range ``start`` to ``stop`` onto positions from 0 to ``length``."""

    start: float
    stop: float
    length: float = 100

    def __call__(self, value: float) -> float:
        """Return the position of ``value``, clipped to the range and rounded to one decimal."""
        fraction = (value - self.start) / (self.stop - self.start or 1)
        return round(self.length * min(max(fraction, 0), 1), 1)


class SubsetRanking(NamedTuple):
    """The classes or the slices of a decomposition, ranked by one term, worst first.

    Attributes
    ----------
    term
        The term that they are ranked by.
    subsets
        All of them.
    bars
        Those that get a bar, each with its checks on ``term``.
    limits, scale
        The limits that are marked on every bar, and the scale that the bars share.
    """

    term: str
    subsets: list[SubsetRecord]
    bars: list[tuple[SubsetRecord, list[CheckRecord]]]
    limits: list[float]
    scale: LinearScale


def build_term_scale(
    intervals: Iterable[IntervalRecord], checks: Iterable[CheckRecord] = ()
) -> LinearScale:
    """Build a scale from zero that covers ``intervals`` and the limits of ``checks``.

    An upper bound is covered only up to twice its estimate, so that it doesn't flatten the bars.
    """
    values = [check["limit"] or 0 for check in checks]
    for interval in intervals:
        values += [interval["estimate"], min(interval["high"] or 0, 2 * interval["estimate"])]
    return LinearScale(0, _AXIS_PADDING_FACTOR * max(values))


def build_difference_scale(intervals: Iterable[IntervalRecord], total: float) -> LinearScale:
    """Build a scale, centred on zero, that covers the finite display bounds of ``intervals``.

    ``total`` is as in `compute_display_bounds`.
    """
    max_magnitude = max(
        abs(value)
        for interval in intervals
        for value in (interval["estimate"], *compute_display_bounds(interval, total))
        if math.isfinite(value)
    )
    half_range = _AXIS_PADDING_FACTOR * (max_magnitude or 1)
    return LinearScale(-half_range, half_range)


def build_subset_rankings(record: DecompositionRecord, per: str) -> list[SubsetRanking]:
    """Rank the classes or the slices of ``record``, as ``per`` says, by each guarded term.

    Without a guard on them, they are ranked by their last term, which is the total if there is one.
    """
    subsets = [subset for subset in record["subsets"] if subset["per"] == per]
    checks = [
        check
        for check in verdicts.sort_by_severity(record["checks"])
        if check["per"] == per and check["n_rows"] and "figure" not in check
    ]
    guarded_terms = list(dict.fromkeys(check["term"] for check in checks))
    rankings = []
    for term in guarded_terms or list(subsets[0]["terms"])[-1:]:
        subsets_with_term = [subset for subset in subsets if term in subset["terms"]]
        if subsets_with_term:
            term_checks = [check for check in checks if check["term"] == term]
            rankings.append(_rank_subsets(term, subsets_with_term, term_checks))
    return rankings


def _rank_subsets(
    term: str, subsets: Sequence[SubsetRecord], checks: Sequence[CheckRecord]
) -> SubsetRanking:
    """Rank ``subsets`` by their estimates of ``term``, given its ``checks`` in order of severity.

    A limit is the same for all subsets, but each has its own baseline. So those that didn't pass
    their baselines come first, in the order of ``checks``.
    """
    regressed_labels = dict.fromkeys(
        check["label"]
        for check in checks
        if check["kind"] == "baseline" and check["status"] != "passed"
    )
    ranks = {label: index for index, label in enumerate(regressed_labels)}
    ranked_subsets = sorted(
        subsets,
        key=lambda subset: (
            ranks.get(subset["label"], len(ranks)),
            -subset["terms"][term]["estimate"],
        ),
    )
    bars = [
        (subset, [check for check in checks if check["label"] == subset["label"]])
        for subset in ranked_subsets
    ]
    if checks and all(check["kind"] == "baseline" for check in checks):
        # Against per-subset baselines, a high estimate without a verdict is uninformative.
        bars = [(subset, subset_checks) for subset, subset_checks in bars if subset_checks]
    else:
        bars = bars[: max(_MIN_RANKED_SUBSETS, len(checks))]
    bars = bars[:_MAX_RANKED_SUBSETS]
    limits = {limit for limit in verdicts.get_displayed_limits(checks) if limit is not None}
    scale = build_term_scale((subset["terms"][term] for subset, _ in bars), checks)
    return SubsetRanking(term, ranked_subsets, bars, sorted(limits), scale)


def build_fitted_curves_chart(record: FittedCurvesRecord) -> dict[str, object]:
    """Return the SVG attribute values and axis ranges of a one-feature regression's chart.

    The labels set the axis ranges, so the curve of an outlying fit is clipped.
    """
    x_values, y_values = record["labels"]
    y_margin = 0.15 * (max(y_values) - min(y_values)) or 1
    x_scale = LinearScale(min(x_values), max(x_values), _CHART_WIDTH)
    y_scale = LinearScale(max(y_values) + y_margin, min(y_values) - y_margin, _CHART_HEIGHT)

    def format_curve_points(curve: Sequence[Sequence[float]]) -> list[str]:
        return _format_points(curve[0], curve[1], x_scale, y_scale)

    return {
        "view_box": f"-4 0 {_CHART_WIDTH + 8} {_CHART_HEIGHT}",
        "fit_polylines": [" ".join(format_curve_points(curve)) for curve in record["fits"]],
        "truth_polyline": record["truth"] and " ".join(format_curve_points(record["truth"])),
        # A zero-length segment with round caps is drawn as a dot.
        "label_path": "".join(f"M{point}h0" for point in format_curve_points(record["labels"])),
        "axis_ranges": _format_axis_ranges(x_scale, y_scale),
    }


def build_instability_chart(record: StabilityRecord) -> dict[str, object]:
    """Return the SVG attribute values and axis ranges of the 95% band around the diagonal y = x."""
    means, deviations = np.array(record["bands"])
    lower, upper = plots.compute_band_bounds(means, deviations, record["unit"])
    x_scale = LinearScale(means[0], means[-1], _CHART_WIDTH)
    y_scale = LinearScale(upper.max(), lower.min(), _CHART_HEIGHT)
    outline = _format_points([*means, *means[::-1]], [*lower, *upper[::-1]], x_scale, y_scale)
    diagonal = _format_points(means[[0, -1]], means[[0, -1]], x_scale, y_scale)
    return {
        "view_box": f"-4 -4 {_CHART_WIDTH + 8} {_CHART_HEIGHT + 8}",
        "band_polygon": " ".join(outline),
        "diagonal_polyline": " ".join(diagonal),
        "axis_ranges": _format_axis_ranges(x_scale, y_scale),
    }


def render_curve_image(record: CurveRecord) -> str:
    """Plot ``record`` with matplotlib, and return the SVG as a reproducible data URI."""
    figure = matplotlib.figure.Figure(figsize=(6.4, 3.4), layout="tight")
    buffer = io.BytesIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bv"}),
    ):
        # The browser renders the text, so warnings about glyphs that matplotlib lacks don't apply.
        warnings.simplefilter("ignore")
        plots.plot_curve(record, figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _format_points(
    x_values: Iterable[float], y_values: Iterable[float], x_scale: LinearScale, y_scale: LinearScale
) -> list[str]:
    """Return each point as "x y", in whole SVG user units."""
    return [f"{x_scale(x):.0f} {y_scale(y):.0f}" for x, y in zip(x_values, y_values, strict=True)]


def _format_axis_ranges(x_scale: LinearScale, y_scale: LinearScale) -> list[str]:
    """Return the minimum and maximum of x, then of y. SVG's y-axis starts at the maximum."""
    values = (x_scale.start, x_scale.stop, y_scale.stop, y_scale.start)
    return [format_number(value, 3) for value in values]
