"""Recording a baseline and comparing with it, in pytest runs of a user's project."""

import pytest

from .helpers import (
    assert_run,
    format_test,
    get_baseline_file,
    install_released_baseline,
    read_baseline_directory,
    record_baselines,
)


def test_baseline_record_compare_update_cycle(project):
    path = get_baseline_file(project)
    project.write_module(format_test("DecisionTreeRegressor(max_depth=2)"))
    missing = "There is no baseline*run: pytest --bv-update test_model.py::test_model"
    assert_run(project, failed=1, lines=[missing])
    assert not path.parent.exists()

    recorded = "Recorded 1 baseline in __bv__?test_model.json"
    assert_run(project, "--bv-update", passed=1, lines=[recorded])
    content = path.read_bytes()
    modification_time = path.stat().st_mtime_ns
    assert_run(project, passed=1, lines=["*test_model * 22 * no change from baseline * passed"])
    assert_run(project, "--bv-seed=1", passed=1)
    assert_run(project, "--bv-update", passed=1)
    assert path.stat().st_mtime_ns == modification_time

    project.write_module(format_test("DecisionTreeRegressor(max_depth=5)"))
    exceeded = "E *LimitExceeded: variance * is over its baseline of * run pytest --bv-update"
    assert_run(project, failed=1, lines=[exceeded])
    assert path.read_bytes() == content
    assert_run(project, "--bv-update", passed=1)
    assert_run(project, passed=1)

    project.write_module(format_test("ridge", marker="bv_baseline(terms='variance')"))
    assert_run(project, passed=1, lines=["*Clearly improved on the baseline: variance*"])
    assert list(read_baseline_directory(project)) == ["test_model.json"]


def test_changed_rows_are_reported_and_changed_settings_are_not_comparable(project):
    record_baselines(project, format_test("tree"))
    project.write_module(format_test("tree", arguments="X[::-1], y[::-1]"))
    assert_run(project, passed=1, lines=["*Since the baseline: other rows."])
    for option, difference in [
        ("loss='poisson'", "loss was squared_error and is now poisson"),
        ("resampling='bootstrap'", "method was calibrated and is now bootstrap"),
        ("noise=1000", "noise was unknown and is now known"),
    ]:
        project.write_module(format_test("tree", arguments=f"X, y, {option}"))
        expected = f"E *LimitExceeded: not comparable with the baseline: the {difference}*"
        assert_run(project, failed=1, lines=[expected])


def test_imprecise_recording_is_unresolved_with_another_seed(project):
    project.write_module(format_test(marker="bv_baseline(rel=0.1)"))
    warning = "*After 22 fits, the baseline is too imprecise for its tolerance of variance +10%, *"
    assert_run(project, "--bv-update", "--bv-max-fits=22", passed=1, lines=[warning])
    assert_run(project, passed=1)
    expected = "E *Unresolved: *too imprecise*"
    assert_run(project, "--bv-seed=1", "--bv-max-fits=60", failed=1, lines=[expected])


# The model predicts {fallback} if its training set has no row with X == 1, which happens to one
# training set in 170, and {usual} otherwise.
RARE_FALLBACK_MODULE = """
from pytest_bv import Problem

def sample(rng, n):
    return 1.0 * (rng.random((n, 1)) < 0.05), rng.normal(size=n)

def train(X, y):
    return lambda X_test: np.full(len(X_test), {usual} if X.any() else {fallback})

@pytest.mark.bv_baseline(rel=0.5, abs=0.01, terms="variance")
def test_model(bv):
    bv(train, Problem(sample, 100, n_test=50), {options})
"""


@pytest.mark.parametrize("usual", ["y.mean()", "0.0"])
@pytest.mark.parametrize("options", ["max_fits=60", "fits=60"])
def test_change_confined_to_rare_training_sets_is_unresolved(project, options, usual):
    record_baselines(
        project, RARE_FALLBACK_MODULE.format(usual=usual, fallback=usual, options=options)
    )
    assert_run(project, passed=1)
    # A fallback of 10 adds 100 / 170 = 0.59 to the variance.
    project.write_module(RARE_FALLBACK_MODULE.format(usual=usual, fallback=10.0, options=options))
    assert_run(project, failed=1, lines=["E *Unresolved: variance * could be as much as*"])


def test_rounding_change_passes_when_the_recording_had_the_same_outliers(project):
    record_baselines(
        project, RARE_FALLBACK_MODULE.format(usual="y.mean()", fallback=1e5, options="fits=60")
    )
    project.write_module(
        RARE_FALLBACK_MODULE.format(
            usual="y.mean() * (1 + 1e-7)", fallback=1e5 + 1, options="fits=60"
        )
    )
    assert_run(project, passed=1)


def test_increase_in_later_fits_fails_despite_unchanged_initial_fits(project):
    def format_module(late_scale):
        source = RARE_FALLBACK_MODULE.replace(
            "def train(X, y):", "fit_log = []\ndef train(X, y):\n    fit_log.append(0)"
        )
        prediction = f"y.mean() * ({late_scale} if len(fit_log) > 40 else 1)"
        return source.format(usual=prediction, fallback=prediction, options="fits=200, n_jobs=1")

    record_baselines(project, format_module(late_scale=1))
    project.write_module(format_module(late_scale=10))
    assert_run(project, failed=1, lines=["E *LimitExceeded: variance * is over its baseline*"])


def test_rel_abs_and_terms_relax_the_guard(project):
    record_baselines(project, format_test("DecisionTreeRegressor(max_depth=4)"))
    deeper_tree = "DecisionTreeRegressor(max_depth=7)"
    project.write_module(format_test(deeper_tree))
    assert project.collect_failures() == {"test_model": "LimitExceeded"}
    for keywords in ("rel=3", "abs=3000", "terms=['bias']"):
        project.write_module(format_test(deeper_tree, marker=f"bv_baseline({keywords})"))
        assert_run(project, passed=1)


def test_calls_are_identified_by_name_or_by_order(project):
    def format_module(*calls):
        body = "".join(f"    bv({arguments}, fits=22)\n" for arguments in calls)
        return f"@pytest.mark.bv_baseline\ndef test_it(bv):\n{body}"

    named_call = "Ridge(5), X, y, name='1'"
    ridge_call = "ridge, X, y"
    tree_call = "tree, X, y"
    record_baselines(project, format_module(named_call, ridge_call, tree_call))
    project.write_module(format_module(ridge_call, tree_call, named_call))
    assert_run(project, passed=1)
    project.write_module(format_module(tree_call, ridge_call, named_call))
    assert project.collect_failures() == {"test_it": "LimitExceeded"}


@pytest.mark.parametrize(
    "result_expression",
    [
        "pytest_bv.decompose(ridge, X, y)",
        "pytest_bv.decompose_predictions([y, y[::-1], y + 9], y, source='independent')",
    ],
)
def test_precomputed_result_has_a_baseline(project, result_expression):
    source = f"@pytest.mark.bv_baseline\ndef test_it(bv): bv.check({result_expression})"
    record_baselines(project, source)
    assert_run(project, passed=1, lines=["*test_it * no change from baseline * passed"])


def test_baseline_from_version_0_1_0_loads_and_detects_an_increase(project):
    install_released_baseline(project, "0.1.0")
    project.write_module(
        format_test("ridge", "ridge")
        + format_test("ridge", "problem", "pytest_bv.problems.sine(), name='sine'")
    )
    assert_run(project, passed=2)
    project.write_module(format_test("tree", "ridge"))
    assert project.collect_failures() == {"test_ridge": "LimitExceeded"}


def test_baseline_from_version_0_2_0_pairs_with_an_unchanged_model(project):
    install_released_baseline(project, "0.2.0")
    arguments = "X, y, slices=np.where(X[:, 1] > 0, 'a', 'b')"
    project.write_module(format_test("ridge", arguments=arguments))
    assert_run(project, passed=1, lines=["*test_model * 22 * no change from baseline * passed"])
    project.write_module(format_test("tree", arguments=arguments))
    assert project.collect_failures() == {"test_model": "LimitExceeded"}


def test_unnamed_call_after_a_skipped_subtest_is_rejected(project):
    source = """
        @pytest.mark.bv_baseline
        def test_it(bv, subtests):
            for model in {}:
                with subtests.test():
                    bv(model or pytest.skip(), X, y, fits=22)
    """
    record_baselines(project, source.format("tree, ridge"))
    recorded_files = read_baseline_directory(project)
    project.write_module(source.format("None, tree"))
    for arguments in ([], ["--bv-update"]):
        result = project.run_pytest(*arguments, exit_code=pytest.ExitCode.TESTS_FAILED)
        result.stdout.fnmatch_lines(["A subtest was skipped*name=."])
    assert read_baseline_directory(project) == recorded_files


def test_missing_baseline_fails_bv_result_in_the_call_phase(project):
    project.write_module("""
        @pytest.fixture
        def bv_model(): return ridge
        @pytest.fixture
        def bv_data(): return X, y
        @pytest.mark.bv_baseline
        def test_it(bv_result): pass
    """)
    assert_run(project, failed=1, lines=["There is no baseline for this call in *"])


def test_edited_baseline_from_version_0_2_0_is_judged_by_the_edit(project):
    content = install_released_baseline(project, "0.2.0")
    recorded = b'"estimate": 55.65, "low": 43.14, "high": 70.83'
    edited = b'"estimate": 5.565, "low": 4.314, "high": 7.083'
    get_baseline_file(project).write_bytes(content.replace(recorded, edited))
    project.write_module(format_test("ridge"))
    assert_run(project, failed=1, lines=["E *LimitExceeded: variance * baseline of 5.57 by*"])
