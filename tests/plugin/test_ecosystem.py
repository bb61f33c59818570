"""Compatibility with pytest's options and with other plugins."""

import json
import sys
from xml.etree import ElementTree

import pytest

VARIANCE_GUARDS = """
    pytestmark = pytest.mark.max_variance(0.05, relative=True)
    def test_ridge(bv): bv(ridge, X, y)
    def test_tree(bv): bv(tree, X, y)
"""


def test_unused_plugin_adds_no_imports_output_or_files(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    project.pytester.makeconftest("""
        import sys
        def pytest_unconfigure():
            deferred_modules = {"numpy", "scipy", "sklearn", "hypothesis", "joblib"}
            deferred_modules |= {"pytest_bv._errors", "pytest_bv._guards", "pytest_bv._reporting"}
            print("imported:", deferred_modules & set(sys.modules))
    """)
    project.pytester.makepyfile(
        "import pytest\n@pytest.mark.max_bins(3)\ndef test_it(): pass\ndef test_failing(): assert 0"
    )
    initial_paths = set(project.path.rglob("*"))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    without_plugin = project.pytester.run(*command)
    with_plugin = project.pytester.run(*command, "-p", "pytest_bv._plugin")
    assert with_plugin.ret == without_plugin.ret == pytest.ExitCode.TESTS_FAILED
    with_plugin.stdout.fnmatch_lines(["1 failed, 1 passed*"])
    assert with_plugin.outlines[-1] == "imported: set()"
    assert len(with_plugin.outlines) == len(without_plugin.outlines)
    new_paths = set(project.path.rglob("*")) - initial_paths
    assert {path.name for path in new_paths} == {"stdout", "stderr"}


def test_package_modules_bypass_assertion_rewriting(project):
    project.write_module("""
        import sys
        def test_it(bv, pytestconfig):
            bv(ridge, X, y, fits=22)
            hook = pytestconfig.pluginmanager.rewrite_hook
            modules = [module for name, module in sys.modules.items() if name.startswith("pytest_bv.")]
            assert len(modules) > 100
            assert not [module for module in modules if module.__spec__.loader is hook]
    """)
    project.run_subprocess().assert_outcomes(passed=1)


def test_import_before_pytest_starts_gives_no_warning(project):
    project.pytester.makepyfile("def test_it(): pass")
    script = "import pytest, pytest_bv; raise SystemExit(pytest.main(['-W', 'error']))"
    project.pytester.run(sys.executable, "-c", script).assert_outcomes(passed=1, warnings=0)


def test_strict_options_give_no_warning(project):
    project.write_module(VARIANCE_GUARDS)
    strict_options = [
        "-W",
        "error",
        "--strict-markers",
        "--import-mode=importlib",
        "-p",
        "no:cacheprovider",
    ]
    result = project.run_subprocess(*strict_options, "--bv-report=r.json", "--bv-suggest")
    result.assert_outcomes(passed=1, failed=1, warnings=0)


def test_guards_run_without_the_terminal_plugin(project):
    project.write_module(VARIANCE_GUARDS)
    project.run_pytest("-p", "no:terminal", "-k", "ridge", exit_code=pytest.ExitCode.OK)
    project.run_pytest(
        "-p", "no:terminal", "--bv-report=r.json", exit_code=pytest.ExitCode.TESTS_FAILED
    )
    tests = json.loads((project.path / "r.json").read_text())["tests"]
    assert [test["outcome"] for test in tests] == ["passed", "failed"]


def test_ascii_terminal_gets_ascii_symbols(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    project.write_module(VARIANCE_GUARDS)
    result = project.run_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E * bias^2 + noise * - *", "test * bias^2 + noise *"])
    assert "\\" not in result.stdout.str()


def test_report_is_independent_of_test_order(project):
    pytest.importorskip("pytest_randomly")
    project.write_module(VARIANCE_GUARDS)
    for seed in (1, 2):
        result = project.run_pytest(f"--randomly-seed={seed}", f"--bv-report={seed}.json")
        result.assert_outcomes(passed=1, failed=1)
    project.run_pytest("--bv-report=0.json").assert_outcomes(passed=1, failed=1)
    assert len({(project.path / f"{seed}.json").read_text() for seed in (0, 1, 2)}) == 1


def test_rerun_discards_the_previous_attempt(project):
    pytest.importorskip("pytest_rerunfailures")
    project.write_module("""
        models = [tree, ridge]

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.max_variance(0.05, relative=True)
        def test_passes_on_rerun(bv): bv(models.pop(0), X, y, name="model")

        should_call = [True, False]

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.max_variance(0.05, relative=True)
        def test_no_call_on_rerun(bv):
            if should_call.pop(0):
                bv(tree, X, y)
    """)
    project.run_pytest("--junitxml=j.xml", "--bv-report=r.json").assert_outcomes(passed=1, failed=1)
    failing, passing = json.loads((project.path / "r.json").read_text())["tests"]
    assert [record["model"] for record in passing["results"]] == ["Ridge(alpha=0.1)"]
    assert passing["outcome"] == "passed"
    assert (failing["outcome"], failing["results"]) == ("failed", [])
    assert "checked nothing" in failing["message"]
    junit_case = ElementTree.parse(project.path / "j.xml").findall(
        ".//testcase[@name='test_passes_on_rerun']"
    )[-1]
    (variance,) = junit_case.findall(".//property[@name='bv.model.variance']")
    assert float(variance.get("value")) < 100


def test_unittest_cases_keep_their_outcomes(project):
    project.write_module("""
        import unittest

        class TestModel(unittest.TestCase):
            def test_plain(self):
                self.assertLess(pytest_bv.decompose(ridge, X, y, fits=50).variance, 300)

            @pytest.mark.max_variance(1)
            def test_marked(self): pass

            @pytest.mark.max_variance(1)
            def test_skipped(self): self.skipTest("no data")

            @pytest.mark.max_variance(1)
            def test_broken(self): self.fail("its own reason")
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=1, skipped=1, failed=2)
    result.stdout.fnmatch_lines(
        ["FAILED *test_broken*its own reason", "FAILED *test_marked*checked nothing*"]
    )


def test_failed_subtest_fails_the_report_and_records_nothing(project):
    project.write_module("""
        @pytest.mark.bv_baseline
        @pytest.mark.max_variance(0.05, relative=True)
        def test_both(bv, subtests):
            for name, model in [("tree", tree), ("ridge", ridge)]:
                with subtests.test(name):
                    bv(model, X, y, name=name, fits=30)
    """)
    result = project.run_pytest("--bv-update", "--bv-report=r.json")
    (test,) = json.loads((project.path / "r.json").read_text())["tests"]
    assert (result.ret, test["outcome"]) == (1, "failed")
    assert [record["name"] for record in test["results"]] == ["tree", "ridge"]
    assert "variance" in test["message"]
    assert not (project.path / "__bv__").exists()


def test_strategies_raise_no_health_check(project):
    project.write_module("""
        from hypothesis import given, settings

        @settings(max_examples=30, deadline=None)
        @given(pytest_bv.strategies.prediction_sets())
        def test_predictions(case):
            pytest_bv.assert_identity(pytest_bv.decompose_predictions(case.predictions, case.y))
    """)
    project.run_pytest().assert_outcomes(passed=1)
