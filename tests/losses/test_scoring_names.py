"""scikit-learn's scoring names and scorers against `cross_val_score`, for every shape of ``y``."""

from functools import cache

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import pytest_bv as bv
from pytest_bv._inputs.preparation import prepare_inputs
from pytest_bv._models.learner import Learner
from pytest_bv._resampling.tasks import Task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
SCORES = X + rng.normal(size=X.shape)
MULTILABEL = 1 * (SCORES > 0)
MULTICLASS_OUTPUTS = np.digitize(SCORES, [-0.6, 0.6])
#: A model and its ``y`` for each shape. Regression targets are positive, as deviances require.
CASES = {
    "binary": (GaussianNB(), MULTILABEL[:, 0]),
    "multiclass": (GaussianNB(), MULTICLASS_OUTPUTS[:, 0]),
    "multilabel": (KNeighborsClassifier(), MULTILABEL),
    "multiclass_multioutput": (KNeighborsClassifier(), MULTICLASS_OUTPUTS),
    "continuous_multioutput": (KNeighborsRegressor(), np.exp(SCORES / 2)),
}
#: A refusal names the loss and gives advice, or says what the loss requires of the values.
REFUSAL_PATTERN = (
    r"^loss=.* failed \(\w+\)\. \w|needs class labels|^(y|predictions) must be positive"
)


@cache
def get_splits():
    """Return the ten splits of a call on ``X`` with ``fits=10``, which are of equal size."""
    scheme = prepare_inputs([Learner(Ridge())], X, SCORES, {}).source.scheme
    tasks = [Task(0, "repeat", repeat, fold) for repeat in range(2) for fold in range(5)]
    return [scheme.split_rows(task, None) for task in tasks]


def compute_total(model, y, loss):
    return bv.decompose(model, X, y, loss=loss, fits=10, n_jobs=1, stability=False).total


def assert_matches_cross_val_score(model, y, scoring, is_negated):
    """Assert that the total is scikit-learn's, or that both refuse ``scoring`` on ``y``."""
    try:
        scores = cross_val_score(model, X, y, scoring=scoring, cv=get_splits(), error_score="raise")
    except ValueError, AttributeError:
        with pytest.raises(bv.BVError, match=REFUSAL_PATTERN):
            compute_total(model, y, scoring)
        return
    losses = -scores if is_negated else 1 - scores
    if losses.min() < 0:
        # A likelihood ratio has no maximum, so it defines no loss.
        with pytest.raises(bv.BVError, match="can't be negative"):
            compute_total(model, y, scoring)
    else:
        assert compute_total(model, y, scoring) == pytest.approx(losses.mean(), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("shape", CASES)
@pytest.mark.parametrize("name", metrics.get_scorer_names())
def test_every_scoring_name_matches_cross_val_score(name, shape):
    assert_matches_cross_val_score(*CASES[shape], name, name.startswith("neg_"))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("accuracy", "multilabel"),
        ("neg_log_loss", "multilabel"),
        ("neg_brier_score", "multilabel"),
        ("neg_brier_score", "multiclass"),
        ("accuracy", "multiclass_multioutput"),
        ("neg_mean_absolute_error", "continuous_multioutput"),
        ("neg_mean_poisson_deviance", "continuous_multioutput"),
    ],
)
def test_scoring_name_of_builtin_loss_matches_cross_val_score(name, shape):
    assert_matches_cross_val_score(*CASES[shape], name, name.startswith("neg_"))


def test_score_is_accepted_if_only_a_perfect_prediction_exceeds_one():
    model, y = CASES["multiclass"]
    assert metrics.mutual_info_score(y, y) > 1
    assert_matches_cross_val_score(model, y, "mutual_info_score", is_negated=False)


def make_error_scorer(function, **arguments):
    return metrics.make_scorer(function, greater_is_better=False, **arguments)


def test_accuracy_scorer_is_subset_accuracy_on_multilabel_target():
    scorer = metrics.make_scorer(metrics.accuracy_score)
    assert_matches_cross_val_score(*CASES["multilabel"], scorer, is_negated=False)


@pytest.mark.slow
@pytest.mark.parametrize("shape", CASES)
@pytest.mark.parametrize(
    ("scorer", "is_negated"),
    [
        (metrics.make_scorer(metrics.accuracy_score, normalize=True), False),
        (metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro"), False),
        (metrics.make_scorer(metrics.r2_score, multioutput="variance_weighted"), False),
        (make_error_scorer(metrics.zero_one_loss), True),
        (make_error_scorer(metrics.hamming_loss), True),
        (make_error_scorer(metrics.mean_squared_error), True),
        (make_error_scorer(metrics.log_loss, response_method="predict_proba"), True),
        (make_error_scorer(metrics.brier_score_loss, response_method="predict_proba"), True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_make_scorer_matches_cross_val_score(scorer, is_negated, shape):
    assert_matches_cross_val_score(*CASES[shape], scorer, is_negated)


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, ClassifierChain])
@pytest.mark.parametrize("name", ["accuracy", "neg_log_loss", "roc_auc"])
def test_multilabel_wrapper_matches_cross_val_score(wrapper, name):
    model = wrapper(LogisticRegression())
    assert_matches_cross_val_score(model, MULTILABEL, name, name.startswith("neg_"))


def test_builtin_losses_remain_means_over_labels():
    predicted = 1 * (X > 0)
    result = bv.decompose_predictions([predicted] * 2, MULTILABEL, loss=["zero_one", "accuracy"])
    assert result.total == pytest.approx(metrics.hamming_loss(MULTILABEL, predicted))
    subset_error = 1 - metrics.accuracy_score(MULTILABEL, predicted)
    scorer = metrics.make_scorer(metrics.accuracy_score)
    assert result.by_loss[scorer].total == pytest.approx(subset_error)

    probabilities = 1 / (1 + np.exp(-X))
    result = bv.decompose_predictions([probabilities] * 2, MULTILABEL, loss="log_loss")
    label_losses = map(metrics.log_loss, MULTILABEL.T, probabilities.T, strict=True)
    assert result.total == pytest.approx(np.mean(list(label_losses)))
    with pytest.raises(KeyError, match="not among the call's losses"):
        result.by_loss["neg_log_loss"]


@pytest.mark.max_total(0.4, loss="accuracy")
def test_accuracy_marker_is_not_applied_to_mean_over_labels(bv):
    from pytest_bv import BVError, LimitExceeded, decompose_predictions

    assert metrics.hamming_loss(MULTILABEL, X > 0) < 0.3
    with pytest.raises(LimitExceeded):
        bv(KNeighborsClassifier(), X, MULTILABEL, fits=10)
    result = decompose_predictions([1 * (X > 0)] * 2, MULTILABEL, loss="zero_one")
    with pytest.raises(BVError, match="no loss 'accuracy', only 'zero_one'"):
        bv.check(result)
