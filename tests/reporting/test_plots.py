"""The matplotlib plots of decompositions and curves."""

import pytest
from sklearn.linear_model import Ridge

from pytest_bv import decompose, validation_curve

Figure = pytest.importorskip("matplotlib.figure").Figure


def test_decomposition_plot_has_bar_for_each_term(diabetes):
    ax = Figure().subplots()
    result = decompose(Ridge(), *diabetes, fits=10)
    assert result.plot(ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [result.bias, result.variance, result.total]


def test_curve_plot_has_line_for_each_term_on_log_axis(diabetes):
    ax = Figure().subplots()
    curve = validation_curve(Ridge(), *diabetes, param_name="alpha", param_range=[0.01, 1], fits=10)
    assert curve.plot(ax) is ax
    y_values_by_label = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert y_values_by_label["variance"] == [result.variance for result in curve.results]
    assert y_values_by_label["bias² + noise"] == [result.bias for result in curve.results]
    assert ax.get_xscale() == "log"


def test_curve_legend_is_inside_axes_and_above_lines(diabetes):
    ax = Figure().subplots()
    curve = validation_curve(Ridge(), *diabetes, param_name="alpha", param_range=[0.1, 9], fits=22)
    curve.plot(ax).figure.draw_without_rendering()
    legend_box = ax.get_legend().get_window_extent()
    assert ax.bbox.contains(*legend_box.min)
    assert ax.bbox.contains(*legend_box.max)
    legend_bottom = ax.transData.inverted().transform(legend_box.min)[1]
    assert legend_bottom > max(result.total for result in curve.results)
