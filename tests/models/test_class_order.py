"""Probabilities are read in the order that is declared for them."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pytest_bv import BVError, decompose, decompose_predictions

from ..helpers import assert_same_terms, make_classification_data

pd = pytest.importorskip("pandas")

LEVELS = ["low", "medium", "high"]
X, codes = make_classification_data(200, class_count=3)
y = pd.Series(pd.Categorical.from_codes(codes, LEVELS, ordered=True))
OPTIONS = {"loss": "log_loss", "fits": 10}
EXPECTED = decompose(LogisticRegression(), X, codes, **OPTIONS)


def make_level_order_trainer(wrap):
    def train(X, y):
        model = LogisticRegression().fit(X, [LEVELS.index(label) for label in y])
        return lambda X: wrap(model.predict_proba(X))

    return train


@pytest.mark.parametrize("labels", [y, y.astype(str)])
@pytest.mark.parametrize("names", [LEVELS, [f"p_{level}" for level in LEVELS]])
def test_columns_are_matched_to_classes_by_name(labels, names):
    train = make_level_order_trainer(
        lambda probabilities: pd.DataFrame(probabilities, columns=names)
    )
    assert_same_terms(decompose(train, X, labels, **OPTIONS), EXPECTED)


def test_polars_columns_are_matched_to_classes_by_name():
    pl = pytest.importorskip("polars")
    labels = pl.Series(y.tolist(), dtype=pl.Enum(LEVELS))
    named = make_level_order_trainer(
        lambda probabilities: pl.DataFrame(probabilities, schema=LEVELS)
    )
    assert_same_terms(decompose(named, X, labels, **OPTIONS), EXPECTED)
    with pytest.raises(BVError, match="column order is ambiguous"):
        decompose(make_level_order_trainer(pl.DataFrame), X, labels, **OPTIONS)


def test_single_column_may_be_named_by_the_first_class():
    labels = np.where(codes == 0, "low", "other")

    def train(X, y):
        model = LogisticRegression().fit(X, y)
        return lambda X: pd.Series(model.predict_proba(X)[:, 0], name="low")

    expected = decompose(LogisticRegression(), X, labels, **OPTIONS)
    assert_same_terms(decompose(train, X, labels, **OPTIONS), expected)


@pytest.mark.parametrize(
    "model", [LogisticRegression(), lambda X, y: LogisticRegression().fit(X, y).predict_proba]
)
def test_classes_attribute_gives_the_column_order(model):
    assert_same_terms(decompose(model, X, y, **OPTIONS), EXPECTED, rel=1e-6)


@pytest.mark.parametrize("class_name", ["OrderedModel", "MNLogit"])
def test_statsmodels_labels_give_the_column_order(class_name):
    module = "miscmodels.ordinal_model" if class_name == "OrderedModel" else "api"
    model_class = getattr(pytest.importorskip(f"statsmodels.{module}"), class_name)
    ordered, coded = (
        decompose(
            lambda X, y: model_class(y, X).fit(method="bfgs", disp=0),
            pd.DataFrame(X),
            labels,
            **OPTIONS,
        )
        for labels in (y, pd.Series(codes))
    )
    assert_same_terms(ordered, coded)
    assert ordered.total < np.log(3)


def test_truth_and_predictions_are_matched_by_column_name():
    probabilities = LogisticRegression().fit(X, codes).predict_proba(X)
    frame = pd.DataFrame(probabilities, columns=LEVELS)
    expected = decompose(LogisticRegression(), X, codes, truth=probabilities, **OPTIONS)
    assert_same_terms(
        decompose(LogisticRegression(), X, y, truth=frame, **OPTIONS), expected, rel=1e-6
    )
    result = decompose_predictions([frame, frame], y, loss="log_loss")
    assert result.total == pytest.approx(log_loss(codes, probabilities))
    assert (
        decompose_predictions(
            [probabilities, probabilities], y, loss="log_loss", classes=LEVELS
        ).total
        == result.total
    )


def test_ambiguous_column_order_is_an_error():
    probabilities = np.full((200, 3), 1 / 3)
    for call in (
        lambda: decompose(make_level_order_trainer(np.asarray), X, y, **OPTIONS),
        lambda: decompose(LogisticRegression(), X, y, truth=probabilities, **OPTIONS),
        lambda: decompose_predictions([probabilities, probabilities], y, loss="log_loss"),
    ):
        with pytest.raises(BVError, match=r"ordered \['low', 'medium', 'high'\].*named by class"):
            call()
    misspelt = make_level_order_trainer(
        lambda probabilities: pd.DataFrame(probabilities, columns=["low", "mid", "high"])
    )
    with pytest.raises(BVError, match="only some are named by class"):
        decompose(misspelt, X, y, **OPTIONS)


def test_ranking_metric_uses_the_declared_order():
    binary_labels = pd.Series(pd.Categorical.from_codes(codes // 2, ["low", "high"], ordered=True))

    def make_trainer(wrap):
        def train(X, y):
            model = LogisticRegression().fit(X, y.cat.codes)
            return lambda X: wrap(model.predict_proba(X))

        return train

    options = {"loss": "roc_auc", "fits": 10}
    named = decompose(
        make_trainer(lambda probabilities: pd.Series(probabilities[:, 1], name="high")),
        X,
        binary_labels,
        **options,
    )
    expected = decompose(LogisticRegression(), X, codes // 2, **options)
    assert named.total == pytest.approx(expected.total)
    with pytest.raises(BVError, match="column order is ambiguous"):
        decompose(
            make_trainer(lambda probabilities: probabilities[:, 1]), X, binary_labels, **options
        )
