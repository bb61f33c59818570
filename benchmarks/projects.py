"""Temporary pytest projects, for the benchmarks that time whole runs."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]


@contextmanager
def create_project(test_source):
    """Yield a temporary directory with one test module, whose content is ``test_source``."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "test_it.py").write_text(test_source)
        yield Path(directory)


def run_pytest(directory, *options):
    """Run pytest in ``directory`` with no other plugin, check that it passes, and return stdout."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_bv._plugin", *options]
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(REPOSITORY_ROOT),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
