"""How a training function gets its seed, and what happens when it calls pytest-bv itself."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pytest_bv import BVError, decompose
from pytest_bv._models import process_lock

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data

X, y = make_regression_data()
OPTIONS = {"fits": 10, "n_jobs": 1}


def collect_arguments(wrap, **options):
    """Return the third argument of each fit of the function that ``wrap`` builds around a trainer."""
    arguments = []

    def train(X, y, argument):
        arguments.append(argument)
        return fit_mean_model(X, y)

    decompose(wrap(train), X, y, **OPTIONS, **options)
    return arguments


@pytest.mark.parametrize(
    "wrap",
    [
        lambda train: lambda X, y, seed: train(X, y, seed),
        lambda train: lambda X, y, seed, /: train(X, y, seed),
        lambda train: lambda X, y, *, seed: train(X, y, seed),
        lambda train: lambda X, y, seed=0: train(X, y, seed),
        lambda train: lambda X, y, random_state: train(X, y, random_state),
        lambda train: lambda X, y, depth=3, random_state=None: train(X, y, random_state),
        lambda train: partial(lambda depth, X, y, seed: train(X, y, seed), 3),
    ],
)
def test_seed_and_random_state_get_a_new_integer_for_each_fit(wrap):
    seeds = collect_arguments(wrap)
    assert len(set(seeds)) == 10
    assert all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda train: lambda X, y, rng: train(X, y, rng),
        lambda train: lambda X, y, *, rng=None: train(X, y, rng),
    ],
)
def test_rng_gets_a_new_reproducible_generator_for_each_fit(wrap):
    first_run, second_run = ([rng.normal() for rng in collect_arguments(wrap)] for _ in range(2))
    assert first_run == second_run
    assert len(set(first_run)) == 10
    assert type(collect_arguments(wrap)[0]) is np.random.Generator


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (lambda train: lambda X, y, random_state=7: train(X, y, random_state), {}),
        (lambda train: partial(lambda X, y, seed: train(X, y, seed), seed=7), {}),
        (lambda train: lambda X, y, seed: train(X, y, seed), {"fit_params": {"seed": 7}}),
    ],
)
def test_fixed_seed_is_kept(wrap, options):
    assert collect_arguments(wrap, **options) == [7] * 10


@pytest.mark.parametrize(
    "train",
    [
        lambda X, y, n_states: None,
        lambda X, y, s: None,
        lambda X, y, _: None,
        lambda X, y, *, random_fraction: None,
        lambda X, y, seed, depth: None,
    ],
)
def test_other_required_parameter_is_an_error(train):
    with pytest.raises(
        BVError, match=r"missing a required.*train\(X, y, seed\).*train\(X, y, rng\)"
    ):
        decompose(train, X, y)


def test_nested_call_in_the_same_thread_works():
    def train(X, y):
        assert decompose(Ridge(), X, y, **OPTIONS).variance > 0
        return Ridge().fit(X, y)

    assert_same_terms(decompose(train, X, y, **OPTIONS), decompose(Ridge(), X, y, **OPTIONS))


def test_nested_call_in_another_thread_is_an_error(monkeypatch):
    monkeypatch.setattr(process_lock, "_POLL_SECONDS", 0.5)

    def train(X, y):
        ThreadPoolExecutor(1).submit(decompose, Ridge(), X, y, **OPTIONS).result(timeout=60)

    with pytest.raises(BVError, match="Make a nested call in the training function's own thread"):
        decompose(train, X, y, **OPTIONS)


def test_calls_in_independent_threads_take_turns():
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(lambda _: decompose(Ridge(), X, y, **OPTIONS), range(3)))
    for result in results:
        assert_same_terms(result, decompose(Ridge(), X, y, **OPTIONS))
