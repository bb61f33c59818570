"""The error from the rows, and the detection of changed rows, on real fits."""

import functools
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._analyses.result_access import get_measurement
from pytest_bv._baselines.buckets import RowBuckets
from pytest_bv._baselines.data_changes import DataComparison, DataFingerprint
from pytest_bv._baselines.row_errors import RowErrorEstimator
from pytest_bv._baselines.serialization import unpack_array
from pytest_bv._guards.markers import BaselineMarker
from pytest_bv._models.parameters import describe_parameters

from ..simulation.baselines import compare_with_baseline, find_failing_checks, record_baseline
from .stubs import record_look

MARKER = BaselineMarker()


def draw_rows(seed, row_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, X.sum(axis=1) + rng.normal(size=row_count)


def train_least_squares(X, y):
    slopes = np.linalg.lstsq(X, y, rcond=None)[0]
    return lambda X: X @ slopes


def measure_model(X, y, model=train_least_squares, **options):
    result = decompose(model, X, y, fits=22, n_jobs=1, independent=True, **options)
    return get_measurement(result).primary


def record_entry(measurement):
    return record_look(MARKER, measurement).build_entry(None)


def compute_relative_row_error(entry, measurement):
    """Return the standard error of the total's relative change, without the factor for new rows."""
    data = DataComparison(entry, measurement)
    estimator = RowErrorEstimator(
        entry["pairing"], measurement, data, row_count_ratio=1, has_other_rows=False
    )
    # The normal quantile of this error rate is 1.
    _, margin = estimator.compute_margins("total", 0.1587)
    return margin / entry["terms"]["total"]["estimate"]


@pytest.mark.parametrize("new_fraction", [0.05, 0.25, 1])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_shared_rows_cancel_wherever_they_are_in_the_table(new_fraction, convert):
    X, y = draw_rows(0, 6000)
    entry = record_entry(measure_model(convert(X[:3000]), y[:3000], Ridge()))
    rows = np.random.default_rng(1).permutation(3000) + int(3000 * new_fraction)
    measurement = measure_model(convert(X[rows]), y[rows], Ridge())
    # A squared normal error has a relative variance of 2, and rows both leave and enter.
    expected = np.sqrt(2 * 2 * new_fraction / 3000)
    assert compute_relative_row_error(entry, measurement) == pytest.approx(expected, rel=0.3)


def test_rows_are_matched_by_the_recorded_columns_when_another_is_added():
    pd = pytest.importorskip("pandas")
    X, y = draw_rows(0, 3150)
    frame = pd.DataFrame(X, columns=list("abcd"))
    entry = record_entry(measure_model(frame[:3000], y[:3000], Ridge()))
    frame = (
        frame[list("dcba")].assign(e=np.random.default_rng(1).normal(size=3150)).astype(np.float32)
    )
    measurement = measure_model(frame[150:], y[150:], Ridge())
    expected = np.sqrt(2 * 2 * 0.05 / 3000)
    assert compute_relative_row_error(entry, measurement) == pytest.approx(expected, rel=0.3)


def test_shared_rows_cancel_under_a_metric_without_row_losses():
    X, y = draw_rows(0, 4000)

    def measure_rows(start):
        rows = slice(start, start + 2000)
        return measure_model(X[rows], y[rows] > 0, LogisticRegression(), loss="roc_auc")

    entry = record_entry(measure_rows(0))
    few_new, all_new = (
        compute_relative_row_error(entry, measure_rows(start)) for start in (100, 2000)
    )
    assert few_new / all_new == pytest.approx(np.sqrt(0.05), rel=0.5)


@pytest.mark.parametrize("row_count", [30, 59, 200, 700, 3000])
def test_no_stored_bucket_has_fewer_than_ten_rows(row_count):
    X, y = draw_rows(0, row_count)
    measurement = measure_model(X, y)
    packed_buckets = record_entry(measurement)["pairing"]["buckets"]
    assert bool(packed_buckets) == (row_count >= 200)
    row_keys = {
        "position": None,
        "content": DataFingerprint(measurement).hash_measured_rows(list("0123")),
    }
    for key, packed in packed_buckets.items():
        count = len(unpack_array(packed["total"]))
        sizes = np.bincount(RowBuckets(measurement, row_keys[key]).assign_buckets(count))
        assert count <= 64
        assert sizes[sizes > 0].min() >= 10


def test_group_lies_in_one_bucket():
    X, y = draw_rows(0, 1000)
    measurement = measure_model(X, y, groups=np.arange(1000) // 5)
    for row_keys in (None, DataFingerprint(measurement).hash_measured_rows(None)):
        codes = RowBuckets(measurement, row_keys).assign_buckets(64).reshape(-1, 5)
        assert (codes == codes[:, :1]).all()


def test_equal_labels_identify_the_rows_unless_they_are_sorted_classes():
    X, y = draw_rows(0, 200)
    other_X, _ = draw_rows(1, 200)
    for labels, has_other_rows in [(y > 0, False), (np.sort(y) > 0, True)]:
        entry = record_entry(measure_model(X, labels, LogisticRegression()))
        comparison = DataComparison(entry, measure_model(other_X, labels, LogisticRegression()))
        assert (comparison.has_other_rows, comparison.has_same_splits) == (
            has_other_rows,
            not has_other_rows,
        )


def test_other_training_rows_count_although_the_test_set_is_the_same():
    test_set = draw_rows(0, 200)
    entry = record_entry(measure_model(*draw_rows(1, 200), test=test_set))
    comparison = DataComparison(entry, measure_model(*draw_rows(2, 200), test=test_set))
    assert (comparison.has_other_rows, comparison.bucket_key) == (True, "position")


def count_refresh_failures(model, row_count, new_count, seed_count, **options):
    """Count the seeds for which an unchanged ``model`` fails when ``new_count`` rows are replaced."""
    failure_count = 0
    for seed in range(seed_count):
        X, y = draw_rows(seed, row_count + new_count)
        recording, refresh = (
            DecomposeExperiment(
                model, X[rows], y[rows], {"n_jobs": 1, "independent": True, **options}
            )
            for rows in (slice(row_count), slice(new_count, None))
        )
        entry = record_baseline(recording, MARKER)
        failure_count += bool(find_failing_checks(compare_with_baseline(refresh, MARKER, entry)))
    return failure_count


@pytest.mark.slow
@pytest.mark.parametrize("new_count", [30, 150, 600])
@pytest.mark.parametrize(
    "model", [train_least_squares, DecisionTreeRegressor()], ids=["linear", "tree"]
)
def test_unchanged_model_passes_on_new_rows(model, new_count):
    assert count_refresh_failures(model, 600, new_count, seed_count=5) == 0


@pytest.mark.slow
def test_unchanged_model_passes_on_a_new_training_table_with_a_large_test_set():
    assert count_refresh_failures(train_least_squares, 100, 100, 10, test=draw_rows(99, 5000)) == 0


def test_pickled_result_omits_the_features():
    X, y = draw_rows(0, 100)
    result = pickle.loads(pickle.dumps(decompose(train_least_squares, X, y, fits=22)))
    measurement = get_measurement(result).primary
    assert measurement.holdout.identity.X is None
    assert record_entry(measurement)["data"]["columns"] is None


def test_parameters_are_described_without_defaults_paths_or_arrays():
    pipeline = make_pipeline(StandardScaler(), Ridge(alpha=np.float64(2), solver="svd"))
    descriptions = describe_parameters(pipeline)
    ridge_descriptions = {name: text for name, text in descriptions.items() if "__" in name}
    assert ridge_descriptions == {"ridge__alpha": "2.0", "ridge__solver": "'svd'"}
    train = functools.partial(
        train_least_squares, path="/home/Alice", init=np.ones(3), sizes=(8, 4)
    )
    assert describe_parameters(train) == {
        "path": "str(...)",
        "init": "ndarray(...)",
        "sizes": "[8, 4]",
    }
