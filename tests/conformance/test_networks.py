"""PyTorch, skorch and Keras: weights, modes and generators."""

import copy
import ctypes
import subprocess
import sys

import keras
import numpy as np
import pytest
import skorch
import torch
from sklearn.linear_model import Ridge

from pytest_bv import BVError, decompose

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = (np.float32(array) for array in make_regression_data())


def run_decompose(model, **options):
    return decompose(model, X, y, **{"fits": 10, "n_jobs": 1, **options})


class Network(torch.nn.Module):
    def __init__(self, resets=False):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(3, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1)
        )
        self.resets = resets

    def fit(self, X, y):
        if self.resets:
            self.layers[0].reset_parameters()
            self.layers[2].reset_parameters()
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.predict(X), torch.as_tensor(y)).backward()
            optimizer.step()
        return self

    def predict(self, X):
        return self.layers(torch.as_tensor(X))[:, 0]


def train_in_closure(X, y):
    layers = Network().fit(X, y).layers
    return lambda X: layers(torch.as_tensor(X))


@pytest.mark.parametrize("train", [lambda X, y: Network().fit(X, y), train_in_closure])
def test_a_network_predicts_in_evaluation_mode(train):
    assert_same_terms(run_decompose(train), run_decompose(lambda X, y: Network().fit(X, y).eval()))


def build_keras_network(built=True):
    inputs = [keras.Input((3,))] if built else []
    network = keras.Sequential([*inputs, keras.layers.Dense(1)])
    network.compile("sgd", "mse")
    return network


def make_state_dict_trainer():
    state = Network().fit(X, y).state_dict()

    def train(X, y):
        network = Network()
        network.load_state_dict(state)
        return network.fit(X, y)

    return train


def make_deep_copy_trainer():
    network = Network().fit(X, y)
    return lambda X, y: copy.deepcopy(network).fit(X, y)


@pytest.mark.parametrize(
    "build",
    [
        Network,
        lambda: Network().fit(X, y),
        lambda: skorch.NeuralNetRegressor(torch.nn.Linear(3, 1), max_epochs=1, verbose=0),
        build_keras_network,
        make_state_dict_trainer,
        make_deep_copy_trainer,
    ],
)
def test_weights_that_every_fit_would_start_from_are_refused(build):
    model = build()
    with pytest.raises(BVError, match=r"starts every fit from the weights.*pretrained=True"):
        run_decompose(model)
    assert run_decompose(model, pretrained=True).variance > 0


def test_fine_tuning_starts_from_the_weights_and_leaves_them():
    network = Network().fit(*(np.float32(array) for array in make_regression_data(seed=1)))
    before = copy.deepcopy(network.state_dict())
    expected = run_decompose(lambda X, y: copy.deepcopy(network).fit(X, y), pretrained=True)
    assert_same_terms(run_decompose(network, pretrained=True), expected)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("build", [Network, build_keras_network])
def test_a_network_that_fits_share_is_refused(build):
    network = build()

    def train(X, y):
        network.fit(X, y)
        return network

    with pytest.raises(BVError, match=r"fits share one (Network|Sequential)"):
        run_decompose(train)


def test_network_whose_fit_resets_its_weights_is_allowed():
    network = Network(resets=True).fit(X, y)
    assert_same_terms(run_decompose(lambda X, y: network.fit(X, y)), run_decompose(network))
    assert network.training
    assert run_decompose(build_keras_network(built=False)).variance > 0.1


@pytest.mark.parametrize("library", ["torch", "keras"])
def test_a_network_that_only_makes_features_is_allowed(library):
    if library == "torch":
        layer = torch.nn.Linear(3, 5)
    else:
        layer = keras.Sequential([keras.Input((3,)), keras.layers.Dense(5)])

    def compute_features(X):
        if library == "keras":
            return layer.predict(X, verbose=0)
        return layer(torch.as_tensor(X)).detach().numpy()

    def train(X, y):
        model = Ridge().fit(compute_features(X), y)
        return lambda X: model.predict(compute_features(X))

    assert_same_terms(
        run_decompose(train), decompose(Ridge(), compute_features(X), y, fits=10), rel=1e-3
    )


@pytest.mark.parametrize("library", ["torch", "keras"])
def test_a_trained_network_that_is_called_for_its_predictions_is_refused(library):
    network = Network().fit(X, y).layers if library == "torch" else build_keras_network()

    def train(X, y):
        model = Ridge().fit(network(torch.as_tensor(X)).detach(), y)
        return lambda X: model.predict(network(torch.as_tensor(X)).detach())

    with pytest.raises(BVError, match="already trained Sequential"):
        run_decompose(train)
    assert run_decompose(train, pretrained=True).variance > 0


def test_loss_module_with_weights_is_allowed():
    loss = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1.23456]))

    def train(X, y):
        loss(torch.as_tensor(X[:, 0]), torch.as_tensor(y).sigmoid())
        return fit_mean_model(X, y)

    assert_same_terms(run_decompose(train), run_decompose(fit_mean_model))


def test_callers_network_stays_in_training_mode_during_prediction():
    extractor = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Dropout(0.5))
    # The copy that predicts can't follow an address, so this always reads the original.
    address = id(extractor)
    modes = []

    def compute_features(X):
        modes.append(ctypes.cast(address, ctypes.py_object).value.training)
        return extractor(torch.as_tensor(X)).detach().numpy()

    def train(X, y):
        model = Ridge().fit(extractor[0](torch.as_tensor(X)).detach().numpy(), y)
        return lambda X: model.predict(compute_features(X))

    result = run_decompose(train)
    assert modes == [True] * 10
    extractor.eval()
    assert_same_terms(result, run_decompose(train))


def test_log_of_loss_tensors_is_allowed():
    losses = []

    def train(X, y):
        network = Network().fit(X, y)
        losses.append(torch.nn.functional.mse_loss(network.predict(X), torch.as_tensor(y)))
        return network

    assert run_decompose(train).variance > 0
    assert len(losses) == 10


def test_the_generator_of_keras_is_seeded():
    def train(X, y):
        return fit_mean_model(X, y + float(keras.random.normal(())))

    assert_same_terms(run_decompose(train), run_decompose(train))
    assert run_decompose(train).variance > 0.2


SCRIPT = """
import numpy as np
from pytest_bv import decompose

def train(X, y):
    import torch
    weights = torch.randn(3).numpy()
    return lambda X: X @ weights + y.mean()

X = np.random.default_rng(0).normal(size=(50, 3))
first, second = (decompose(train, X, X.sum(axis=1), fits=10, n_jobs=1) for _ in range(2))
assert first.variance == second.variance > 0
"""


def test_a_library_that_the_first_fit_imports_is_seeded():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
