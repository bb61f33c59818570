"""Command-line options and ini keys."""

import re

import pytest

PRINT_SETTINGS = """
    def test_it(bv, bv_seed):
        default = bv(ridge, X, y)
        overridden = bv(ridge, X, y, seed=5, max_fits=15)
        fixed = bv(ridge, X, y, fits=50)
        print("\\nsettings", bv_seed, default.seed, default.n_fits, end=" ")
        print(overridden.seed, overridden.n_fits, fixed.n_fits)
"""


def assert_settings(project, expected, *arguments):
    """Assert that `PRINT_SETTINGS` passes and prints ``expected`` when run with ``arguments``."""
    project.write_module(PRINT_SETTINGS)
    result = project.run_pytest("-s", *arguments)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"settings {expected}"])


def test_precedence_is_argument_then_command_line_then_ini_file(project):
    project.pytester.makeini("[pytest]\nbv_seed = 3\nbv_max_fits = 10\nbv_jobs = 1")
    assert_settings(project, "3 3 10 5 15 50")
    assert_settings(project, "4 4 22 5 15 50", "--bv-seed=4", "--bv-max-fits=22")


def test_native_toml_accepts_integers(project):
    project.pytester.makepyprojecttoml(
        "[tool.pytest]\nbv_seed = 3\nbv_max_fits = 10\nbv_jobs = 'auto'"
    )
    assert_settings(project, "3 3 10 5 15 50")


def test_random_seed_is_printed_and_reproducible(project):
    project.write_module("def test_it(bv): print('\\nvariance', bv(ridge, X, y, fits=20).variance)")

    def run_with_seed(seed):
        result = project.run_pytest("-s", f"--bv-seed={seed}")
        result.assert_outcomes(passed=1)
        output = result.stdout.str()
        return re.search(r"--bv-seed=(\d+)", output)[1], re.search(r"variance [\d.]+", output)[0]

    seed, variance = run_with_seed("random")
    assert run_with_seed(seed) == (seed, variance)
    assert run_with_seed("random")[0] != seed


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", "-1"),
        ("seed", "1.5"),
        ("max_fits", "1"),
        ("max_fits", "many"),
        ("jobs", "0"),
        ("reuse", "on"),
        ("report", "a.txt"),
        ("report", "__bv__/a.json"),
    ],
)
def test_invalid_value_error_names_the_option_or_ini_key(project, name, value):
    option = f"--bv-{name.replace('_', '-')}"
    sources = {f"{option}={value}": option, f"-obv_{name}={value}": f"the ini key bv_{name}"}
    for argument, source in sources.items():
        result = project.run_pytest(argument, exit_code=pytest.ExitCode.USAGE_ERROR)
        result.stderr.fnmatch_lines([f"ERROR: {source} must be *, got '*{value.split('/')[-1]}'."])


def test_suggested_markers_pass_on_other_seeds_and_reject_a_worse_model(project):
    bodies = {
        "ridge": "bv(ridge, X, y)",
        "tree": "bv(DecisionTreeClassifier(max_depth=3), X[:200], y[:200] > 140)",
        "problem": "bv(ridge, pytest_bv.problems.linear())",
        "two": "bv(ridge, X, y); bv(tree, X, y)",
    }
    project.write_module("".join(f"def test_{name}(bv): {body}\n" for name, body in bodies.items()))
    output = project.run_pytest("--bv-suggest").stdout.str()
    markers = dict(re.findall(r"# test_model.py::test_(\w+)\n((?:@pytest.mark.*\n){2,3})", output))
    assert markers.keys() == bodies.keys()

    project.write_module(
        "".join(f"{markers[name]}def test_{name}(bv): {body}\n" for name, body in bodies.items())
    )
    for seed in (1, 2, 3):
        result = project.run_pytest(f"--bv-seed={seed}", "--bv-max-fits=250")
        result.assert_outcomes(passed=len(bodies))

    project.write_module(f"{markers['ridge']}def test_ridge(bv): bv(tree, X, y)")
    assert project.collect_failures() == {"test_ridge": "LimitExceeded"}
