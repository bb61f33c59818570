"""These tests need every library that they name, and run only when their directory is named."""

import os

import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "torch"


@pytest.fixture
def counts():
    """Poisson counts, with exposures that differ by a factor of 50."""
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(1000, 3)), np.exp(rng.uniform(0, 4, 1000))
    return X, rng.poisson(exposure * np.exp(0.3 * X[:, 0])), exposure
