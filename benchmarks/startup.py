"""The time that the installed plugin adds to a pytest run that doesn't use it."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

from .projects import REPOSITORY_ROOT, create_project
from .runner import print_table, run_command_line

#: (decorator of the test, pytest options), for runs that don't use the plugin.
CASES = {
    "no marker": ("", []),
    "another plugin's marker that starts with max_": ("@pytest.mark.max_bins(3)", []),
    "our marker, on a deselected test": ("@pytest.mark.max_bias(3)", ["-k", "other"]),
}
#: Excludes the start of Python and the import of pytest, which would only add noise.
_TIMING_SCRIPT = """
import time, pytest
start = time.perf_counter()
assert pytest.main() == 0
print(time.perf_counter() - start)
"""


def _create_environment(directory, with_plugin):
    """Create a virtual environment with pytest in ``directory``, and return its interpreter."""
    venv.create(directory)
    python = directory / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip_install = [sys.executable, "-m", "pip", "--python", python, "install"]
    subprocess.run([*pip_install, "pytest"], check=True, capture_output=True)
    if with_plugin:
        subprocess.run(
            [*pip_install, "--no-deps", REPOSITORY_ROOT], check=True, capture_output=True
        )
    return python


def _time_pytest(python, directory, pytest_options):
    """Return the milliseconds that ``pytest.main()`` takes in a new process of ``python``."""
    command = [python, "-c", _TIMING_SCRIPT, "-q", *pytest_options]
    environment = os.environ | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.run(
        command, cwd=directory, env=environment, check=True, capture_output=True
    )
    return 1000 * float(process.stdout.split()[-1])


def _format_quartiles(milliseconds):
    lower, median, upper = np.percentile(milliseconds, [25, 50, 75])
    return f"{median:.1f} ms ({lower:.1f} to {upper:.1f})"


def _measure_case(name, plain_python, plugin_python, run_count):
    """Return the table row of ``CASES[name]``, from runs that alternate between environments."""
    decorator, pytest_options = CASES[name]
    source = f"import pytest\n{decorator}\ndef test_it(): pass\ndef test_other(): pass"
    with create_project(source) as directory:
        # Register the markers in every run, so that none has a warning to print.
        (directory / "pytest.ini").write_text("[pytest]\nmarkers =\n  max_bins\n  max_bias")
        timings = [
            (
                _time_pytest(plain_python, directory, pytest_options),
                _time_pytest(plugin_python, directory, [*pytest_options, "-pno:bv"]),
                _time_pytest(plugin_python, directory, pytest_options),
            )
            for _ in range(run_count)
        ]
    uninstalled, disabled, enabled = np.transpose(timings)
    return [
        name,
        f"{np.median(uninstalled):.0f} ms",
        _format_quartiles(enabled - uninstalled),
        _format_quartiles(enabled - disabled),
    ]


def report_startup(options):
    """Print the median and the quartiles of the added time, for each of `CASES`."""
    with tempfile.TemporaryDirectory() as directory:
        plain_python = _create_environment(Path(directory, "plain"), with_plugin=False)
        plugin_python = _create_environment(Path(directory, "plugin"), with_plugin=True)
        table_rows = [
            _measure_case(name, plain_python, plugin_python, options.runs) for name in CASES
        ]
    header = ["a run with", "without the plugin", "added", "of which, loading the plugin"]
    print_table(header, table_rows)


if __name__ == "__main__":
    run_command_line(__doc__, {"startup": report_startup}, runs=100)
