"""Redraws two textbook figures into a directory: python docs/examples/draw_textbook.py docs"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import BaggingRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import Problem, decompose, problems, validation_curve

NOISE_DEVIATION = 0.1


def two_bumps(x):
    return np.exp(-(x**2)) + 1.5 * np.exp(-((x - 2) ** 2))


def sample(rng, n):
    x = rng.uniform(-5, 5, n)
    return x[:, None], two_bumps(x) + rng.normal(0, NOISE_DEVIATION, n), two_bumps(x)


def bagging(fits):
    """The terms against x, for one tree and for ten bagged trees."""
    x = np.linspace(-5, 5, 201)
    # The grid's labels can be the truth itself, since the noise is known and is added below.
    grid, noise = (x[:, None], two_bumps(x)), NOISE_DEVIATION**2
    models = {
        "One tree": DecisionTreeRegressor(),
        "Ten bagged trees": BaggingRegressor(DecisionTreeRegressor(), n_estimators=10),
    }
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for ax, (title, model) in zip(figure.subplots(1, 2, sharey=True), models.items(), strict=True):
        result = decompose(model, Problem(sample, n_train=50), test=grid, fits=fits)
        at = result.pointwise
        ax.plot(x, at.total + noise, "k", label=f"total, mean {result.total + noise:.4f}")
        ax.plot(x, at.bias, label=f"bias², mean {result.bias:.4f}")
        ax.plot(x, at.variance, label=f"variance, mean {result.variance:.4f}")
        ax.axhline(noise, color="grey", linestyle=":", label=f"noise, {noise:.4f}")
        ax.set(title=title, xlabel="x")
        ax.legend(loc="upper left", frameon=False)
    figure.axes[0].set_ylabel("squared error")
    return figure


def trade_off(fits):
    """The terms against the number of neighbours."""
    curve = validation_curve(
        KNeighborsRegressor(),
        problems.sine(),
        param_name="n_neighbors",
        param_range=[1, 2, 3, 5, 8, 12, 18, 25, 35, 50],
        fits=fits,
    )
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    curve.plot(figure.subplots()).set_title("Nearest neighbours on 100 noisy points of a sine wave")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fits", type=int, default=300, help="training sets for each model")
    arguments = parser.parse_args()
    for name, draw in (("bagging", bagging), ("trade-off", trade_off)):
        draw(arguments.fits).savefig(arguments.folder / f"{name}.png", dpi=110)
