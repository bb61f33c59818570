"""These tests need the ``forecasting`` extra, and run only when their directory is named."""

import numpy as np
import pandas as pd
import pytest

from ..simulation.forecasters import sample_weekly_series


@pytest.fixture
def sales():
    """A daily series with a weekly pattern, a ``price`` that lowers it, and a regular index."""
    price, demand = sample_weekly_series(np.random.default_rng(0), day_count=300, phi=0.3)
    days = pd.date_range("2024-01-01", periods=300, freq="D")
    return pd.DataFrame({"price": price[:, 0], "sold": demand - 2 * price[:, 0]}, index=days)
