"""Fits on a local Dask cluster with two workers, on the loopback interface."""

import os

import joblib
import pytest
from sklearn.tree import ExtraTreeRegressor

from pytest_bv import BVError, decompose

from ..helpers import fit_mean_model, make_regression_data

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

X, y = make_regression_data()
MAIN_PID = os.getpid()


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "scheduler_port": 0,
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    client.wait_for_workers(2, timeout=60)
    with joblib.parallel_config("dask"):
        yield


class UnpickleLogger:
    """Appends the process id to ``log_path`` whenever it is unpickled."""

    def __init__(self, log_path):
        self.log_path = log_path

    def __reduce__(self):
        return self.log_and_create, (self.log_path,)

    @classmethod
    def log_and_create(cls, log_path):
        with log_path.open("a") as file:
            print(os.getpid(), file=file)
        return cls(log_path)


def test_results_equal_serial_and_each_worker_receives_data_once(cluster, tmp_path):
    def train(X, y, seed, data):
        return ExtraTreeRegressor(random_state=seed).fit(X, y)

    options = {"fit_params": {"data": UnpickleLogger(tmp_path / "pids.txt")}, "max_fits": 80}
    result = decompose(train, X, y, **options)
    receiver_pids = (tmp_path / "pids.txt").read_text().split()
    assert len(receiver_pids) == len(set(receiver_pids) - {str(MAIN_PID)}) == 2
    assert result == decompose(train, X, y, **options, n_jobs=1)
    assert result.n_fits > 22


def test_task_is_retried_after_worker_death(cluster, tmp_path):
    def train(X, y):
        if os.getpid() != MAIN_PID:
            try:
                (tmp_path / "died").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return fit_mean_model(X, y)

    assert decompose(train, X, y, fits=30) == decompose(fit_mean_model, X, y, fits=30, n_jobs=1)
    assert (tmp_path / "died").exists()


def test_payload_is_resent_when_its_only_replica_is_lost(client, cluster, monkeypatch):
    scatter = client.scatter
    scatter_calls = []

    def scatter_first_to_one_worker(data, **options):
        # Dask's memory manager can reduce a broadcast to one replica at any time.
        scatter_calls.append(options)
        return scatter(data, **options | {"broadcast": len(scatter_calls) > 1})

    def restart_holder_and_submit(*arguments, payload, **options):
        if len(scatter_calls) == 1:
            client.restart_workers(list(client.who_has([payload])[payload.key]))
        return submit(*arguments, payload=payload, **options)

    submit = client.map
    monkeypatch.setattr(client, "scatter", scatter_first_to_one_worker)
    monkeypatch.setattr(client, "map", restart_holder_and_submit)
    result = decompose(ExtraTreeRegressor(), X, y, fits=22)
    assert result == decompose(ExtraTreeRegressor(), X, y, fits=22, n_jobs=1)
    assert len(scatter_calls) == 2
    assert result.notes == ()


def test_repeated_worker_deaths_raise_error(cluster):
    with pytest.raises(BVError, match="A worker died"):
        decompose(
            lambda X, y: fit_mean_model(X, y) if os.getpid() == MAIN_PID else os._exit(1),
            X,
            y,
            fits=30,
        )
