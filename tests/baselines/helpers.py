"""Source code for test modules with baselines, and access to the files that they record."""

import json
from pathlib import Path


def format_test(model="ridge", name="model", arguments="X, y", marker="bv_baseline"):
    """Return the source of ``test_<name>``, which calls ``bv`` once under ``marker``."""
    return f"@pytest.mark.{marker}\ndef test_{name}(bv):\n    bv({model}, {arguments})\n\n"


def format_fast_test(name, model="ridge"):
    """Return the source of a baseline test that makes only the initial fits."""
    return format_test(model, name, "X, y, fits=22")


def get_baseline_file(project):
    """Return the path of the baseline file of the project's test_model.py."""
    return project.path / "__bv__" / "test_model.json"


def read_test_keys(project):
    """Return the tests that have an entry in the baseline file of test_model.py."""
    return list(json.loads(get_baseline_file(project).read_bytes())["tests"])


def read_baseline_directory(project):
    """Return the content of each file in the project's baseline directory, by file name."""
    return {path.name: path.read_bytes() for path in (project.path / "__bv__").iterdir()}


def install_released_baseline(project, version):
    """Copy the file that pytest-bv ``version`` recorded into ``project``, and return its bytes."""
    content = Path(__file__).with_name(f"recorded_by_{version}.json").read_bytes()
    path = get_baseline_file(project)
    path.parent.mkdir()
    path.write_bytes(content)
    return content


def record_baselines(project, source, test_count=1):
    """Write ``source`` as test_model.py, and record the baselines of its ``test_count`` tests."""
    project.write_module(source)
    project.run_pytest("--bv-update").assert_outcomes(passed=test_count)


def assert_run(project, *arguments, lines=(), passed=0, failed=0):
    """Run pytest, and assert its outcome counts and that its output matches ``lines`` in order."""
    __tracebackhide__ = True
    result = project.run_pytest(*arguments)
    result.assert_outcomes(passed=passed, failed=failed)
    result.stdout.fnmatch_lines(list(lines))
