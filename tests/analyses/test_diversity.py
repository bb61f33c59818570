"""The split of an ensemble's error into member bias, member variance and diversity."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import BVError, Problem, assert_identity, diversity, problems

from ..simulation.ensembles import estimate_ensemble_terms, simulate_ensemble_terms

X, y, _ = problems.friedman1().sample(np.random.default_rng(0), 100)
CLASS_LABELS = np.array(["low", "mid", "high"])[np.digitize(y, [12, 17])]

REGRESSION_LOSSES = ["squared_error", "poisson", "gamma"]
CLASSIFICATION_LOSSES = ["zero_one", "brier", "log_loss"]
REGRESSORS = [("a", Ridge()), ("b", "drop"), ("c", DecisionTreeRegressor(max_depth=2))]
CLASSIFIERS = [("a", GaussianNB()), ("b", DecisionTreeClassifier(max_depth=2))]


def test_shifted_means_match_closed_form():
    shifts = (-1, 0, 4)

    def train_members(X, y):
        return [lambda X, shift=shift: np.full(len(X), y.mean() + shift) for shift in shifts]

    def sample_pure_noise(rng, row_count):
        return rng.normal(size=(row_count, 1)), rng.normal(size=row_count), np.zeros(row_count)

    result = diversity(train_members, Problem(sample_pure_noise, 10, 500), fits=400)
    assert not result.by_effect
    assert result.diversity == pytest.approx(np.var(shifts))
    expected_terms = {"member_bias": 17 / 3, "member_variance": 1 / 10, "noise": 1, "total": 2.1}
    for term, expected in expected_terms.items():
        low, high = result.interval(term, 0.999)
        assert 0.6 * expected < low < expected < high < 1.4 * expected
    assert_identity(result)


def decompose_random_ensemble(loss, member_count, seed):
    """Return the diversity of members that multiply the label mean by a random trend in ``X``."""
    is_classification = loss in CLASSIFICATION_LOSSES

    def train_member(y, rng):
        slopes = rng.normal(size=3)
        if not is_classification:
            return lambda X: y.mean() * np.exp(slopes[0] * X[:, 0])

        def predict_probabilities(X):
            odds = np.exp(X * slopes) * (1 + np.bincount(y, minlength=3))
            return odds / odds.sum(axis=1, keepdims=True)

        if loss == "zero_one":
            return lambda X: predict_probabilities(X).argmax(axis=1)
        return predict_probabilities

    def sample_rows(rng, row_count):
        y = rng.permutation(row_count) % 3 if is_classification else rng.gamma(2, size=row_count)
        return rng.uniform(size=(row_count, 1)), y

    def train_members(X, y, seed):
        return [
            train_member(y, np.random.default_rng([seed, index])) for index in range(member_count)
        ]

    problem = Problem(sample_rows, 12, 20)
    return diversity(train_members, problem, loss=loss, fits=4, seed=seed, n_jobs=1)


@pytest.mark.parametrize("loss", [*REGRESSION_LOSSES, *CLASSIFICATION_LOSSES])
@settings(max_examples=8, deadline=None)
@given(member_count=st.integers(2, 5), seed=st.integers(0, 2**31))
def test_member_terms_sum_to_total(loss, member_count, seed):
    result = decompose_random_ensemble(loss, member_count, seed)
    assert result.by_effect == (loss == "zero_one")
    assert_identity(result)
    for term in ("member_bias", "member_variance", "diversity"):
        with pytest.raises(AssertionError, match=r"total - \(member_bias.*should be zero"):
            assert_identity(replace(result, **{term: getattr(result, term) + 1e-4}))


def test_arithmetic_mean_of_probabilities_is_measured_by_effect_under_log_loss():
    model = ensemble.BaggingClassifier(LogisticRegression(), 3, max_features=1)
    result = diversity(model, problems.blobs(60, n_test=100), loss="log_loss", fits=4)
    assert result.by_effect
    assert_identity(result)


def compute_ensemble_gain(fitted, X, y, loss):
    """Return the weighted mean loss of the members of ``fitted``, minus the ensemble's loss."""

    def compute_loss(model, X):
        if loss == "squared_error":
            return np.mean((model.predict(X) - y) ** 2)
        if loss == "brier":
            one_hot = y[:, None] == fitted.classes_
            return ((model.predict_proba(X) - one_hot) ** 2).sum(axis=1).mean()
        predictions = model.predict(X)
        if model is not fitted:
            # Members predict class indices.
            predictions = fitted.classes_[predictions.astype(int)]
        return np.mean(predictions != y)

    all_columns = [slice(None)] * len(fitted.estimators_)
    columns_by_member = getattr(fitted, "estimators_features_", all_columns)
    member_losses = [
        compute_loss(member, X[:, columns])
        for member, columns in zip(fitted.estimators_, columns_by_member, strict=True)
    ]
    # These are the weights of both weighted ensembles below, without the dropped member's.
    weights = [3, 1] if getattr(fitted, "weights", None) else None
    return np.average(member_losses, weights=weights) - compute_loss(fitted, X)


@pytest.mark.parametrize(
    ("model", "loss", "by_effect"),
    [
        (ensemble.RandomForestRegressor(3), "squared_error", False),
        (ensemble.ExtraTreesClassifier(3), "brier", False),
        (ensemble.RandomForestClassifier(3), "zero_one", True),
        (ensemble.BaggingRegressor(Ridge(), 3, max_features=4), "squared_error", False),
        (ensemble.BaggingClassifier(RidgeClassifier(), 3, max_features=4), "zero_one", True),
        (ensemble.VotingRegressor(REGRESSORS, weights=[3, 9, 1]), "squared_error", False),
        (ensemble.VotingClassifier(CLASSIFIERS, voting="soft", weights=[3, 1]), "brier", False),
        (ensemble.VotingClassifier(CLASSIFIERS), "zero_one", True),
        (ensemble.StackingRegressor(REGRESSORS, cv=2), "squared_error", True),
    ],
)
def test_diversity_equals_mean_member_loss_minus_ensemble_loss(model, loss, by_effect):
    target = y if loss == "squared_error" else CLASS_LABELS
    predicting_models = []

    class RecordingEnsemble(type(model)):
        def predict(self, X):
            predicting_models.append(self)
            return super().predict(X)

    test_set = (X[60:], target[60:])
    result = diversity(
        RecordingEnsemble(**model.get_params(deep=False)),
        X[:60],
        target[:60],
        loss=loss,
        test=test_set,
        resampling="bootstrap",
        fits=3,
        n_jobs=1,
    )
    fitted_models = list(dict.fromkeys(predicting_models))
    assert len(fitted_models) == 3
    expected = np.mean([compute_ensemble_gain(fitted, *test_set, loss) for fitted in fitted_models])
    assert result.diversity == pytest.approx(expected)
    assert result.by_effect == by_effect
    assert_identity(result)


@pytest.mark.parametrize("case_name", ["forest", "voting"])
def test_data_set_estimates_match_independent_training_sets(case_name):
    estimates = [estimate_ensemble_terms(case_name, seed, fits=40) for seed in range(4)]
    expected = simulate_ensemble_terms(case_name, fits=30)
    assert np.mean(estimates, axis=0) == pytest.approx(expected, rel=0.25)


@pytest.mark.filterwarnings("error")
def test_pipelines_data_frames_and_sparse_matrices_match_arrays():
    forest = ensemble.RandomForestRegressor(3, random_state=0)
    options = {"fits": 10, "n_jobs": 1}
    expected = diversity(forest, X, y, **options).diversity
    frame = pd.DataFrame(X).add_prefix("x")
    for model in (make_pipeline(StandardScaler(), forest), forest):
        assert diversity(model, frame, y, **options).diversity == pytest.approx(expected)
    sparse_result = diversity(forest, sparse.csc_matrix(X), y, **options)
    assert sparse_result.diversity == pytest.approx(expected, rel=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", ["zero_one", "brier"])
def test_complementary_outputs_match_single_output(loss):
    forest = ensemble.RandomForestClassifier(3, random_state=0)
    options = {"loss": loss, "resampling": "bootstrap", "fits": 10, "n_jobs": 1}
    single_output = diversity(forest, X, y > 14, **options)
    two_outputs = diversity(forest, X, np.column_stack([y > 14, y <= 14]), **options)
    assert two_outputs.diversity == pytest.approx(single_output.diversity, rel=0.2)
    assert_identity(two_outputs)


def test_assert_identity_rejects_calibrated_diversity():
    result = diversity(ensemble.RandomForestRegressor(3), X, y, fits=10, n_jobs=1)
    with pytest.raises(BVError, match="could not fail"):
        assert_identity(result)


def test_peak_memory_is_independent_of_member_count():
    def measure_peak_bytes(member_count):
        model = ensemble.BaggingRegressor(DummyRegressor(), member_count)
        tracemalloc.start()
        try:
            diversity(model, problems.linear(20, n_features=1, n_test=20_000), fits=2, n_jobs=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The predictions of 100 members would take 16 MB.
    assert measure_peak_bytes(100) < measure_peak_bytes(2) + 4e6


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=2), {}, "GradientBoostingRegressor has"),
        (ensemble.AdaBoostRegressor(n_estimators=2), {}, "stages of boosting"),
        (LinearRegression(), {}, "a list of members"),
        (lambda X, y: [], {}, "one member or more"),
        (lambda X, y, seed: [Ridge().fit(X, y)] * (1 + seed % 3), {}, "same number of members"),
        (ensemble.RandomForestRegressor(2), {"loss": "absolute_error"}, "an exact loss"),
    ],
)
def test_unsupported_model_or_loss_raises(model, options, message):
    with pytest.raises(BVError, match=message):
        diversity(model, X, y, fits=10, **options)


def test_markers_apply_to_ensemble_and_reports_include_member_terms(project):
    pytest.importorskip("matplotlib")
    project.write_module("""
        from sklearn.ensemble import BaggingRegressor

        @pytest.mark.max_variance(1e-9)
        def test_bagging(bv):
            bv.diversity(BaggingRegressor(ridge, 2), pytest_bv.problems.sine(n_test=50))
    """)
    result = project.run_pytest("--bv-report=r.json", "--bv-report=r.html", "--bv-report=r.md")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *LimitExceeded: *variance*"])
    expected_texts = {"json": '"member_variance"', "html": "diversity", "md": "diversity"}
    for extension, expected_text in expected_texts.items():
        assert expected_text in (project.path / f"r.{extension}").read_text(encoding="utf-8")
