"""A request that would exceed a memory limit is rejected before it allocates."""

import sys

import numpy as np
import psutil
import pytest

from pytest_bv import BVError, decompose
from pytest_bv._data import memory

from ..helpers import fit_mean_model


def decompose_many_classes():
    """Request a decomposition of 40,000 rows and 1,000 classes, which needs 1.8 GiB."""
    X = np.random.default_rng(0).normal(size=(40_000, 1))
    decompose(fit_mean_model, X, np.arange(40_000) // 40, loss="brier")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_request_above_ulimit_is_rejected():
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    used_bytes = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**30, hard_limit))
    try:
        with pytest.raises(BVError, match=r"about 1\.8 GiB of memory, and this process's ulimit"):
            decompose_many_classes()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))


def test_request_above_cgroup_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(memory, "read_cgroup_limits", lambda: [2**29])
    with pytest.raises(BVError, match=r"this container is limited to 0\.5 GiB"):
        decompose_many_classes()


@pytest.mark.parametrize(
    ("membership", "limit_files", "expected_limits"),
    [
        ("0::/", {"memory.max": "1024\n"}, [1024]),
        ("0::/pod/job", {"pod/job/memory.max": "max\n", "pod/memory.max": "2048\n"}, [2048]),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "4096\n"}, [4096]),
        (None, {}, []),
    ],
    ids=["version 2", "version 2 ancestor", "version 1", "no cgroups"],
)
def test_cgroup_limits_are_read(tmp_path, membership, limit_files, expected_limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limit_files.items()}
    if membership is not None:
        files["proc/self/cgroup"] = membership
    for name, text in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert list(memory.read_cgroup_limits(tmp_path)) == expected_limits
