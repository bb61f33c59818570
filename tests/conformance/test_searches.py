"""Optuna and skrub: studies that outlive a fit, and learners that take no X and y."""

import optuna
import pandas as pd
import pytest
import skrub
from optuna_integration import OptunaSearchCV
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import BVError, decompose

from ..helpers import make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_regression_data()
OPTIONS = {"fits": 10, "n_jobs": 1}


def create_study(**options):
    return optuna.create_study(direction="maximize", **options)


def create_search(study):
    depths = {"max_depth": optuna.distributions.IntDistribution(1, 8)}
    return OptunaSearchCV(DecisionTreeRegressor(), depths, cv=2, n_trials=2, study=study)


def test_study_with_earlier_trials_needs_pretrained():
    study = create_study()
    create_search(study).fit(X, y)
    with pytest.raises(BVError, match=r"study that already has 2 trials.*pretrained=True"):
        decompose(create_search(study), X, y, **OPTIONS)
    assert decompose(create_search(study), X, y, pretrained=True, **OPTIONS).variance > 0
    assert len(study.trials) == 2


@pytest.mark.parametrize("pretrained", [False, True])
def test_study_shared_through_a_closure_is_refused(pretrained):
    study = create_study()
    with pytest.raises(BVError, match="fits share one Study"):
        decompose(lambda X, y: create_search(study).fit(X, y), X, y, pretrained=pretrained)


def test_study_shared_through_a_database_is_refused(tmp_path):
    study = create_study(storage=f"sqlite:///{tmp_path / 'study.db'}")
    with pytest.raises(BVError, match="fits share one Study"):
        decompose(create_search(study), X, y)


@pytest.mark.parametrize(
    "build_model",
    [
        lambda: create_search(None),
        lambda: create_search(create_study()),
        lambda: lambda X, y: create_search(create_study()).fit(X, y),
    ],
)
def test_search_with_a_new_study_for_each_fit_is_allowed(build_model):
    assert decompose(build_model(), X, y, **OPTIONS).variance > 0.3


def test_best_parameters_of_a_finished_study_are_allowed():
    study = create_study()
    create_search(study).fit(X, y)

    def train(X, y):
        return DecisionTreeRegressor(**study.best_params, random_state=0).fit(X, y)

    expected = decompose(
        DecisionTreeRegressor(**study.best_params, random_state=0), X, y, **OPTIONS
    )
    assert decompose(train, X, y, **OPTIONS).total == pytest.approx(expected.total)


def test_skrub_learner_is_refused_with_a_remedy_that_works():
    frame = pd.DataFrame(X, columns=list("abc"))
    predictions = skrub.X(frame).skb.apply(Ridge(), y=skrub.y(y))
    with pytest.raises(BVError, match=r"SkrubLearner, whose fit takes no X and y.*train\(X, y\)"):
        decompose(predictions.skb.make_learner(), frame, y)

    def train(X, y):
        learner = predictions.skb.make_learner().fit({"X": X, "y": y})
        return lambda X: learner.predict({"X": X})

    expected = decompose(Ridge(), frame, y, **OPTIONS)
    assert decompose(train, frame, y, **OPTIONS).total == pytest.approx(expected.total)
