"""Simulation of the printed diagnosis, on models whose error is dominated by one known term."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import Problem, decompose, problems


class DiagnosisCase(NamedTuple):
    """A model and a problem, with the term that the diagnosis is expected to name."""

    limiting_term: str
    model: BaseEstimator
    problem: Problem


DIAGNOSIS_CASES = {
    "a line on a sine": DiagnosisCase("bias", Ridge(), problems.sine(500)),
    "a stump on Friedman 1": DiagnosisCase(
        "bias", DecisionTreeRegressor(max_depth=1), problems.friedman1(500)
    ),
    "a line on Friedman 1": DiagnosisCase("bias", Ridge(), problems.friedman1(500)),
    "a deep tree on a sine": DiagnosisCase("variance", DecisionTreeRegressor(), problems.sine(300)),
    "least squares, 30 features, 50 rows": DiagnosisCase(
        "variance", LinearRegression(), problems.linear(50, n_features=30)
    ),
    "1-NN on blobs": DiagnosisCase("variance", KNeighborsClassifier(1), problems.blobs(300)),
    "a line on a line": DiagnosisCase("noise", Ridge(), problems.linear(500)),
    "logistic regression": DiagnosisCase("noise", LogisticRegression(), problems.logistic(500)),
}
#: What `decompose` is given, from which it can separate noise from bias.
NOISE_SOURCES = ("a Problem", "truth=", "noise='estimate'", "nothing")
_TERM_BY_PREFIX = {
    "Limited by bias": "bias",
    "Limited by variance": "variance",
    "Near the best": "noise",
}


def diagnose_limiting_term(name, noise_source, seed, fits=None):
    """Return the term that the diagnosis names for ``DIAGNOSIS_CASES[name]``, or None.

    ``noise_source`` is one of `NOISE_SOURCES`. ``seed`` and ``fits`` are passed to `decompose`.
    """
    _, model, problem = DIAGNOSIS_CASES[name]
    options = {"fits": fits, "seed": seed, "n_jobs": 1}
    if noise_source == "a Problem":
        result = decompose(model, problem, **options)
    else:
        # Each fit trains on 4/5 of the rows, which is then `problem.n_train`.
        X, y, truth = problem.sample(np.random.default_rng(seed), problem.n_train * 5 // 4)
        if noise_source == "truth=":
            options["truth"] = truth
        elif noise_source == "noise='estimate'":
            options["noise"] = "estimate"
        result = decompose(model, X, y, **options)
    diagnosis = repr(result).splitlines()[-1]
    for prefix, term in _TERM_BY_PREFIX.items():
        if diagnosis.startswith(prefix):
            return term
    return None
