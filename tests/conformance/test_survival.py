"""scikit-survival, whose ``y`` is a structured array."""

import numpy as np
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

from pytest_bv import decompose

from ..inputs.test_opaque_targets import sample_survival


def compute_concordance(y, risks):
    return concordance_index_censored(y["event"], y["time"], risks)[0]


def score_concordance(estimator, X, y):
    return compute_concordance(y, estimator.predict(X))


@pytest.mark.parametrize("scorer", [make_scorer(compute_concordance), score_concordance])
def test_cox_model_has_total_of_cross_val_score(scorer):
    X, y = sample_survival(np.random.default_rng(0), 300)
    model = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())
    scores = cross_val_score(model, X, y, cv=RepeatedKFold(n_repeats=2, random_state=0))
    result = decompose(model, X, y, loss=scorer, fits=10)
    assert result.total == pytest.approx(1 - scores.mean(), abs=0.015)
