import numpy as np
import torch

from pytest_bv import decompose, variance_sources

from ..helpers import assert_same_terms, make_regression_data


def train(X, y):
    """Takes no seed, so its initial weights come from PyTorch's global generator."""
    X, y = torch.as_tensor(X), torch.as_tensor(y)
    network = torch.nn.Linear(3, 1).double()
    for _ in range(3):
        network.zero_grad()
        torch.nn.functional.mse_loss(network(X)[:, 0], y).backward()
        for parameter in network.parameters():
            parameter.data -= 0.1 * parameter.grad
    return lambda X: network(torch.as_tensor(X))


def test_tensor_inputs_work_and_the_global_generator_is_restored():
    X, y = make_regression_data()
    state = torch.get_rng_state()
    expected = decompose(train, X, y, fits=22)
    assert np.array_equal(torch.get_rng_state(), state)
    torch.manual_seed(9)
    assert_same_terms(decompose(train, torch.tensor(X), torch.tensor(y), fits=22), expected)
    assert variance_sources(train, X, y, fits=10).seed > 0.01
