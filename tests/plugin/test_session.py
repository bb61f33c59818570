"""Reports and baseline files agree with pytest's outcome, including under xdist."""

import json
import shutil

import pytest

REPORT_OPTIONS = ("--bv-report=r.json", "--bv-report=r.md")


def read_json_report(project):
    """Return the parsed JSON report of ``project``."""
    return json.loads((project.path / "r.json").read_text())


def read_test_records(project):
    """Return the test records of the JSON report, by the last part of their node ids."""
    return {test["test"].rpartition("::")[2]: test for test in read_json_report(project)["tests"]}


def read_markdown_report(project):
    """Return the text of the Markdown report of ``project``."""
    return (project.path / "r.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "remark"), [([], "a reason other than"), (["-x"], "stopped early")]
)
def test_reports_explain_a_failure_outside_the_guards(project, arguments, remark):
    project.write_module("def test_a(bv): bv(ridge, X, y, fits=10)\ndef test_b(): assert False")
    project.run_pytest(*REPORT_OPTIONS, *arguments).assert_outcomes(passed=1, failed=1)
    assert read_json_report(project)["exit_status"] == pytest.ExitCode.TESTS_FAILED
    assert remark in read_markdown_report(project)


def test_reports_include_collection_errors(project):
    project.write_module("def test_a(bv): bv(ridge, X, y, fits=10)")
    project.write_module("import not_installed", name="test_broken")
    result = project.run_pytest(*REPORT_OPTIONS, "--continue-on-collection-errors")
    result.assert_outcomes(passed=1, errors=1)
    record = read_test_records(project)["test_broken.py"]
    assert record["outcome"] == "failed"
    assert "not_installed" in record["message"]
    assert "1 failed, 1 passed" in read_markdown_report(project)


def test_failure_or_crash_on_any_worker_records_no_baseline(project):
    pytest.importorskip("xdist")
    project.write_module("""
        import os
        pytestmark = pytest.mark.bv_baseline

        def test_both(bv): bv(ridge, X, y, fits=10)

        @pytest.mark.parametrize("failing_worker", ["gw0", "gw1"])
        def test_one(bv, worker_id, failing_worker):
            bv(ridge, X, y, fits=10)
            assert worker_id != failing_worker

        def test_crash(bv, worker_id):
            bv(ridge, X, y, fits=10)
            if worker_id == "gw0":
                os._exit(1)
    """)
    options = ["--max-worker-restart=0", "--bv-update", "--bv-report=r.json"]
    result = project.run_pytest(*options, "--dist=each", "--tx=2*popen", "-k", "not crash")
    result.assert_outcomes(passed=4, failed=2)
    outcomes = {name: record["outcome"] for name, record in read_test_records(project).items()}
    assert outcomes == {"test_both": "passed", "test_one[gw0]": "failed", "test_one[gw1]": "failed"}

    project.run_pytest(*options, "-n1", "-k", "crash").assert_outcomes(failed=1)
    record = read_test_records(project)["test_crash"]
    assert record["outcome"] == "failed"
    assert "crashed" in record["message"]
    baseline_file = json.loads((project.path / "__bv__" / "test_model.json").read_text())
    assert list(baseline_file["tests"]) == ["test_both"]


def test_worker_with_another_rootdir_records_in_the_main_checkout(project, tmp_path):
    pytest.importorskip("xdist")
    project.pytester.makeini("[pytest]")
    project.write_module("@pytest.mark.bv_baseline\ndef test_a(bv): bv(ridge, X, y, fits=10)")
    worker_directory = shutil.copytree(project.path, tmp_path / "copy")
    worker = f"--tx=popen//chdir={worker_directory}"
    project.run_pytest("--dist=load", worker, "--bv-update").assert_outcomes(passed=1)
    assert (project.path / "__bv__" / "test_model.json").exists()
    assert not (worker_directory / "__bv__").exists()
