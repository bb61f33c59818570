"""Keras 3, on any back end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._types import Array
from .base import Library


def _get_float_variables(network: Any) -> list[Any]:
    return [variable for variable in network.weights if "float" in str(variable.dtype)]


class Keras(Library):
    has_global_state = True

    @contextmanager
    def seed_global_rngs(self, seed: int) -> Iterator[None]:
        # Keras has no public way to read its global generator, so this can't be undone.
        sys.modules["keras"].utils.set_random_seed(seed)
        yield

    def is_network(self, value: Any) -> bool:
        return hasattr(type(value), "trainable_weights")

    def get_weights(self, value: Any) -> list[Array]:
        return [np.asarray(variable.numpy()) for variable in _get_float_variables(value)]

    def fill_with_nan(self, value: Any) -> None:
        for variable in _get_float_variables(value):
            variable.assign(np.full(variable.shape, np.nan))
