"""Report files agree with pytest, quote no foreign exception, and fit where they are shown."""

import json

import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from pytest_bv import BVError, decompose, validation_curve
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._analyses.result_access import build_record
from pytest_bv._reporting import markdown, progress

from ..helpers import make_classification_data, make_regression_data
from .builders import make_run_record, make_test_record

X, y = make_regression_data()

# The cell is assembled at run time, so that no source line contains it.
MODULE_WITH_FAILURES = """
    import unittest
    cell = "Alice" + " Smith"
    pytestmark = pytest.mark.max_variance(1e9)

    @pytest.fixture
    def bad_setup(): float(cell)
    @pytest.fixture
    def bad_teardown():
        yield
        float(cell)

    def test_conversion(bv): float(cell)
    def test_assertion(bv): assert cell == "Bob"
    def test_fail(bv): pytest.fail(cell)
    def test_group(bv): raise ExceptionGroup(cell, [KeyError(cell)])
    def test_setup(bad_setup, bv): pass
    def test_teardown(bad_teardown, bv): bv(ridge, X, y, fits=10)
    def test_subtest(bv, subtests):
        bv(ridge, X, y, fits=10)
        with subtests.test(): float(cell)
    def test_unused_marker(bv): pass

    class TestCase(unittest.TestCase):
        def test_unittest(self): self.assertEqual(cell, "Bob")
"""


def read_json_report(project):
    return json.loads((project.path / "r.json").read_text(encoding="utf-8"))


def test_reports_give_only_the_type_of_a_foreign_exception(project):
    pytest.importorskip("matplotlib")
    project.write_module(MODULE_WITH_FAILURES)
    project.write_module("float('Alice' + ' Smith')", name="test_broken")
    options = [f"--bv-report=r.{suffix}" for suffix in ("json", "md", "html")]
    result = project.run_pytest(*options, "--continue-on-collection-errors", "--tb=line")
    assert "Alice Smith" in result.stdout.str()
    for suffix in ("json", "md", "html"):
        assert "Alice" not in (project.path / f"r.{suffix}").read_text(encoding="utf-8")
    messages = {
        test["test"].rpartition("::")[2]: test["message"]
        for test in read_json_report(project)["tests"]
    }
    assert "max_variance(1000000000) checked nothing" in messages.pop("test_unused_marker")
    assert messages.pop("test_broken.py") == "Its tests could not be collected: ValueError"
    expected_types = {
        **dict.fromkeys(["conversion", "setup", "teardown", "subtest"], "ValueError"),
        **dict.fromkeys(["assertion", "unittest"], "AssertionError"),
        "fail": "Failed",
        "group": "ExceptionGroup",
    }
    assert messages == {
        f"test_{name}": f"The test raised {error_type}. pytest's output has the traceback."
        for name, error_type in expected_types.items()
    }


@pytest.mark.parametrize("option", ["fits", "noise", "seed", "method"])
def test_error_does_not_quote_data_that_is_passed_as_an_option(option):
    with pytest.raises(BVError, match=option) as exception_info:
        decompose(Ridge(), X, y, **{option: [7531.5] * 120})
    assert "7531" not in str(exception_info.value)


def test_xfail_in_a_subtest_leaves_the_test_passed_and_recorded(project):
    project.write_module("""
        @pytest.mark.bv_baseline
        def test_a(bv, subtests):
            bv(ridge, X, y, fits=22)
            with subtests.test(): pytest.xfail("known")
    """)
    result = project.run_pytest("--bv-update", "--bv-report=r.json")
    assert result.parseoutcomes()["passed"] == 1
    result.stdout.fnmatch_lines(["Recorded 1 baseline in *"])
    assert [test["outcome"] for test in read_json_report(project)["tests"]] == ["passed"]


def test_reports_have_the_exit_status_of_max_warnings(project):
    project.write_module("""
        import warnings
        def test_a(bv):
            warnings.warn("deprecated")
            bv(ridge, X, y, fits=10)
    """)
    exit_code = pytest.ExitCode.MAX_WARNINGS_ERROR
    project.run_pytest("--bv-report=r.json", "--max-warnings=0", exit_code=exit_code)
    report = read_json_report(project)
    assert report["exit_status"] == exit_code
    assert report["remarks"] == ["The run failed, for a reason other than these tests."]


@pytest.mark.parametrize(
    "option", ["--fixtures", "--fixtures-per-test", "--cache-show", "--setup-plan"]
)
def test_run_that_calls_no_test_keeps_the_report(project, option):
    project.write_module("def test_a(bv): pass")
    (project.path / "r.json").write_text("{}")
    project.run_pytest("--bv-report=r.json", option, exit_code=pytest.ExitCode.OK)
    assert read_json_report(project) == {}


def test_markdown_of_many_guards_fits_in_a_github_comment():
    passed = make_test_record("test", build_record(decompose(Ridge(), X, y, fits=10)))
    (record,) = passed["results"]
    tests = [
        passed | {"test": f"m.py::test_{index}", "results": [record | {"notes": [f"κ {index}"]}]}
        for index in range(10_000)
    ]
    for test in tests[-30:]:
        test.update(outcome="failed", message="x" * 5000)
    report = markdown.render_report(make_run_record(tests))
    assert 60_000 < len(report) < 65_536
    assert "30 failed, 9970 passed" in report
    assert report.count("| **FAILED** |") == 30
    shown_row_count = report.count("| `m.py::test_")
    # A failed test has a row for its failure and one for its result.
    assert f"{10_030 - shown_row_count:,} more table rows" in report
    assert f"the detail of {30 - report.count('### Failed')} more" in report


def test_html_escapes_a_control_character_in_a_curve_value():
    pytest.importorskip("matplotlib")
    html = pytest.importorskip("pytest_bv._reporting.html")

    class LabelledRidge(Ridge):
        def __init__(self, label=""):
            super().__init__()
            self.label = label

    curve = validation_curve(
        LabelledRidge(), X, y, param_name="label", param_range=["a", "\x1b[31mb"], fits=10
    )
    test = {"test": "m.py::test", "outcome": "passed", "message": None}
    page = html.render_report(make_run_record([test | {"results": [build_record(curve)]}]))
    assert "\x1b" not in page
    assert r"\x1b[31mb" in page


@pytest.mark.parametrize(("loss", "label"), [("roc_auc", "total"), ("log_loss", "variance")])
def test_progress_line_names_the_term_that_it_shows(monkeypatch, loss, label):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_REFRESH_INTERVAL_SECONDS", 0)
    options = {"loss": loss, "fits": 40}
    lines = []
    experiment = DecomposeExperiment(LogisticRegression(), *make_classification_data(), options)
    experiment.run_fits(show=lines.append)
    assert f" fits, {label} 0." in lines[-2]
