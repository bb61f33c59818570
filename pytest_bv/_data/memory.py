"""Early rejection of requests that would exceed the process's memory limit."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from .._errors import BVError

_BYTES_PER_FLOAT = 8
_BYTES_PER_GIB = 2**30
#: Requests for fewer floats than this (128 MiB) are accepted without reading the limits.
_MIN_CHECKED_FLOAT_COUNT = 2**24
_FEWER_ROWS_REMEDY = "Measure on fewer rows, through test= or n_test."


def check_memory(operation: str, float_count: int, remedy: str = _FEWER_ROWS_REMEDY) -> None:
    """Raise `BVError` if ``float_count`` float64 values exceed the lowest memory limit.

    ``operation`` describes the request, and is the subject of the error message, which ends
    with ``remedy``.
    """
    if float_count < _MIN_CHECKED_FLOAT_COUNT:
        return
    required_bytes = _BYTES_PER_FLOAT * float_count
    limit_bytes, limit_description = min(_iter_memory_limits())
    if required_bytes > limit_bytes:
        raise BVError(
            f"{operation} needs about {required_bytes / _BYTES_PER_GIB:,.1f} GiB of memory, and "
            f"{limit_description} {limit_bytes / _BYTES_PER_GIB:,.1f} GiB. {remedy}"
        )


def check_moment_memory(row_count: int, column_count: int, model_count: int = 1) -> None:
    """Raise `BVError` if the running moments of ``model_count`` models exceed the memory limit.

    Each model's predictions have ``row_count`` rows and ``column_count`` columns.
    """
    operation = f"Measuring {row_count:,} rows of {column_count:,} outputs or classes"
    if model_count > 1:
        operation += f" for {model_count} models"
    # A model takes about two floats per prediction and seven per row. The labels and temporary
    # arrays take about as much as two more models.
    floats_per_model = row_count * (2 * column_count + 7)
    check_memory(operation, floats_per_model * (model_count + 2))


def read_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits in bytes of this process's cgroup and its ancestors.

    Supports cgroup versions 1 and 2. ``root`` is the directory that contains ``proc`` and ``sys``.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, group_path = line.split(":", 2)
        if not controllers:
            # Version 2 has a single hierarchy, and lists no controllers.
            mount_directory = root / "sys/fs/cgroup"
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            mount_directory = root / "sys/fs/cgroup/memory"
            file_name = "memory.limit_in_bytes"
        else:
            continue
        # A container may see its own cgroup at the mount point instead of at `group_path`.
        group = PurePosixPath(group_path.lstrip("/"))
        for directory in (group, *group.parents):
            # The file is absent, or contains "max" for no limit.
            with suppress(OSError, ValueError):
                yield int((mount_directory / directory / file_name).read_text())


def _iter_memory_limits() -> Iterator[tuple[int, str]]:
    """Yield each limit on this process's memory in bytes, with a phrase that names its source."""
    yield psutil.virtual_memory().total, "this machine has"
    for limit in read_cgroup_limits():
        yield limit, "this container is limited to"
    if sys.platform == "linux":
        import resource

        usage = psutil.Process().memory_info()
        used_bytes_by_resource = {resource.RLIMIT_AS: usage.vms, resource.RLIMIT_DATA: usage.data}
        for resource_id, used_bytes in used_bytes_by_resource.items():
            soft_limit, _ = resource.getrlimit(resource_id)
            if soft_limit != resource.RLIM_INFINITY:
                yield max(soft_limit - used_bytes, 0), "this process's ulimit leaves"
