"""Fits in forked processes, the default for scikit-learn's models. Each test runs in a subprocess."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import joblib
import psutil
import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forking is used only on Linux"),
    pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores"),
]

PRELUDE = """
import multiprocessing, os, pathlib, threading, time, warnings
from functools import partial

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import ExtraTreeRegressor

from pytest_bv import compare, decompose

X, y = make_friedman1(200, random_state=0)
MAIN_PID = os.getpid()
tree = ExtraTreeRegressor()
boosting = HistGradientBoostingRegressor(max_iter=5)
transform_in_fork = lambda predictions: predictions


def log_predict_calls(model_class):
    # Unlike a subclass, a patched class is still eligible for forking.
    predict = model_class.predict

    def predict_and_log(self, X):
        pathlib.Path(f"pid-{os.getpid()}").touch()
        time.sleep(0.02)
        return predict(self, X) if os.getpid() == MAIN_PID else transform_in_fork(predict(self, X))

    model_class.predict = predict_and_log


def count_forks():
    # Counts the forks that have predicted since the last call.
    log_paths = list(pathlib.Path().glob("pid-*"))
    for log_path in log_paths:
        log_path.unlink()
    return sum(log_path.name != f"pid-{MAIN_PID}" for log_path in log_paths)


def run_decompose(model=tree, X=X, **options):
    result = decompose(model, X, y, fits=30, **options)
    assert not multiprocessing.active_children()
    return result


log_predict_calls(ExtraTreeRegressor)
log_predict_calls(HistGradientBoostingRegressor)
"""


@pytest.fixture
def start_script(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")

    def start_script(source):
        command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(source)]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)

    return start_script


@pytest.fixture
def run_script(start_script):
    def run_script(source):
        with start_script(source) as process:
            assert process.communicate(timeout=120)[1] == ""
        assert process.returncode == 0

    return run_script


def test_forked_results_equal_serial_results(run_script):
    run_script("""
        for model in (tree, boosting):
            expected = run_decompose(model, n_jobs=1)
            assert not count_forks()
            assert run_decompose(model) == expected
            assert count_forks() == 1
        # The idle threads that joblib's pool leaves behind must not prevent forking.
        joblib.Parallel(2)(joblib.delayed(abs)(number) for number in range(2))
        compare_models = partial(compare, tree, boosting, X, y, fits=22)
        assert compare_models() == compare_models(n_jobs=1)
        assert count_forks() == 1
    """)


def test_fork_pool_grows_during_long_run(run_script):
    run_script("""
        from pytest_bv._fitting import scheduler

        joblib.cpu_count = lambda: 8
        scheduler.estimate_fork_seconds = lambda: 0.05
        result = decompose(tree, X, y, fits=300)
        assert count_forks() >= 7
        del ExtraTreeRegressor.predict
        assert result == decompose(tree, X, y, fits=300, n_jobs=1)
    """)


def test_fork_unsafe_jobs_and_processes_are_not_forked(run_script):
    run_script("""
        import hashlib, polars, signal, sklearn
        from sklearn.preprocessing import StandardScaler
        from sklearn.ensemble import BaggingRegressor

        fork_events = []
        os.register_at_fork(before=lambda: fork_events.append("a fork"))
        run_decompose(lambda X, y: ExtraTreeRegressor().fit(X, y))
        run_decompose(make_pipeline(FunctionTransformer(lambda X: X), tree))
        run_decompose(BaggingRegressor(tree, n_estimators=1, n_jobs=2))
        run_decompose(X=polars.DataFrame(X))
        run_decompose(make_pipeline(StandardScaler(), tree).set_output(transform="polars"))
        with sklearn.config_context(transform_output="polars"):
            run_decompose()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        run_decompose()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        threading.Thread(target=hashlib.pbkdf2_hmac, args=["md5", b"", b"", 10**9], daemon=True).start()
        run_decompose()
        assert not fork_events
    """)


def test_fits_of_faulty_fork_are_recomputed(run_script):
    run_script("""
        expected = run_decompose(n_jobs=1)
        faults = [np.negative, lambda _: os._exit(1), lambda _: time.sleep(600), lambda _: 1 / 0]
        for transform_in_fork in faults:
            assert run_decompose() == expected
            assert count_forks() == 1
    """)


def test_forks_are_used_under_pytest(project, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    test_source = """
@pytest.mark.max_variance(1, relative=True)
def test_it(bv):
    bv(tree, X, y, fits=40)
    assert count_forks()
"""
    project.write_module(PRELUDE + test_source)
    project.run_subprocess("-W", "error::DeprecationWarning").assert_outcomes(passed=1, warnings=0)


def test_forks_use_one_thread_and_forward_warnings(run_script):
    run_script("""
        from threadpoolctl import threadpool_info

        def transform_in_fork(predictions):
            warnings.warn(f"threads: {max(pool['num_threads'] for pool in threadpool_info())}")
            return predictions

        with pytest.warns(UserWarning, match="threads: 1$"):
            run_decompose(boosting)
    """)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_no_fork_outlives_its_parent(start_script, tmp_path, stop_signal):
    source = "transform_in_fork = lambda _: time.sleep(600); decompose(tree, X, y, fits=100_000)"
    with start_script(source) as process:
        while len(list(tmp_path.glob("pid-*"))) < 2 and process.poll() is None:
            time.sleep(0.05)
        (fork,) = psutil.Process(process.pid).children()
        os.kill(process.pid, stop_signal)
        # The fork inherits stderr, so communicate returns only after it has exited.
        errors = process.communicate(timeout=60)[1]
    assert errors.count("KeyboardInterrupt") == (stop_signal == signal.SIGINT)
    _, survivors = psutil.wait_procs([fork], timeout=1)
    assert all(survivor.status() == psutil.STATUS_ZOMBIE for survivor in survivors)
