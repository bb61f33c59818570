"""Plots of results on matplotlib axes. Importing this module doesn't import matplotlib."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from .._errors import BVError
from .._types import Array
from .labels import get_term_label
from .number_format import compute_display_bounds, get_total_estimate
from .records import CurveRecord, DecompositionRecord, IntervalRecord
from .text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: From Okabe and Ito's palette, which readers with colour blindness can distinguish.
TERM_COLORS = {"bias": "#0072b2", "variance": "#d55e00", "noise": "#999999", "total": "#333333"}
#: The half-width, in standard deviations, of the central 95% of a normal distribution.
_NORMAL_95_HALF_WIDTH = 1.96
#: The maximum number of rows in an instability plot. More bands would only overlap.
_MAX_BAND_COUNT = 2000
#: A curve gets a logarithmic x-axis if its largest value is at least this multiple of its smallest.
_LOG_SCALE_RATIO = 50


def require_report_extra(feature: str) -> None:
    """Raise `BVError`, naming ``feature``, unless matplotlib and Jinja2 are installed."""
    if not all(find_spec(module) for module in ("matplotlib", "jinja2")):
        raise BVError(f"{feature} needs the report extra: pip install 'pytest-bv[report]'")


def plot_terms(record: DecompositionRecord, ax: Axes | None) -> Axes:
    """Draw a bar and an interval for each term of ``record``, on ``ax`` or on a new figure."""
    ax = _resolve_axes(ax)
    terms = record["terms"]
    for index, (term, interval) in enumerate(terms.items()):
        ax.barh(index, interval["estimate"], color=TERM_COLORS[term], alpha=0.6)
        ax.plot(_compute_drawable_bounds(term, terms), [index, index], color="black", marker="|")
    term_labels = [get_term_label(term, terms, record["split"]) for term in terms]
    ax.set_yticks(range(len(terms)), term_labels)
    ax.set_ylim(len(terms) - 0.5, -0.5)
    ax.set(xlabel=_escape_label(record["loss_label"]), title=_escape_label(record["model"]))
    return ax


def compute_band_bounds(means: Array, deviations: Array, unit: str) -> tuple[Array, Array]:
    """Return the bounds of normal 95% bands with ``means`` and standard ``deviations``.

    They are clipped to [0, 1] if ``unit`` is "probability".
    """
    lower = means - _NORMAL_95_HALF_WIDTH * deviations
    upper = means + _NORMAL_95_HALF_WIDTH * deviations
    if unit == "probability":
        return np.maximum(lower, 0), np.minimum(upper, 1)
    return lower, upper


def plot_instability(means: Array, deviations: Array, unit: str, ax: Axes | None) -> Axes:
    """Draw each row's 95% band against its mean prediction, on ``ax`` or on a new figure.

    The arguments are as in `compute_band_bounds`. The design follows the prediction instability
    plot of Riley and Collins.
    """
    ax = _resolve_axes(ax)
    stride = math.ceil(len(means) / _MAX_BAND_COUNT)
    lower, upper = compute_band_bounds(means[::stride], deviations[::stride], unit)
    opacity = min(1.0, max(0.1, 100 / len(lower)))
    color = TERM_COLORS["variance"]
    ax.vlines(means[::stride], lower, upper, color=color, alpha=opacity, linewidth=1)
    diagonal = [means.min(), means.max()]
    ax.plot(diagonal, diagonal, color=TERM_COLORS["total"], linewidth=1)
    ax.set(xlabel=f"mean {unit}", ylabel=f"{unit} from another training set (95% band)")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_curve(record: CurveRecord, ax: Axes | None) -> Axes:
    """Draw each term of ``record`` against the parameter, on ``ax`` or on a new figure."""
    ax = _resolve_axes(ax)
    term_names = list(record["terms"][0])
    x = record["positions"] or [float(index) for index in range(len(record["values"]))]
    for term in term_names:
        estimates = [terms[term]["estimate"] for terms in record["terms"]]
        bounds = [_compute_drawable_bounds(term, terms) for terms in record["terms"]]
        lower, upper = zip(*bounds, strict=True)
        term_label = get_term_label(term, term_names, record["split"])
        ax.plot(x, estimates, ".-", color=TERM_COLORS[term], label=term_label)
        ax.fill_between(x, lower, upper, color=TERM_COLORS[term], alpha=0.15, linewidth=0)
    best_x = x[record["best"]]
    ax.axvline(best_x, ymax=0.75, color=TERM_COLORS["total"], linestyle=":", label="least total")

    if record["positions"] is None:
        ax.set_xticks(x, [_escape_label(value) for value in record["values"]])
    elif min(x) > 0 and max(x) >= _LOG_SCALE_RATIO * min(x):
        ax.set_xscale("log")
    # The estimates set the y-range, so that one wide interval doesn't flatten the curves. The extra
    # 40% is for the legend.
    max_total = max(terms["total"]["estimate"] for terms in record["terms"])
    ax.set_ylim(0, 1.4 * max_total or None)
    ax.set(xlabel=_escape_label(record["parameter"]), ylabel=_escape_label(record["loss_label"]))
    ax.spines[["top", "right"]].set_visible(False)
    column_count = 3 if len(term_names) > 3 else 2
    ax.legend(loc="upper center", ncols=column_count, fontsize="small", edgecolor="none")
    return ax


def _resolve_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new pyplot figure if it is None."""
    require_report_extra("Drawing")
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _compute_drawable_bounds(term: str, terms: Mapping[str, IntervalRecord]) -> list[float]:
    """Return the bounds of ``terms[term]``, with NaN, which matplotlib skips, where unbounded."""
    bounds = compute_display_bounds(terms[term], get_total_estimate(terms))
    return [bound if math.isfinite(bound) else math.nan for bound in bounds]


def _escape_label(label: str) -> str:
    """Escape control characters, and the dollar signs that matplotlib would parse as mathtext."""
    return escape_control_characters(label).replace("$", r"\$")
