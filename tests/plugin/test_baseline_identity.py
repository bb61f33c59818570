"""Matching baseline entries with tests that are renamed, reordered or reparametrized."""

import json
import shlex
import sys
import textwrap
from pathlib import PureWindowsPath

import pytest

from pytest_bv._plugin import baseline

from ..baselines.helpers import (
    assert_run,
    format_fast_test,
    get_baseline_file,
    read_baseline_directory,
    read_test_keys,
    record_baselines,
)

NUMBERED_MODULE = """
    @pytest.mark.bv_baseline
    @pytest.mark.parametrize("model", [{}])
    def test_it(bv, model): bv(model, X, y, fits=22)
"""
MOVED_PARAMETER = "The baseline of test_it* may be that of another parameter*ids=*"
MISSING_BASELINE = "There is no baseline for this call*"


def test_numbered_parameter_is_never_compared_with_another_parameters_entry(project):
    def assert_outcomes(models, *arguments, passed=0, errors=()):
        project.write_module(NUMBERED_MODULE.format(models))
        assert_run(project, *arguments, passed=passed, failed=len(errors), lines=errors)

    assert_outcomes("Ridge(100), Ridge(0.1)", "--bv-update", passed=2)
    assert_outcomes("Ridge(0.1)", errors=[MOVED_PARAMETER])
    assert_outcomes("Ridge(0.1), Ridge(100)", errors=[MOVED_PARAMETER, MOVED_PARAMETER])
    assert_outcomes("Ridge(0.1), Ridge(0.2)", "-k", "model1", errors=[MOVED_PARAMETER])
    # A parameter that is edited in place is compared, and appending one affects no other.
    assert_outcomes("Ridge(100), Ridge(0.1000001)", passed=2)
    assert_outcomes("Ridge(100), Ridge(0.1), tree", passed=2, errors=[MISSING_BASELINE])

    # Version 0.1.0 recorded no "parameters".
    path = get_baseline_file(project)
    document = json.loads(path.read_text())
    for (entry,) in document["tests"].values():
        del entry["parameters"]
    path.write_text(json.dumps(document))
    assert_outcomes("Ridge(0.1)", errors=[MOVED_PARAMETER])
    assert_outcomes("Ridge(100), Ridge(0.1000001)", passed=2)


def test_entry_without_parameters_identifies_a_pipeline_by_its_repr(project):
    header = "from sklearn.pipeline import make_pipeline\n" + textwrap.dedent(NUMBERED_MODULE)
    first, second = (f"make_pipeline(Ridge({alpha}))" for alpha in (100, 0.1))
    record_baselines(project, header.format(f"{first}, {second}"), test_count=2)
    path = get_baseline_file(project)
    document = json.loads(path.read_text(encoding="utf-8"))
    for (entry,) in document["tests"].values():
        del entry["parameters"]
        entry["model"] = f"Pipeline(steps=[('ridge', {entry['model']})])"
    path.write_text(json.dumps(document))
    assert_run(project, passed=2)
    project.write_module(header.format(f"{second}, {first}"))
    assert_run(project, failed=2, lines=[MOVED_PARAMETER, MOVED_PARAMETER])


def test_swapped_lambdas_are_detected(project):
    first, second = (f"lambda X, y: Ridge({alpha}).fit(X, y)" for alpha in (100, 0.1))
    source = NUMBERED_MODULE.replace("fits=22", "fits=22, loss='squared_error'")
    record_baselines(project, source.format(f"{first}, {second}"), test_count=2)
    project.write_module(source.format(f"{second}, {first}"))
    assert_run(project, failed=2, lines=[MOVED_PARAMETER, MOVED_PARAMETER])


def test_update_reports_the_old_and_the_new_value(project):
    def read_variance():
        (entry,) = json.loads(get_baseline_file(project).read_text())["tests"]["test_a"]
        return entry["terms"]["variance"]["estimate"]

    record_baselines(project, format_fast_test("a", "ridge"))
    old_variance = read_variance()
    project.write_module(format_fast_test("a", "tree"))
    assert_run(project, "--bv-update", "--bv-report=r.json", passed=1, lines=["*variance * → *"])
    (test,) = json.loads((project.path / "r.json").read_text())["tests"]
    (check,) = (check for check in test["results"][0]["checks"] if check["term"] == "variance")
    assert check["status"] == "recorded"
    assert check["baseline"] == old_variance
    assert check["change"] == pytest.approx(read_variance() - old_variance, rel=1e-3)


def test_entry_is_kept_until_the_renamed_test_has_its_own(project):
    record_baselines(project, format_fast_test("old"))
    project.write_module(format_fast_test("new"))
    result = project.run_pytest(
        "--bv-prune", "-k", "nothing", exit_code=pytest.ExitCode.NO_TESTS_COLLECTED
    )
    result.stdout.fnmatch_lines(["Kept *test_old*test_new*"])

    (project.path / "test_model.py").rename(project.path / "test_moved.py")
    assert_run(project, "--bv-prune", failed=1, lines=[MISSING_BASELINE, "Kept *test_old*"])
    assert read_test_keys(project) == ["test_old"]
    assert_run(project, "--bv-prune", "--bv-update", passed=1)
    assert list(read_baseline_directory(project)) == ["test_moved.json"]


def test_entry_is_pruned_with_its_marker_unless_the_marker_is_conditional(project):
    test_a = format_fast_test("a")
    unmarked_test_b = "def test_b(bv): bv(ridge, X, y, fits=10)\n"
    record_baselines(project, test_a + format_fast_test("b"), test_count=2)

    conditional_marker = "guard = pytest.mark.bv_baseline if False else lambda f: f\n@guard\n"
    project.write_module(test_a + conditional_marker + unmarked_test_b)
    assert_run(project, "--bv-prune", passed=2, lines=["No baseline was pruned."])
    assert read_test_keys(project) == ["test_a", "test_b"]

    project.write_module(test_a + unmarked_test_b)
    assert_run(project, "--bv-prune", passed=2, lines=["Pruned test_b from *"])
    assert read_test_keys(project) == ["test_a"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX shell quoting")
def test_update_command_is_quoted_for_a_posix_shell(tmp_path):
    command = baseline.format_update_command(tmp_path / "test_a.py", "test[a b]", tmp_path)
    assert shlex.split(command) == ["pytest", "--bv-update", "test_a.py::test[a b]"]


def test_update_command_has_an_absolute_path_on_another_windows_drive(monkeypatch):
    monkeypatch.setattr(baseline, "_IS_WINDOWS", True)
    command = baseline.format_update_command(
        PureWindowsPath("D:/x/test_a.py"), "t[a]", PureWindowsPath("C:/")
    )
    assert command == r'pytest --bv-update "D:\x\test_a.py::t[a]"'
