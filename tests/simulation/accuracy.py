"""The variance that pytest-bv and mlxtend estimate from one data set, over the true variance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.model_selection import RepeatedKFold, cross_val_score

from pytest_bv import decompose

from . import distributions, ground_truth
from .estimators import CLASSIFIERS, POSITIVE_REGRESSORS, PROBABILISTIC_CLASSIFIERS, REGRESSORS
from .scorers import create_scorer


@dataclass(frozen=True)
class Scenario:
    """A distribution and a data set size, with the models to evaluate on it.

    ``sample`` is a sampler from `distributions`, and ``models`` maps names to estimators.
    ``dependence_options`` are the arguments of `decompose` that declare groups or blocks.
    """

    sample: Callable
    row_count: int
    models: dict
    loss: str = "squared_error"
    dependence_options: dict = field(default_factory=dict)

    def sample_dataset(self, seed):
        """Return the ``(X, y)`` of ``row_count`` rows for ``seed``."""
        return self.sample(np.random.default_rng([7, seed]), self.row_count)


def _select_regressors(*names):
    return {name: REGRESSORS[name] for name in names}


#: These were not used to tune the estimator of the variance.
HELD_OUT_SCENARIOS = {
    "3 features": Scenario(distributions.sample_three_features, 300, REGRESSORS),
    "40 features, 240 rows": Scenario(distributions.sample_forty_features, 240, REGRESSORS),
    "heavy, uneven noise": Scenario(distributions.sample_heavy_tailed_noise, 300, REGRESSORS),
    "imbalanced classes": Scenario(
        distributions.sample_imbalanced_classes, 400, CLASSIFIERS, "zero_one"
    ),
}
LOSS_SCENARIOS = {
    "brier": Scenario(distributions.sample_three_classes, 300, PROBABILISTIC_CLASSIFIERS, "brier"),
    "log_loss": Scenario(
        distributions.sample_three_classes, 300, PROBABILISTIC_CLASSIFIERS, "log_loss"
    ),
    "poisson": Scenario(
        distributions.sample_poisson_counts,
        300,
        {"linear": PoissonRegressor(alpha=0), **POSITIVE_REGRESSORS},
        "poisson",
    ),
    "gamma": Scenario(
        distributions.sample_gamma_amounts,
        300,
        {"linear": GammaRegressor(alpha=0), **POSITIVE_REGRESSORS},
        "gamma",
    ),
    "3 outputs": Scenario(
        distributions.sample_three_outputs,
        300,
        _select_regressors("linear", "20-NN", "shallow tree", "network"),
    ),
}
DEPENDENT_SCENARIOS = {
    **{
        f"30 groups, {feature_count} features": Scenario(
            partial(distributions.sample_grouped, feature_count=feature_count),
            600,
            _select_regressors("linear"),
            dependence_options={"groups": np.arange(600) // distributions.GROUP_SIZE},
        )
        for feature_count in (3, 8)
    },
    "AR(0.9), blocks of 30": Scenario(
        distributions.sample_autoregressive,
        300,
        _select_regressors("linear"),
        dependence_options={"block_size": 30, "independent": True},
    ),
}


def is_slow_model(model):
    """Return whether ``model`` is an ensemble, a neural network or a parameter search."""
    return any(hasattr(model, name) for name in ("n_estimators", "hidden_layer_sizes", "cv"))


def _compute_true_variance(scenario, model, n_train, loss, fit_count):
    """Return the variance of ``model`` over ``fit_count`` independent training sets.

    If ``fit_count`` is None, it is 400 for a slow model and 2,000 for any other.
    """
    if fit_count is None:
        fit_count = 400 if is_slow_model(model) else 2000
    n_test = 10_000 if scenario.dependence_options else 1000
    return ground_truth.compute_true_variance(
        model, scenario.sample, n_train, loss, fit_count, n_test
    )


def measure_accuracy(scenario, model_name, dataset_count, truth_fit_count=None):
    """Run `decompose` on ``dataset_count`` data sets from ``scenario``.

    Returns two arrays with an entry per data set: estimated / true variance, and the total.
    The true variance is simulated from ``truth_fit_count`` fits.
    """
    model = scenario.models[model_name]
    options = {"loss": scenario.loss, "n_jobs": 1, **scenario.dependence_options}
    results = [
        decompose(model, *scenario.sample_dataset(seed), seed=seed, **options)
        for seed in range(dataset_count)
    ]
    true_variance = _compute_true_variance(
        scenario, model, results[0].n_train, scenario.loss, truth_fit_count
    )
    variances = np.array([result.variance for result in results])
    totals = np.array([result.total for result in results])
    return variances / true_variance, totals


def measure_mlxtend_accuracy(
    scenario, model_name, dataset_count, round_count=30, truth_fit_count=None
):
    """Return mlxtend's estimated / true variance for each data set, or None if it is unsupported.

    The true variance follows mlxtend's definitions: training sets have ``scenario.row_count``
    rows, and a classifier is compared with its majority vote. ``round_count`` is ``num_rounds``.
    """
    from mlxtend.evaluate import bias_variance_decomp

    mlxtend_loss = {"squared_error": "mse", "zero_one": "0-1_loss"}.get(scenario.loss)
    _, y = scenario.sample_dataset(0)
    if mlxtend_loss is None or y.ndim > 1:
        return None
    model = scenario.models[model_name]
    variances = []
    for seed in range(dataset_count):
        test_set = scenario.sample(np.random.default_rng([8, seed]), 300)
        _, _, variance = bias_variance_decomp(
            clone(model),
            *scenario.sample_dataset(seed),
            *test_set,
            loss=mlxtend_loss,
            num_rounds=round_count,
            random_seed=seed,
        )
        variances.append(variance)
    reference_loss = "squared_error" if mlxtend_loss == "mse" else "majority_vote"
    true_variance = _compute_true_variance(
        scenario, model, scenario.row_count, reference_loss, truth_fit_count
    )
    # The plug-in variance is low by 1 / round_count, which is negligible at mlxtend's default
    # of 200 rounds. Correct for it, so that fewer rounds don't count against mlxtend.
    return np.array(variances) * round_count / (round_count - 1) / true_variance


def compute_cv_losses(scenario, model_name, dataset_count, repeat_count=10):
    """Return the mean loss from repeated 5-fold cross-validation on each data set."""
    model = scenario.models[model_name]
    scorer = create_scorer(scenario.loss)
    losses = []
    for seed in range(dataset_count):
        X, y = scenario.sample_dataset(seed)
        splitter = RepeatedKFold(n_splits=5, n_repeats=repeat_count, random_state=seed)
        losses.append(cross_val_score(model, X, y, cv=splitter, scoring=scorer).mean())
    return np.array(losses)
