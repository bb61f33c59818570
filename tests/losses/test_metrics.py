"""Scorers and metrics: their totals against scikit-learn, and their effects against closed forms."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import pytest_bv as bv
from pytest_bv.losses import Pinball
from tests.simulation import distributions

rng = np.random.default_rng(0)
X, y = distributions.sample_balanced_classes(rng, 200)
y_continuous = np.exp(X[:, 0] / 4) + rng.uniform(size=200) + 2
SCORING_NAMES = set(metrics.get_scorer_names())
REGRESSION_NAMES = {"r2", "explained_variance"} | {
    name for name in SCORING_NAMES if "error" in name or "deviance" in name
}
#: This score is above 1 for any useful model, so 1 - score is not a valid loss.
UNBOUNDED_SCORE_NAME = "positive_likelihood_ratio"


def assert_totals_match_scorers(model, X, y, names):
    """Assert that each total matches scikit-learn's scorer, when every fit returns one model."""
    fitted = model.fit(X[::2], y[::2])
    test = (X[1::2], y[1::2])
    options = {"test": test, "pretrained": True, "fits": 2, "n_jobs": 1}
    result = bv.decompose(lambda X, y: fitted, X[::2], y[::2], loss=names, **options)
    for name in names:
        score = metrics.get_scorer(name)(fitted, *test)
        expected = -score if name.startswith("neg_") else 1 - score
        assert result.by_loss[name].total == pytest.approx(expected), name


@pytest.mark.filterwarnings("ignore:.*k.*perfect score")
def test_every_scoring_name_matches_sklearn():
    assert_totals_match_scorers(LinearRegression(), X, y_continuous, sorted(REGRESSION_NAMES))
    classification_names = SCORING_NAMES - REGRESSION_NAMES - {UNBOUNDED_SCORE_NAME}
    binary_names = sorted(name for name in classification_names if "samples" not in name)
    assert_totals_match_scorers(LogisticRegression(), X, y, binary_names)


@pytest.mark.filterwarnings("ignore:F-score is ill-defined")
def test_scorers_support_text_labels_multilabel_targets_and_training_functions():
    X3, y3 = distributions.sample_three_classes(np.random.default_rng(1), 120)
    names = ["top_k_accuracy", "roc_auc_ovr", "f1_macro"]
    assert_totals_match_scorers(LogisticRegression(), X3, np.array(["b", "c", "a"])[y3], names)
    multilabel = np.column_stack([y, X[:, 0] > 0])
    assert_totals_match_scorers(
        KNeighborsClassifier(), X, multilabel, ["f1_samples", "roc_auc", "average_precision"]
    )
    assert_totals_match_scorers(RidgeClassifier(), X, np.where(y, "yes", "no"), ["roc_auc"])

    def train(X, y):
        return GaussianNB().fit(X, y).predict_proba

    result = bv.decompose(train, X, y, loss="roc_auc", fits=10)
    expected = bv.decompose(GaussianNB(), X, y, loss="roc_auc", fits=10)
    assert result.total == pytest.approx(expected.total)


def test_scorer_receives_its_keywords_and_sample_weights():
    labels = np.where(y, "yes", "no")
    weights = np.linspace(1, 5, 100)
    model = GaussianNB().fit(X[:100], labels[:100])
    predictions = [model.predict_proba(X[100:])] * 2
    scorer = metrics.make_scorer(
        metrics.average_precision_score,
        response_method=("decision_function", "predict_proba"),
        pos_label="no",
    )
    result = bv.decompose_predictions(predictions, labels[100:], loss=scorer, weights=weights)
    assert result.loss == "average_precision_score(pos_label='no')"
    assert result.total == pytest.approx(
        1 - scorer(model, X[100:], labels[100:], sample_weight=weights)
    )
    assert result.variance is None


def test_variance_effect_of_sample_mean_on_absolute_error_matches_closed_form():
    # A normal error's mean magnitude is √(2/π) times its standard deviation, which is √(1 + 1/n)
    # for one fit and 1 for the mean prediction.
    problem = bv.Problem(lambda rng, n: (rng.normal(size=(n, 1)), rng.normal(size=n)), 10, 4000)
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    losses = ["absolute_error", Pinball(0.9), scorer]
    result = bv.decompose(DummyRegressor(), problem, loss=losses, fits=400, n_jobs=1)
    low, high = result.interval("variance")
    assert low < (2 / np.pi) ** 0.5 * (1.1**0.5 - 1) < high < 1.6 * low
    assert result.total == pytest.approx(result.bias + result.variance)
    assert result.pointwise.variance.mean() == pytest.approx(result.variance)
    builtin = result.by_loss[Pinball(0.9)]
    from_scorer = result.by_loss[scorer]
    assert builtin.variance == pytest.approx(result.variance / 2)
    assert (builtin.total, builtin.variance) == pytest.approx(
        (from_scorer.total, from_scorer.variance)
    )
    assert from_scorer.pointwise.variance is None


@pytest.mark.parametrize("loss", ["roc_auc", "roc_auc_ovr", "average_precision"])
def test_ranking_metric_has_only_total(loss):
    result = bv.decompose(GaussianNB(), X, y, loss=loss, fits=10)
    assert (result.bias, result.variance) == (None, None)
    with pytest.raises(bv.BVError, match="on a ranking have a total only"):
        result.interval("variance")


def test_multiple_losses_share_fits():
    training_sizes = []

    def train(X, y):
        training_sizes.append(len(y))
        return GaussianNB().fit(X, y)

    options = {"fits": 22, "n_jobs": 1}
    single_loss_result = bv.decompose(train, X, y, loss="log_loss", **options)
    single_loss_fit_count = len(training_sizes)
    losses = ["recall", "neg_log_loss", "roc_auc", "log_loss"]
    result = bv.decompose(train, X, y, loss=losses, **options)
    assert len(training_sizes) == 2 * single_loss_fit_count
    assert list(result.by_loss) == ["recall", "log_loss", "roc_auc"]
    assert result.by_loss["neg_log_loss"] == single_loss_result
    assert (result.loss, result.bias, result.variance) == ("recall", None, None)
    with pytest.raises(bv.BVError, match="max_churn"):
        result.interval("variance")
    with pytest.raises(KeyError, match="not among the call's losses"):
        result.by_loss["f1"]


def test_true_probabilities_give_noise_only_for_compatible_losses():
    losses = ["brier", "roc_auc", "squared_error", "log_loss"]
    result = bv.decompose(GaussianNB(), bv.problems.logistic(n_test=200), loss=losses, fits=2)
    assert list(result.by_loss) == losses
    with_noise = [name for name in losses if result.by_loss[name].noise is not None]
    assert with_noise == ["brier", "log_loss"]


def test_comparisons_and_curves_support_metrics():
    losses = ["f1", "roc_auc", "brier"]
    comparison = bv.compare(
        LogisticRegression(), KNeighborsClassifier(1), X, y, loss=losses, fits=60
    )
    comparison.by_loss["roc_auc"].assert_lower("total")
    assert comparison.by_loss["brier"].interval("variance")[1] < 0
    with pytest.raises(bv.BVError, match="total only"):
        comparison.assert_lower("variance")
    model = GradientBoostingClassifier(n_estimators=2, random_state=0)
    curve = bv.training_curve(model, X, y, steps=[2, 4], loss=losses, fits=10)
    refitted = bv.decompose(model, X, y, loss="roc_auc", fits=10)
    assert curve.by_loss["roc_auc"].results[0].total == pytest.approx(refitted.total)


def test_constant_loss_of_summed_cost_is_per_fold():
    def compute_cost(y, predicted):
        return np.sum(5 * (y > predicted) + (y < predicted))

    scorer = metrics.make_scorer(compute_cost, greater_is_better=False)
    result = bv.decompose(GaussianNB(), X, y, loss=scorer, fits=10)
    # The cheapest constant predicts 1 for every row, at a cost of 1 for each negative in a fold.
    assert result._measurement.constant_loss == pytest.approx(np.sum(y == 0) / 5, rel=0.01)  # noqa: SLF001


def test_upper_bound_of_identical_repeats_allows_for_one_wrong_row():
    result = bv.decompose_predictions([y, y, y], y, loss="recall")
    assert result.total == 0
    assert result.interval("total")[1] > 1 / y.sum() / 3


@pytest.mark.parametrize("coverage", [0.1, 0.5, 0.9])
def test_coverage_scorer_passes_direction_check(coverage):
    def compute_coverage_error(y, predicted):
        return abs(np.mean(y <= predicted) - coverage)

    scorer = metrics.make_scorer(compute_coverage_error, greater_is_better=False)
    result = bv.decompose_predictions(
        [y_continuous + 1, y_continuous + 2], y_continuous, loss=scorer
    )
    assert result.total == pytest.approx(1 - coverage)


def score_with_features(estimator, X, y):
    return np.mean(estimator.predict(X) * X[:, 0])


def score_with_coefficients(estimator, X, y):
    return -np.abs(estimator.coef_).sum()


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (metrics.f1_score, {}, "Wrap f1_score in sklearn.metrics.make_scorer"),
        (metrics.make_scorer(metrics.zero_one_loss), {}, "Check greater_is_better"),
        (score_with_features, {}, "not X or the model's attributes"),
        (score_with_coefficients, {}, "not X or the model's attributes"),
        (UNBOUNDED_SCORE_NAME, {}, "can't be negative"),
        (
            metrics.make_scorer(lambda y, p: np.mean(y == p)),
            {"weights": y_continuous},
            "sample_weight",
        ),
        ("roc_auc", {"noise": 0.1}, "no noise term"),
        ("f1", {"y": np.where(y, "yes", "no")}, "Name the positive class"),
        ("f1", {"y": y_continuous}, "needs class labels"),
        (
            metrics.make_scorer(
                metrics.hinge_loss, greater_is_better=False, response_method="decision_function"
            ),
            {},
            "no decision_function",
        ),
        ([], {}, "at least one loss"),
        (Pinball, {}, "loss must be a name"),
        ("pinball", {}, r"as in 'pinball\(0.9\)'"),
        ("neg_mean_tweedie_deviance", {}, r"losses.Tweedie\(1.5\)"),
        ("balanced_accuracy", {"test": (X[y == 0] + 1, y[y == 0])}, "lack a class"),
        ("recall", {"test": (X[y == 0] + 1, y[y == 0])}, "lack a class"),
    ],
)
def test_invalid_metric_raises_bv_error(loss, options, message):
    with pytest.raises(bv.BVError, match=message):
        bv.decompose(GaussianNB(), X, **{"y": y, **options}, loss=loss, fits=10)


def test_auc_is_undefined_on_slice_whose_positives_have_zero_weight():
    model = LogisticRegression().fit(X[:100], y[:100])
    is_in_slice = np.arange(100) < 20
    weights = np.where(is_in_slice & (y[100:] == 1), 0.0, 1.0)
    result = bv.decompose_predictions(
        [model.predict_proba(X[100:])] * 2,
        y[100:],
        loss="roc_auc",
        weights=weights,
        slices=is_in_slice,
    )
    auc = metrics.roc_auc_score(y[100:], model.decision_function(X[100:]), sample_weight=weights)
    assert result.total == pytest.approx(1 - auc)
    assert result.by_slice[True].total is None


def test_slice_without_positives_has_cost_but_no_recall():
    slices = np.where(np.arange(200) < 40, np.where(y, "positive", "negative"), "mixed")
    predicted = 1 * (X[:, 0] > 0)
    recall_with_fallback = metrics.make_scorer(metrics.recall_score, zero_division=1)
    cost = metrics.make_scorer(lambda y, p: np.mean(p + 5 * (y > p)), greater_is_better=False)
    result = bv.decompose_predictions(
        [predicted] * 2,
        y,
        loss=["recall", "precision", "f1", recall_with_fallback, cost],
        slices=slices,
    )
    positive_rates = {name: predicted[slices == name].mean() for name in ("negative", "positive")}
    *undefined, cost_total = (terms.by_slice["negative"].total for terms in result.by_loss.values())
    assert undefined == [None] * 4
    assert cost_total == pytest.approx(positive_rates["negative"])
    assert result.by_slice["positive"].total == pytest.approx(1 - positive_rates["positive"])


@pytest.mark.parametrize("cv", [None, KFold(10)])
def test_folds_without_rare_class_do_not_bias_total(cv):
    threshold = np.sort(X[:, 0])[-4]
    y_rare = 1 * (X[:, 0] > threshold)
    options = {"cv": cv, "fits": 30}
    false_negative_count = metrics.make_scorer(lambda y, p: np.sum(y > p), greater_is_better=False)
    losses = ["balanced_accuracy", "f1_macro", "accuracy", false_negative_count]
    constant = bv.decompose(DummyClassifier(), X, y_rare, loss=losses, **options)
    f1 = metrics.f1_score(y_rare, 0 * y_rare, average="macro")
    expected = [0.5, 1 - f1, 3 / 200, 3 / (10 if cv else 5)]
    assert [terms.total for terms in constant.by_loss.values()] == pytest.approx(expected)

    class PerfectClassifier(DummyClassifier):
        def predict_proba(self, X):
            return np.column_stack([X[:, 0] <= threshold, X[:, 0] > threshold]).astype(float)

        def predict(self, X):
            return 1 * (X[:, 0] > threshold)

    perfect = bv.decompose(
        PerfectClassifier(), X, y_rare, loss=["recall", "average_precision"], **options
    )
    assert [terms.total for terms in perfect.by_loss.values()] == [0, 0]


def test_r2_on_single_row_folds_raises_regression_specific_error():
    with pytest.raises(bv.BVError, match=r"loss='r2' is undefined.*have one value of y"):
        bv.decompose(LinearRegression(), X[:12], y_continuous[:12], cv=LeaveOneOut(), loss="r2")
