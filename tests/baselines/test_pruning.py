"""``--bv-prune`` removes the entries of deleted tests and calls, and no others."""

import pytest

from pytest_bv._baselines.files import read_baselines

from .helpers import (
    assert_run,
    format_fast_test,
    get_baseline_file,
    read_baseline_directory,
    read_test_keys,
    record_baselines,
)

PARAMETRIZED_MODULE = """
    @pytest.mark.bv_baseline
    @pytest.mark.parametrize("alpha", {})
    class TestIt:
        def test_it(self, bv, alpha): bv(Ridge(alpha), X, y, fits=10)
"""
NOTHING_PRUNED = "No baseline was pruned."


@pytest.mark.parametrize("xdist_arguments", [[], ["-n1"]])
def test_removes_deleted_tests_and_modules(project, xdist_arguments):
    if xdist_arguments:
        pytest.importorskip("xdist")
    project.write_module(format_fast_test("a"), name="test_other")
    record_baselines(project, format_fast_test("a") + format_fast_test("b"), test_count=3)
    recorded_files = read_baseline_directory(project)

    (project.path / "test_other.py").unlink()
    record_baselines(project, format_fast_test("a"))
    assert_run(project, "--bv-prune", "--collect-only")
    assert read_baseline_directory(project) == recorded_files

    assert_run(project, "--bv-prune", *xdist_arguments, passed=1, lines=["Pruned test_b from *"])
    assert read_test_keys(project) == ["test_a"]
    assert list(read_baseline_directory(project)) == ["test_model.json"]


def test_removes_a_parameter_unless_the_parameter_list_is_empty(project):
    record_baselines(project, PARAMETRIZED_MODULE.format([1, 2, 3]), test_count=3)
    project.write_module(PARAMETRIZED_MODULE.format([]))
    result = project.run_pytest("--bv-prune")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines([NOTHING_PRUNED])
    assert len(read_test_keys(project)) == 3

    project.write_module(PARAMETRIZED_MODULE.format([1, 3]))
    assert_run(project, "--bv-prune", "test_model.py::TestIt::test_it[1]", passed=1)
    assert read_test_keys(project) == ["TestIt::test_it[1]", "TestIt::test_it[3]"]


def test_removes_a_deleted_call(project):
    record_baselines(project, format_fast_test("a") + "    bv(tree, X, y, fits=10, name='old')")
    record_baselines(project, format_fast_test("a"))
    path = get_baseline_file(project)
    assert [entry["name"] for entry in read_baselines(path)["test_a"]] == [None, "old"]
    assert_run(project, "--bv-prune", passed=1, lines=["Pruned test_a ('old') from *"])
    assert [entry["name"] for entry in read_baselines(path)["test_a"]] == [None]


def test_keeps_items_that_a_plugin_renames(project):
    project.pytester.makeconftest("""
        def pytest_collection_modifyitems(items):
            for item in items:
                item.name = item.name.replace("[", "[no. ")
    """)
    record_baselines(project, PARAMETRIZED_MODULE.format([1, 2]), test_count=2)
    assert_run(project, "--bv-prune", "-k", "2", passed=1, lines=[NOTHING_PRUNED])
    assert len(read_test_keys(project)) == 2


@pytest.mark.parametrize(
    ("source", "exit_code"),
    [
        ("pytest.importorskip('not_installed')", pytest.ExitCode.NO_TESTS_COLLECTED),
        ("import not_installed", pytest.ExitCode.TESTS_FAILED),
        ("def test_a(:", pytest.ExitCode.TESTS_FAILED),
        ("if False:\n    def test_a(): pass", pytest.ExitCode.NO_TESTS_COLLECTED),
        ("if False:\n    test_a = print", pytest.ExitCode.NO_TESTS_COLLECTED),
    ],
)
def test_keeps_an_uncollected_test_that_may_still_exist(project, source, exit_code):
    record_baselines(project, format_fast_test("a"))
    project.write_module(source)
    result = project.run_pytest(
        "--bv-prune", "--continue-on-collection-errors", exit_code=exit_code
    )
    result.stdout.fnmatch_lines(["No baseline was pruned*"])
    assert read_test_keys(project) == ["test_a"]


def test_keeps_tests_that_are_deselected_or_ignored(project):
    project.write_module(format_fast_test("a") + format_fast_test("b"))
    project.write_module(format_fast_test("a") + "def test_fails(): assert False", "test_other")
    assert_run(project, "--bv-update", passed=3, failed=1)
    recorded_files = read_baseline_directory(project)
    for argument, passed in [
        ("--lf", 0),
        ("--ignore=test_model.py", 1),
        ("--deselect=test_model.py::test_b", 2),
    ]:
        arguments = ["--bv-prune", "--bv-update", argument]
        assert_run(project, *arguments, passed=passed, failed=1, lines=[NOTHING_PRUNED])
        assert read_baseline_directory(project) == recorded_files
