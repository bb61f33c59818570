"""The models and data sets on which the error rates of verdicts and intervals are measured."""

from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import Problem, problems

from . import distributions
from .replay import Cell


def _fit_polynomial(X, y):
    """Fit a polynomial of degree 12 in the first feature, and return the predict function."""
    coefficients = np.polynomial.legendre.legfit(X[:, 0] / 1.7, y, 12)
    return lambda X: np.polynomial.legendre.legval(X[:, 0] / 1.7, coefficients)


def _sample_gaussian_classes(rng, row_count):
    """Sample two classes whose means in one feature are one standard deviation apart."""
    y = rng.integers(2, size=row_count)
    return (y + rng.normal(size=row_count))[:, None], y


def _sample_ratings(rng, row_count):
    """Sample ratings whose median is 3, but is 4 in a subsample with slightly more high ratings."""
    y = np.repeat([1.0, 3, 4, 5], np.array([200, 313, 287, 200]) * row_count // 1000)
    return np.zeros((row_count, 1)), rng.permutation(y)


def _sample_competing_features(rng, row_count):
    """Sample two noisy copies of the label, with exactly 25% and 26.7% of their values flipped."""
    y = np.arange(row_count) % 2
    X = np.column_stack(
        [y ^ (rng.permutation(row_count) < flip_rate * row_count) for flip_rate in (0.25, 0.267)]
    )
    return X + 0.2 * rng.normal(size=X.shape), y


def _sample_iid_competing_features(rng, row_count):
    """Sample two copies of the label, with values flipped with probabilities 0.22 and 0.28.

    The second feature is the more accurate one in about 1 in 30 samples of 400 rows.
    """
    y = rng.integers(2, size=row_count)
    is_flipped = rng.random((row_count, 2)) < [0.22, 0.28]
    return (y[:, None] ^ is_flipped).astype(float), y


def _sample_two_row_categories(rng, row_count):
    """Sample eight frequent categories, and four of two rows each that a training set may lack."""
    codes = rng.permutation(np.r_[np.arange(row_count - 8) % 8, np.arange(8, 12).repeat(2)])
    return np.eye(12)[codes], 3 * rng.normal(size=12)[codes] + 0.1 * rng.normal(size=row_count)


def _sample_uneven_groups(rng, row_count):
    """Sample groups of 20 rows, each with its own slopes and a heavy-tailed feature scale."""
    scales, slopes = rng.lognormal(size=(2, row_count // 20, 2)).repeat(20, axis=1)
    X = scales[:, :1] ** 2 * rng.lognormal(sigma=0.3, size=(row_count, 2))
    return X, (X * slopes**0.5).sum(axis=1) + rng.normal(size=row_count)


def _sample_category_targets(rng, codes):
    """Return one-hot ``codes``, and a target whose mean is 5 in category 2 and 0 in 0 and 1."""
    return np.eye(3)[codes], 5.0 * (codes == 2) + 0.1 * rng.normal(size=len(codes))


def _sample_rare_category(rng, row_count, frequency=0.03):
    """Sample three categories, of which the last has probability ``frequency``.

    A sample of 100 rows lacks it with probability 0.05 by default, or 0.01 at ``frequency=0.045``.
    """
    codes = rng.choice(3, size=row_count, p=[0.5, 0.5 - frequency, frequency])
    return _sample_category_targets(rng, codes)


def _sample_derived_category(rng, row_count):
    """Sample a rare category in continuous columns, from which a threshold of 0.5 recovers it."""
    X, y = _sample_rare_category(rng, row_count, frequency=0.045)
    return X + rng.uniform(0, 0.4, X.shape), y


def _fit_ridge_on_rounded_features(X, y):
    model = Ridge(alpha=0.01).fit(X.round(), y)
    return lambda X: X.round() @ model.coef_ + model.intercept_


def _sample_four_row_category(rng, row_count):
    """Sample three categories. The last has four rows, which share a fold in 1 repeat in 125."""
    codes = rng.permutation(np.r_[np.arange(row_count - 4) % 2, [2] * 4])
    return _sample_category_targets(rng, codes)


def _sample_dataset(sample, row_count, seed=0):
    return sample(np.random.default_rng(seed), row_count)


_DIABETES = datasets.load_diabetes(return_X_y=True)
_IRIS = datasets.load_iris(return_X_y=True)
_TEST_SET = _sample_dataset(distributions.sample_three_features, 200, seed=1)
GENERAL_CELLS = {
    "ridge, diabetes": Cell(Ridge(alpha=0.1), _DIABETES),
    "tree, diabetes": Cell(DecisionTreeRegressor(), _DIABETES),
    "mean, diabetes": Cell(DummyRegressor(), _DIABETES),
    "tree, wine": Cell(DecisionTreeClassifier(), datasets.load_wine(return_X_y=True)),
    "tree, test set": Cell(
        DecisionTreeRegressor(),
        _sample_dataset(distributions.sample_three_features, 200),
        {"test": _TEST_SET},
    ),
    "ridge, bootstrap": Cell(Ridge(alpha=0.1), _DIABETES, {"resampling": "bootstrap"}),
    "least squares, groups": Cell(
        LinearRegression(),
        _sample_dataset(distributions.sample_grouped, 600),
        {"groups": np.arange(600) // 20},
    ),
    "naive Bayes, one feature": Cell(
        GaussianNB(), _sample_dataset(_sample_gaussian_classes, 5000), pool_size=5000
    ),
    "least squares, problem": Cell(
        LinearRegression(), (problems.linear(40, n_features=3, n_test=500),), pool_size=3000
    ),
    "10-NN, problem": Cell(
        KNeighborsRegressor(10), (problems.sine(50, n_test=500),), pool_size=3000
    ),
    "stump, problem": Cell(
        DecisionTreeClassifier(max_depth=2), (problems.blobs(100, n_test=500),), pool_size=3000
    ),
    "degree 12, 60 rows": Cell(
        _fit_polynomial, _sample_dataset(distributions.sample_sine, 60), pool_size=60_000
    ),
    "degree 12, bootstrap": Cell(
        _fit_polynomial,
        _sample_dataset(distributions.sample_sine, 100),
        {"resampling": "bootstrap"},
        pool_size=20_000,
    ),
    "ridge, 11 uneven groups": Cell(
        Ridge(), _sample_dataset(_sample_uneven_groups, 220), {"groups": np.arange(220) // 20}
    ),
    "LDA, iris": Cell(LinearDiscriminantAnalysis(), _IRIS),
    "5-NN, log loss": Cell(
        KNeighborsClassifier(),
        _sample_dataset(distributions.sample_three_classes, 150),
        {"loss": "log_loss"},
    ),
}
#: Predictions change rarely but by a large amount, so the first fits may all be identical.
DISCONTINUOUS_CELLS = {
    "1-NN, iris as numbers": Cell(KNeighborsRegressor(1), _IRIS),
    "5-NN, iris, log loss": Cell(KNeighborsClassifier(), _IRIS, {"loss": "log_loss"}),
    "tree, iris, Brier": Cell(DecisionTreeClassifier(), _IRIS, {"loss": "brier"}),
    "ridge, rare categories": Cell(
        Ridge(alpha=0.01), _sample_dataset(_sample_two_row_categories, 400)
    ),
    "median of ratings": Cell(
        DummyRegressor(strategy="median"), _sample_dataset(_sample_ratings, 1000)
    ),
    "LDA, easy problem": Cell(
        LinearDiscriminantAnalysis(),
        (problems.blobs(60, n_classes=2, radius=3, n_test=200),),
        pool_size=2000,
    ),
    "stump, two rival features": Cell(
        DecisionTreeClassifier(max_depth=1), _sample_dataset(_sample_competing_features, 1000)
    ),
}
#: The interval method was developed on the cells above, and not on these.
HELD_OUT_CELLS = {
    "logistic, log loss": Cell(
        LogisticRegression(),
        _sample_dataset(distributions.sample_imbalanced_classes, 400),
        {"loss": "log_loss"},
        pool_size=3000,
    ),
    "lasso, 40 features": Cell(
        Lasso(alpha=0.05), _sample_dataset(distributions.sample_forty_features, 240), pool_size=4000
    ),
    "5-NN, poisson": Cell(
        KNeighborsRegressor(),
        _sample_dataset(distributions.sample_gamma_amounts, 300),
        {"loss": "poisson"},
        pool_size=3000,
    ),
    "SVC, imbalanced": Cell(
        SVC(), _sample_dataset(distributions.sample_imbalanced_classes, 300), pool_size=3000
    ),
    "shallow tree, heavy noise": Cell(
        DecisionTreeRegressor(max_depth=3),
        _sample_dataset(distributions.sample_heavy_tailed_noise, 300),
        pool_size=4000,
    ),
}
#: A few training sets give a very different model. For least squares, only reduced-size ones do.
RARE_EVENT_CELLS = {
    **{
        f"degree 12, problem of {n_train}": Cell(
            _fit_polynomial, (Problem(distributions.sample_sine, n_train, n_test=120),)
        )
        for n_train in (40, 100, 200)
    },
    **{
        f"least squares, problem of {rows_per_feature} rows a feature": Cell(
            LinearRegression(),
            (problems.linear(20 * rows_per_feature, n_features=19, n_test=200),),
            pool_size=3000,
        )
        for rows_per_feature in (2, 3)
    },
    "rival stump, problem": Cell(
        DecisionTreeClassifier(max_depth=1),
        (Problem(_sample_iid_competing_features, 400, n_test=200),),
    ),
    "rare category, problem": Cell(
        Ridge(alpha=0.01), (Problem(_sample_rare_category, 100, n_test=300),)
    ),
    "rarer category, problem": Cell(
        Ridge(alpha=0.01),
        (Problem(partial(_sample_rare_category, frequency=0.045), 100, n_test=300),),
    ),
    "derived category, problem": Cell(
        _fit_ridge_on_rounded_features, (Problem(_sample_derived_category, 100, n_test=300),)
    ),
    "ridge, a category of 4 rows": Cell(
        Ridge(alpha=0.01), _sample_dataset(_sample_four_row_category, 200), pool_size=20_000
    ),
}
ALL_CELLS = GENERAL_CELLS | DISCONTINUOUS_CELLS | HELD_OUT_CELLS | RARE_EVENT_CELLS
