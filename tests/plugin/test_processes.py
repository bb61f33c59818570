"""Cleanup of worker processes and report files when pytest is killed."""

import subprocess
import sys
import time

import psutil
import pytest


def is_alive(process):
    """Return whether the psutil ``process`` exists and is not a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout_seconds):
    """Poll ``condition`` until it is true or ``timeout_seconds`` pass, and return its value."""
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.skipif(sys.platform == "win32", reason="workers are identified by their command line")
def test_killed_run_leaves_no_worker_and_no_stale_report(project):
    project.write_module("""
        import os, pathlib, time
        MAIN_PID = os.getpid()
        STARTED_FLAG = pathlib.Path("started").resolve()

        def train(X, y):
            if os.getpid() != MAIN_PID:
                STARTED_FLAG.touch()
                time.sleep(100)
            return Ridge().fit(X, y)

        def test_it(bv): bv(train, X, y + 0.5, n_jobs=2)
    """)
    (project.path / "r.md").write_text("1 passed")
    command = [sys.executable, "-m", "pytest", "--bv-report=r.md"]
    with subprocess.Popen(command, cwd=project.path, stdout=subprocess.DEVNULL) as process:
        has_started = wait_until((project.path / "started").exists, 90)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
    try:
        assert has_started
        assert len(children) >= 2
        assert wait_until(lambda: not any(map(is_alive, children)), 30)
    finally:
        for child in filter(is_alive, children):
            child.kill()
    assert not (project.path / "r.md").exists()
