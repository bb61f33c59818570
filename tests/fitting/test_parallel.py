"""Results are the same on every executor, and a worker's failures are reported."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
from contextlib import closing
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
import sklearn
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from pytest_bv import BVError, compare, decompose, problems
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting import scheduler
from pytest_bv._fitting.fit import Fit
from pytest_bv._resampling.tasks import Task

from ..helpers import fit_mean_model, make_regression_data

X, y = make_regression_data()
MAIN_PID = os.getpid()


@pytest.fixture
def prefer_workers(monkeypatch):
    """Make the scheduler choose workers by default, however fast the fits are."""
    for name in ("_MIN_WORKER_FIT_SECONDS", "_STARTUP_SECONDS_PER_MODULE", "_WARM_STARTUP_SECONDS"):
        monkeypatch.setattr(scheduler, name, 0)
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda only_physical_cores=False: 2)


def create_pid_logging_model(log_directory, delay_seconds=0.0):
    """Return a training function that creates a file named after its process id."""

    def train(X, y):
        time.sleep(delay_seconds)
        (log_directory / str(os.getpid())).touch()
        return fit_mean_model(X, y + np.random.normal())

    return train


def get_worker_pids(log_directory):
    return {int(path.name) for path in log_directory.iterdir()} - {MAIN_PID}


@pytest.mark.parametrize("data", [(X, y), (problems.sine(),)], ids=["data", "problem"])
def test_results_are_equal_on_every_backend(data):
    expected = decompose(ExtraTreeRegressor(), *data, n_jobs=1)
    assert decompose(ExtraTreeRegressor(), *data, n_jobs=2) == expected
    with joblib.parallel_config("threading", n_jobs=3):
        assert decompose(ExtraTreeRegressor(), *data) == expected


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        LogisticRegression(max_iter=20),
        HistGradientBoostingClassifier(max_iter=2),
    ],
    ids=["ties", "rounding", "boosting"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_results_do_not_depend_on_thread_limit(model):
    X, y = load_digits(return_X_y=True)
    results = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            results.append(decompose(model, np.float32(X), y, fits=22, seed=1, n_jobs=1))
            assert {pool["num_threads"] for pool in threadpool_info()} == {thread_count}
    assert results[0] == results[1]


def test_slow_fits_run_in_workers(tmp_path, prefer_workers):
    train = create_pid_logging_model(tmp_path, delay_seconds=0.005)
    expected = decompose(train, X, y, fits=40, n_jobs=1)
    assert not get_worker_pids(tmp_path)
    assert decompose(train, X, y, fits=40) == expected
    assert get_worker_pids(tmp_path)


@pytest.mark.parametrize(("module_count", "expects_workers"), [(1500, True), (4000, False)])
def test_worker_startup_estimate_grows_with_imported_modules(
    monkeypatch, module_count, expects_workers
):
    # A second core would save 5 seconds. Workers take about 3 to start, or 10 with PyTorch.
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(scheduler, "sys", SimpleNamespace(modules=range(module_count)))
    monkeypatch.setattr(scheduler.JoblibWorkers, "has_running_pool", lambda: False)
    job = DecomposeExperiment(lambda X, y: np.sum, *make_regression_data(), {}).job
    with closing(scheduler.Scheduler(job, None, 1)) as fit_scheduler:
        for part in range(2):
            fit_scheduler.record_timing(
                Fit(Task(0, "repeat", 0, part), seconds=0.1, cpu_seconds=0.1)
            )
        assert (fit_scheduler.select_executor(100) is not None) == expects_workers


def test_fast_fits_run_in_main_process(tmp_path):
    decompose(create_pid_logging_model(tmp_path), X, y, fits=100)
    assert not get_worker_pids(tmp_path)


def test_xdist_worker_uses_only_its_share_of_cores(tmp_path, prefer_workers, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "2")

    log_process_id = create_pid_logging_model(tmp_path, delay_seconds=0.005)

    class Boosting(HistGradientBoostingRegressor):
        def fit(self, X, y):
            assert {pool["num_threads"] for pool in threadpool_info()} == {1}
            log_process_id(X, y)
            return super().fit(X, y)

    decompose(Boosting(max_iter=1), X, y, fits=10)
    assert not get_worker_pids(tmp_path)


def test_unpicklable_model_runs_in_main_process():
    lock = threading.Lock()

    def train(X, y):
        with lock:
            return fit_mean_model(X, y)

    result = decompose(train, X, y, fits=22, n_jobs=2)
    assert result == decompose(fit_mean_model, X, y, fits=22)
    assert "can't be pickled" in result.notes[0]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_monkeypatch_applies_to_every_fit(prefer_workers, monkeypatch, n_jobs):
    def predict(self, X):
        time.sleep(0.005)
        return np.zeros(len(X))

    monkeypatch.setattr(ExtraTreeRegressor, "predict", predict)
    assert decompose(ExtraTreeRegressor(), X, y, fits=22, n_jobs=n_jobs).variance == 0


def test_workers_must_reproduce_both_models_of_comparison(monkeypatch):
    monkeypatch.setattr(ExtraTreeRegressor, "predict", lambda self, X: np.zeros(len(X)))
    for models in ((fit_mean_model, ExtraTreeRegressor()), (ExtraTreeRegressor(), fit_mean_model)):
        assert compare(*models, X, y, fits=22, n_jobs=2) == compare(*models, X, y, fits=22)


def test_workers_receive_config_and_forward_warnings():
    def train(X, y):
        if os.getpid() != MAIN_PID and sklearn.get_config()["working_memory"] == 7:
            warnings.warn("from a worker", UserWarning, stacklevel=1)
        return fit_mean_model(X, y)

    with (
        sklearn.config_context(working_memory=7),
        pytest.warns(UserWarning, match="worker") as warning_log,
    ):
        decompose(train, X, y, fits=22, n_jobs=2)
    assert len(warning_log) == 1


def test_exception_in_worker_is_raised_with_its_traceback():
    def fail_without_first_row(X, y):
        if X[0, 0] != make_regression_data()[0][0, 0]:
            raise KeyError("first row")
        return fit_mean_model(X, y)

    with pytest.raises(KeyError, match="first row") as exception_info:
        decompose(fail_without_first_row, X, y, fits=22, n_jobs=2)
    assert exception_info.traceback[-1].name == "fail_without_first_row"


def exit_in_worker(X, y):
    return fit_mean_model(X, y) if os.getpid() == MAIN_PID else os._exit(1)


def test_worker_death_raises_error():
    with pytest.raises(BVError, match="A worker died"):
        decompose(exit_in_worker, X, y, fits=22, n_jobs=2)


def test_test_module_class_reaches_workers_in_importlib_mode(project):
    project.write_module(
        """
        import os

        class PidLoggingRidge(Ridge):
            def fit(self, X, y):
                open(f"pid-{os.getpid()}", "w").close()
                return super().fit(X, y)

        def test_it(bv):
            assert bv(PidLoggingRidge(), X, y, fits=22).notes == ()
        """,
        name="suite/test_model",
    )
    project.run_subprocess("--import-mode=importlib", "--bv-jobs=2").assert_outcomes(passed=1)
    assert len(list(project.path.glob("pid-*"))) > 1


def test_peak_memory_is_independent_of_fit_count():
    def measure_peak_bytes(fits):
        tracemalloc.start()
        decompose(fit_mean_model, X, y, test=test_set, fits=fits, n_jobs=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    test_set = make_regression_data(50_000, seed=1)
    assert measure_peak_bytes(300) < 1.1 * measure_peak_bytes(30)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pseudo-terminals")
class TestInteractiveSession:
    TEST_SOURCE = """
        import os, time

        def train(X, y):
            open(f"pid-{os.getpid()}", "w").close()
            time.sleep(%s)
            return Ridge().fit(X, y)

        def test_it(bv): bv(train, X, y, fits=60)
    """

    def test_sigint_terminates_all_workers(self, project):
        project.write_module(
            self.TEST_SOURCE % "0 if os.getppid() == int(os.environ['OUTER_PID']) else 600"
        )
        command = [sys.executable, "-m", "pytest", "--bv-jobs=2"]
        environment = {**os.environ, "OUTER_PID": str(os.getpid())}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL
        ) as pytest_process:
            for _ in range(600):
                if len(list(project.path.glob("pid-*"))) == 3:
                    break
                time.sleep(0.1)
            children = psutil.Process(pytest_process.pid).children(recursive=True)
            pytest_process.send_signal(signal.SIGINT)
            assert pytest_process.wait(timeout=60) == pytest.ExitCode.INTERRUPTED
        assert len(children) >= 2
        alive = psutil.wait_procs(children, timeout=5)[1]
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)

    @pytest.mark.parametrize("is_ci", [False, True])
    def test_progress_is_shown_except_in_ci(self, project, is_ci):
        project.write_module(self.TEST_SOURCE % 0)
        project.pytester.makeconftest(
            "import pytest_bv._reporting.progress as p; p._INITIAL_DELAY_SECONDS = p._REFRESH_INTERVAL_SECONDS = 0"
        )
        master_fd, terminal_fd = os.openpty()
        environment = {**os.environ, "TERM": "xterm", "CI": "true" if is_ci else ""}
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q"], env=environment, stdout=terminal_fd, check=True
        )
        output = b""
        while select.select([master_fd], [], [], 0)[0]:
            output += os.read(master_fd, 65536)
        for descriptor in (master_fd, terminal_fd):
            os.close(descriptor)
        assert b"1 passed" in output
        assert (b"bv: 40 fits, variance " in output) != is_ci
