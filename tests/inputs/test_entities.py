"""A model that memorizes the entities of a key in ``X`` is rejected, and no other model is."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import BVError, compare, decompose, validation_curve
from pytest_bv._data.checks.entity_keys import find_entity_key
from pytest_bv._inputs.entities import build_entity_holdout
from pytest_bv._inputs.layout import build_row_layout

from ..simulation.entities import sample_visits

TREE = DecisionTreeRegressor(random_state=0)
FRAME, y = sample_visits(np.random.default_rng(0))
X = FRAME.to_numpy()
PATIENTS = FRAME["patient_id"].to_numpy()
KEY_ERROR = r"X\[:, 2\] identifies 60 entities"


def find_key_expression(features, labels=y):
    """Return the expression of the entity key in ``features``, or None."""
    key = find_entity_key(features, labels, np.arange(len(labels)))
    return None if key is None else key.column.expression


def count_extra_fits(features, labels, **options):
    """Return the number of fits of a ridge regression beyond those with ``independent=True``."""
    train_sizes = []

    def train(X_train, y_train):
        train_sizes.append(len(y_train))
        return Ridge().fit(X_train, y_train).predict

    options |= {"fits": 10, "n_jobs": 1}
    expected = decompose(train, features, labels, independent=True, **options)
    ordinary_count = len(train_sizes)
    result = decompose(train, features, labels, **options)
    assert (result.total, result.variance) == (expected.total, expected.variance)
    return len(train_sizes) - 2 * ordinary_count


def test_entities_sorted_by_key_are_rejected():
    order = np.argsort(PATIENTS, kind="stable")
    with pytest.raises(BVError, match=r"groups=X\['patient_id'\].*independent=True"):
        decompose(TREE, FRAME.iloc[order], y[order], fits=10)


def test_error_names_key_both_totals_and_remedies():
    with pytest.raises(BVError, match=r"groups=X\['patient_id'\].*independent=True") as error:
        decompose(TREE, FRAME, y, fits=10)
    match = re.search(r"is ([\d.]+) for entities that .* and ([\d.]+) for new", str(error.value))
    options = {"scoring": "neg_mean_squared_error"}
    known_loss = -cross_val_score(TREE, X, y, cv=KFold(shuffle=True, random_state=0), **options)
    new_loss = -cross_val_score(TREE, X, y, groups=PATIENTS, cv=GroupKFold(), **options)
    assert float(match[1]) == pytest.approx(known_loss.mean(), rel=0.3)
    assert float(match[2]) == pytest.approx(new_loss.mean(), rel=0.3)


def test_groups_and_independent_options_select_either_total():
    new = decompose(TREE, X, y, groups=PATIENTS, fits=10)
    known = decompose(TREE, X, y, independent=True, fits=10)
    assert new.total > 3 * known.total


def test_model_that_does_not_memorize_keeps_terms_for_three_extra_fits():
    assert count_extra_fits(X, y) == 3


def test_table_without_key_has_no_extra_fit():
    rng = np.random.default_rng(0)
    counts = rng.integers(60, size=(600, 3))
    assert count_extra_fits(counts, counts.sum(axis=1) + rng.normal(size=600)) == 0


def test_splits_that_separate_entities_have_no_extra_fit():
    is_train = PATIENTS < 45
    assert count_extra_fits(X[is_train], y[is_train], test=(X[~is_train], y[~is_train])) == 0
    assert count_extra_fits(X, y, cv=list(GroupKFold(2).split(X, y, PATIENTS))) == 0


def test_splits_that_share_entities_are_rejected():
    with pytest.raises(BVError, match=f"{KEY_ERROR}.*test set of other entities"):
        decompose(TREE, X[:480], y[:480], test=(X[480:], y[480:]), fits=10)
    with pytest.raises(BVError, match=f"{KEY_ERROR}.*GroupKFold"):
        decompose(TREE, X, y, cv=KFold(4), fits=10)


@pytest.mark.parametrize("loss", ["zero_one", "brier", "roc_auc", "f1_macro"])
def test_classifier_that_memorizes_diagnoses_is_rejected(loss):
    diagnoses = np.random.default_rng(1).choice(["ill", "well"], 60)[PATIENTS]
    with pytest.raises(BVError, match=f"{KEY_ERROR}.*The total {loss} is"):
        decompose(DecisionTreeClassifier(random_state=0), X, diagnoses, loss=loss, fits=10)


def test_comparison_and_curve_are_rejected():
    with pytest.raises(BVError, match=KEY_ERROR):
        compare(Ridge(), TREE, X, y, fits=10)
    with pytest.raises(BVError, match=KEY_ERROR):
        validation_curve(TREE, X, y, param_name="max_depth", param_range=[1, 2, 30], fits=10)


def test_model_that_fails_on_new_entities_adds_note():
    model = make_pipeline(OneHotEncoder(), Ridge())
    notes = " ".join(decompose(model, FRAME[["patient_id", "age"]], y, fits=10).notes)
    assert "X['patient_id'] has 60 repeated values, and the model fails on new ones" in notes


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (pl.DataFrame(FRAME.to_dict("list")), "X['patient_id']"),
        (X.tolist(), "X[:, 2]"),
        (sparse.csr_array(X), "X[:, 2]"),
        (FRAME.assign(patient_id=[f"P{index}" for index in PATIENTS]), "X['patient_id']"),
        (FRAME.astype({"patient_id": "category"}), "X['patient_id']"),
        (FRAME.assign(patient_id=PATIENTS + 2**60), "X['patient_id']"),
        (FRAME.set_index("patient_id"), "X.index.get_level_values('patient_id')"),
        (FRAME.drop(columns="patient_id"), "X['weight']"),
        (FRAME[["dose", "patient_id"]], "X['patient_id']"),
        (np.insert(np.random.default_rng(0).normal(size=(600, 600)), [300] * 4, X, 1), "X[:, 302]"),
    ],
    ids=[
        "polars",
        "list",
        "sparse",
        "text",
        "category",
        "large integers",
        "index",
        "attributes only",
        "key only",
        "wide",
    ],
)
def test_key_is_found_in_any_table(features, expected):
    assert find_key_expression(features) == expected


def test_key_is_found_with_noisy_and_missing_attributes():
    rng = np.random.default_rng(0)
    frame, labels = sample_visits(rng, visit_counts=(1, 20), attribute_noise=0.2)
    frame.loc[rng.random(len(frame)) < 0.3, ["age", "weight"]] = np.nan
    assert find_key_expression(frame, labels) == "X['patient_id']"


def test_key_is_named_before_attribute_with_missing_values():
    rng = np.random.default_rng(0)
    incomes = rng.permutation(1000)[PATIENTS].astype(float)
    incomes[rng.random(len(y)) < 0.2] = np.nan
    assert find_key_expression(FRAME.assign(income=incomes)) == "X['patient_id']"


def test_key_is_found_in_sample_of_long_table():
    frame, labels = sample_visits(np.random.default_rng(0), patient_count=100_000, visit_counts=3)
    assert find_key_expression(frame, labels) == "X['patient_id']"


def test_key_that_explains_labels_is_preferred():
    rng = np.random.default_rng(1)
    drugs = rng.integers(100, size=len(y))
    frame = FRAME.assign(drug_id=drugs, price=rng.uniform(size=100)[drugs])
    assert find_key_expression(frame) == "X['patient_id']"
    assert find_key_expression(frame, rng.normal(size=100)[drugs]) == "X['drug_id']"


@pytest.mark.parametrize(
    "transform",
    [
        np.log1p,
        lambda values: values // 3,
        lambda values: (values - 30) ** 2,
        lambda values: np.sin(values / 10),
        lambda values: np.char.add("level ", values.astype(str)),
        lambda values: values % 7,
    ],
    ids=["monotone", "binned", "quadratic", "periodic", "names", "few values"],
)
def test_category_and_its_transform_are_not_key(transform):
    rng = np.random.default_rng(0)
    levels = rng.integers(60, size=600)
    frame = pd.DataFrame({"level": levels, "derived": transform(levels)})
    assert find_key_expression(frame, rng.normal(size=60)[levels] + rng.normal(size=600)) is None


def test_duplicate_rows_are_not_entities():
    rng = np.random.default_rng(0)
    row_indices = rng.permutation(np.repeat(np.arange(100), 3))
    features = rng.normal(size=(100, 3))[row_indices]
    labels = rng.normal(size=100)[row_indices]
    assert find_key_expression(features, labels) is not None
    layout = build_row_layout(features, labels, None, {})
    assert build_entity_holdout(features, labels, None, layout, {}) is None
