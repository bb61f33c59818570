import pytest

pytest.register_assert_rewrite("tests.fitting.cache_runner")

from .cache_runner import CacheRunner  # noqa: E402


@pytest.fixture
def run_cached(tmp_path):
    """A `CacheRunner` with an empty cache."""
    return CacheRunner(tmp_path / "cache")
