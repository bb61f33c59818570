"""A model gets several threads only where a comparison shows that they don't change its fits."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import TimeSeriesSplit
from threadpoolctl import threadpool_limits

from pytest_bv import decompose
from pytest_bv._fitting import multithreading
from pytest_bv._fitting.job import Job
from pytest_bv._fitting.workers import is_worker_command
from pytest_bv._models.threads import get_openmp_thread_limit

from ..helpers import assert_same_terms, make_classification_data, make_regression_data

X, y = make_regression_data()
#: The OpenMP thread limit of each fit of a `ThreadSensitiveModel`.
thread_counts = []


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Allow two threads on any machine, and compare fits however fast they are."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    monkeypatch.setattr(multithreading, "_MIN_REMAINING_SECONDS", 0)
    thread_counts.clear()
    with threadpool_limits(2, user_api="openmp"):
        yield


class ThreadSensitiveModel(HistGradientBoostingRegressor):
    """Predicts the mean, plus its extra threads if it has ``min_samples_leaf`` rows or more."""

    def fit(self, X, y):
        thread_counts.append(get_openmp_thread_limit())
        self.mean_ = y.mean() + (thread_counts[-1] - 1) * (len(y) >= self.min_samples_leaf)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class ThreadSensitiveClassifier(ThreadSensitiveModel):
    """Its threads change its probabilities, and never its labels."""

    classes_ = np.array([0, 1])

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)

    def predict_proba(self, X):
        return np.tile([self.mean_ / 2, 1 - self.mean_ / 2], (len(X), 1))


def decompose_on_one_thread(*arguments, **options):
    with threadpool_limits(1):
        return decompose(*arguments, **options)


def test_invariant_model_gets_threads_after_one_comparison():
    decompose(ThreadSensitiveModel(min_samples_leaf=1000), X, y, fits=10, n_jobs=1)
    assert thread_counts == [1] + [2] * 10


def test_sensitive_model_keeps_one_thread():
    result = decompose(ThreadSensitiveModel(), X, y, fits=10, n_jobs=1)
    assert thread_counts == [1, 2] + [1] * 9
    assert result == decompose_on_one_thread(ThreadSensitiveModel(), X, y, fits=10, n_jobs=1)


def test_comparison_does_not_cover_larger_training_sets():
    model = ThreadSensitiveModel(min_samples_leaf=50)
    options = {"cv": TimeSeriesSplit(3), "fits": 30, "n_jobs": 1}
    assert decompose(model, X, y, **options) == decompose_on_one_thread(model, X, y, **options)


def test_equal_labels_do_not_verify_threads():
    options = {"loss": "zero_one", "stability": False, "fits": 10, "n_jobs": 1}
    decompose(ThreadSensitiveClassifier(), *make_classification_data(), **options)
    assert thread_counts.count(2) == 1


def test_fast_fits_make_no_comparison(monkeypatch):
    monkeypatch.setattr(multithreading, "_MIN_REMAINING_SECONDS", 1000)
    decompose(ThreadSensitiveModel(), X, y, fits=10, n_jobs=1)
    assert thread_counts == [1] * 10


@pytest.mark.parametrize(("subsample", "is_multithreaded"), [(0.5, False), (1.0, True)])
def test_xgboost_gives_single_threaded_numbers_and_one_probe(
    run_cached, monkeypatch, subsample, is_multithreaded
):
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(n_estimators=2, max_depth=2, subsample=subsample)
    data = make_regression_data(2000)
    with threadpool_limits(2, user_api="openmp"):
        first_run = run_cached(model, *data)
        assert_same_terms(first_run.result, decompose_on_one_thread(model, *data, fits=10))

        probe_jobs = []
        run_fit = Job.fit

        def record_job(job, task):
            if job.probe_tasks:
                probe_jobs.append(job)
            return run_fit(job, task)

        monkeypatch.setattr(Job, "fit", record_job)
        assert run_cached(model, *data).counts == (1, 9)
    assert [job.max_multithreaded_rows > 0 for job in probe_jobs] == [is_multithreaded]


def test_worker_command_is_recognized_on_each_platform():
    package = "joblib.externals.loky.backend"
    assert is_worker_command(["python", "-m", f"{package}.popen_loky_posix", "--pipe", "7"])
    program = f"from {package}.popen_loky_win32 import main; main(pipe_handle=612, parent_pid=8)"
    assert is_worker_command(["python.exe", "-c", program, "--multiprocessing-fork"])
    assert not is_worker_command(["python", "-c", f"from {package}.resource_tracker import main"])
