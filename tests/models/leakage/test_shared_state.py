"""A fit may not read what an earlier fit wrote, nor ignore its training set."""

import logging
import pickle
import queue
import time
from collections import deque
from functools import cache, lru_cache
from typing import ClassVar
from unittest import mock

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from pytest_bv import BVError, compare, decompose

from ...helpers import assert_same_terms, make_regression_data
from .examples import GradientDescent, Memorizer, X, labels, run_decompose, share_model, y

SAVED_RIDGE = pickle.dumps(Ridge().fit(X, y))
global_weights = np.zeros(3)


def share_through_method():
    return share_model(GradientDescent())


def share_through_closure():
    weights = np.zeros(3)

    def train(X, y):
        nonlocal weights
        weights = GradientDescent(weights, unseeded=True).fit(X, y).weights
        return lambda X: X @ weights

    return train


def share_through_global():
    def train(X, y):
        global global_weights
        global_weights = GradientDescent(global_weights).fit(X, y).weights
        return lambda X: X @ global_weights

    return train


def share_through_dict():
    models = {}
    return lambda X, y: models.setdefault("model", DecisionTreeRegressor().fit(X, y))


def share_through_unbounded_cache():
    get_model = cache(lambda: SGDRegressor())
    return lambda X, y: get_model().partial_fit(X, y)


def share_through_bounded_cache():
    get_model = lru_cache(2)(lambda: SGDRegressor())
    return lambda X, y: get_model().partial_fit(X, y)


def share_through_default_argument():
    def train(X, y, labels_by_key={}):  # noqa: B006
        labels_by_key.update(zip(X[:, 0], y, strict=True))
        return lambda X: [labels_by_key.get(key, y.mean()) for key in X[:, 0]]

    return train


def share_through_list_of_trees():
    trees = []

    def train(X, y):
        trees.append(DecisionTreeRegressor().fit(X, y))
        return lambda X: np.mean([tree.predict(X) for tree in trees], axis=0)

    return train


def share_through_replay_buffer():
    tables = deque(maxlen=3)

    def train(X, y):
        tables.append(np.column_stack([X, y]))
        table = np.vstack(tables)
        return Ridge().fit(table[:, :-1], table[:, -1])

    return train


def share_through_frame():
    pd = pytest.importorskip("pandas")
    history = None

    def train(X, y):
        nonlocal history
        history = pd.concat([history, pd.DataFrame(X).assign(y=y)])
        return Ridge().fit(history.drop(columns="y").to_numpy(), history.y)

    return train


def share_through_class_attribute():
    class SharedMemorizer(BaseEstimator):
        memorizer = Memorizer()

        def fit(self, X, y):
            self.memorizer.fit(X, y)

        def predict(self, X):
            return self.memorizer.predict(X)

    return SharedMemorizer()


def share_through_helper_function():
    model = SGDRegressor()

    def update_model(X, y):
        return model.partial_fit(X, y)

    return lambda X, y: update_model(X, y).predict


@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.parametrize(
    "build_model",
    [
        share_through_method,
        share_through_closure,
        share_through_global,
        share_through_dict,
        share_through_unbounded_cache,
        share_through_bounded_cache,
        share_through_default_argument,
        share_through_list_of_trees,
        share_through_replay_buffer,
        share_through_frame,
        share_through_class_attribute,
        share_through_helper_function,
    ],
)
def test_state_that_fits_share_is_refused(build_model, pretrained):
    with pytest.raises(BVError, match="fits share one"):
        run_decompose(build_model(), pretrained=pretrained)


def test_first_classifier_kept_for_all_fits_is_refused():
    weights = {}

    def train(X, y):
        coefficients = weights.setdefault("first", LogisticRegression().fit(X, y).coef_[0])
        return lambda X: (X @ coefficients > 0).astype(int)

    with pytest.raises(BVError, match=r"fits share one variable \(weights\)"):
        run_decompose(train, labels, loss="zero_one")


def test_first_mean_kept_for_all_fits_is_refused():
    means = {}

    def train(X, y):
        mean = means.setdefault("first", float(y.mean()))
        return lambda X: np.full(len(X), mean)

    with pytest.raises(BVError, match=r"fits share one variable \(means\)"):
        run_decompose(train)


def test_state_shared_through_fit_params_is_refused():
    with pytest.raises(BVError, match="fits share one GradientDescent"):
        run_decompose(
            lambda X, y, parts: parts[0].fit(X, y), fit_params={"parts": [GradientDescent()]}
        )


def test_compare_audits_the_incumbent():
    with pytest.raises(BVError, match="incumbent's fits share one GradientDescent"):
        compare(Ridge(), share_through_method(), X, y)


def test_shared_model_holds_only_the_first_fit_after_a_refusal():
    memorizer = Memorizer()
    with pytest.raises(BVError, match="fits share one Memorizer"):
        run_decompose(share_model(memorizer))
    (table,) = memorizer.tables
    assert np.isin(table[:, -1], y).all()


class FitsOnlyOnce(GradientDescent):
    def fit(self, X, y):
        return super().fit(X, y) if self.weights is None else self


def load_saved_ridge(X, y):
    return pickle.loads(SAVED_RIDGE)


@pytest.mark.parametrize(
    ("train", "target", "loss"),
    [
        (lambda X_train, y_train: DecisionTreeRegressor().fit(X, y), y, None),
        (lambda X_train, y_train: ExtraTreeRegressor().fit(X[: len(y_train) + 99], y), y, None),
        (lambda X_train, y_train: DecisionTreeClassifier().fit(X, labels), labels, "zero_one"),
        (lambda X, y: Ridge().fit(*make_regression_data()), y, None),
        (load_saved_ridge, y, None),
        (lambda X, y: load_saved_ridge(X, y), y, None),
        (FitsOnlyOnce().fit(X, y), y, None),
    ],
)
def test_model_that_ignores_its_training_set_is_refused(train, target, loss):
    with pytest.raises(BVError, match="model ignores its training set"):
        run_decompose(train, target, loss=loss)


def test_fit_that_only_loads_a_trained_model_is_refused():
    saved_tree = pickle.dumps(DecisionTreeRegressor().fit(X, y))

    class Loader:
        def fit(self, X, y):
            self.model = pickle.loads(saved_tree)

        def predict(self, X):
            return self.model.predict(X)

    with pytest.raises(BVError, match="model ignores its training set"):
        run_decompose(Loader())


@pytest.mark.parametrize("has_log", [False, True])
def test_fixed_formula_is_allowed(has_log):
    training_sets = []

    class SumRule:
        def fit(self, X, y):
            if has_log:
                training_sets.append(X)

        def predict(self, X):
            return X.sum(axis=1)

    for _ in range(2):
        assert run_decompose(SumRule()).total == pytest.approx(np.mean((y - X.sum(axis=1)) ** 2))


def test_labels_read_from_a_column_of_x_are_allowed():
    table = np.column_stack([labels + X[:, 0] / 100, labels])

    def train(table, _):
        model = DecisionTreeClassifier().fit(table[:, :1], table[:, 1].astype(int))
        return lambda table: model.predict(table[:, :1])

    assert decompose(train, table, labels, loss="zero_one", fits=10).total == 0


class LoggingDescent(GradientDescent):
    training_sets: ClassVar = []

    def fit(self, X, y):
        self.training_sets.append(X)
        return super().fit(X, y)


def train_with_feature_cache():
    features_by_row = {}

    def get_features(X):
        return np.array([features_by_row.setdefault(row.tobytes(), row.copy()) for row in X])

    return lambda X, y: GradientDescent().fit(get_features(X), y)


def store_global_weights(X, y):
    global global_weights
    global_weights = GradientDescent().fit(X, y).weights


def train_through_scratch_global(X, y):
    store_global_weights(X, y)
    return lambda X: X @ global_weights


@pytest.mark.parametrize(
    ("build_model", "extra_fit_count"),
    [
        (GradientDescent, 0),
        (lambda: GradientDescent(np.zeros(3)), 0),
        (lambda: GradientDescent(unseeded=True), 0),
        (lambda: lambda X, y: GradientDescent(unseeded=True).fit(X, y), 0),
        (lambda: GradientDescent(resets=True, unseeded=True).fit(X, y), 1),
        (train_with_feature_cache, 2),
        (LoggingDescent, 2),
        (lambda: train_through_scratch_global, 2),
        (lambda: share_model(GradientDescent(resets=True)), 2),
        (lambda: share_model(GradientDescent(resets=True, unseeded=True).fit(X, y)), 2),
    ],
)
def test_fit_from_scratch_costs_at_most_two_extra_fits(build_model, extra_fit_count):
    model = build_model()
    GradientDescent.fit_count = 0
    assert run_decompose(model).n_fits + extra_fit_count == GradientDescent.fit_count


def test_shared_model_that_refits_from_scratch_keeps_its_figures():
    assert_same_terms(run_decompose(share_model(Ridge().fit(X, y))), run_decompose(Ridge()))


@pytest.mark.parametrize(
    ("create_log", "write", "count_entries"),
    [
        (list, list.append, len),
        (deque, deque.append, len),
        (dict, lambda log, entry: log.update({len(log): entry}), len),
        (queue.Queue, queue.Queue.put, queue.Queue.qsize),
        (mock.Mock, lambda log, entry: log.record(entry), lambda log: log.record.call_count),
    ],
    ids=["list", "deque", "dict", "queue", "mock"],
)
@pytest.mark.parametrize(
    "get_entry", [lambda model: model, lambda model: model.coef_, lambda model: model.intercept_]
)
def test_log_has_one_entry_for_each_reported_fit(create_log, write, count_entries, get_entry):
    log = create_log()

    def train(X, y):
        model = Ridge().fit(X, y)
        write(log, get_entry(model))
        return model

    assert_same_terms(run_decompose(train), run_decompose(Ridge()))
    assert count_entries(log) == 10


class Timer:
    """Reads its own last timestamp, which has no part in any prediction."""

    def __init__(self, is_copyable):
        self.is_copyable = is_copyable
        self.timestamp = time.monotonic()

    def __setstate__(self, state):
        assert state["is_copyable"]
        vars(self).update(state)

    def tick(self):
        self.elapsed_seconds = int(time.monotonic() - self.timestamp)
        self.timestamp = time.monotonic()


@pytest.mark.parametrize("is_copyable", [True, False])
def test_shared_timer_is_allowed_and_hides_no_shared_model(is_copyable):
    timer = Timer(is_copyable)
    memorizer = Memorizer()

    def train(X, y):
        timer.tick()
        return Ridge().fit(X, y)

    assert_same_terms(run_decompose(train), run_decompose(Ridge()))
    with pytest.raises(BVError, match="fits share one"):
        run_decompose(lambda X, y: train(X, y) and memorizer.fit(X, y))


def test_shared_timer_is_allowed_for_a_classifier_that_gives_only_labels():
    timer = Timer(is_copyable=True)

    def train(X, y):
        timer.tick()
        return RidgeClassifier().fit(X, y)

    result = run_decompose(train, labels, loss="zero_one")
    assert_same_terms(result, run_decompose(RidgeClassifier(), labels, loss="zero_one"))


def test_training_function_may_hold_a_logger_and_fixtures(request, caplog):
    logger = logging.getLogger(__name__)
    caplog.set_level(logging.INFO)

    def train(X, y):
        logger.info("%s: %s %s", request.node.name, len(caplog.records), y.mean())
        return Ridge().fit(X, y)

    assert_same_terms(run_decompose(train), run_decompose(Ridge()))
    assert len(caplog.records) == 10


def train_constant_classifier(reads_previous_entry):
    scores = []

    def train(X, y):
        scores.append(X.T @ y / len(y) + (scores[-1] if reads_previous_entry and scores else 0))
        return lambda X: 1 * (X @ scores[-1] > 1000)

    return train


def test_constant_classifier_may_keep_a_log():
    result = run_decompose(train_constant_classifier(False), labels, loss="zero_one")
    assert result.total == pytest.approx(labels.mean())


def test_constant_classifier_that_reads_its_log_is_refused():
    with pytest.raises(BVError, match="fits share one"):
        run_decompose(train_constant_classifier(True), labels, loss="zero_one")
