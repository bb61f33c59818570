"""The markers and fixtures, tested by running pytest on a temporary project."""

import pytest

VARIANCE_GUARDS = """
    @pytest.mark.max_variance(0.05, relative=True)
    @pytest.mark.parametrize("model", [ridge, tree], ids=["ridge", "tree"])
    def test_regressor(bv, model):
        bv(model, X, y)

    @pytest.mark.max_variance(0.08, relative=True)
    @pytest.mark.parametrize("model", [RidgeClassifier(), DecisionTreeClassifier()], ids=["ridge", "tree"])
    def test_classifier(bv, model):
        bv(model, *load_breast_cancer(return_X_y=True))
"""


@pytest.mark.parametrize("xdist_options", [[], ["-n2"]], ids=["serial", "xdist"])
def test_variance_limit_passes_ridge_and_fails_tree(project, xdist_options):
    if xdist_options:
        pytest.importorskip("xdist")
    project.write_module(VARIANCE_GUARDS)
    result = project.run_pytest(*xdist_options)
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        [
            "E *LimitExceeded: variance * is over max_variance(0.05, relative=True), which is 296.5",
            "E * estimate  95% interval *of total  limit",
            "E * bias² + noise *",
            "E * variance * 296.5  FAILED",
            "E * DecisionTreeRegressor(), squared_error, * fits on 354 of 442 rows, --bv-seed=0",
            "E * Least stable rows, by position: *, *, *",
            "E *regularize or simplify the model, bag it, or add data.",
            "*= bias and variance =*",
            "*test_classifier[[]tree[]] * FAILED",
            "*test_regressor[[]tree[]] * FAILED",
            "*test_classifier[[]ridge[]] * passed",
            "*test_regressor[[]ridge[]] * max_variance(0.05, relative=True)  variance * ≤ 296.5 * passed",
        ]
    )
    result.stdout.no_fnmatch_line("*fixture.py*")


@pytest.mark.parametrize(
    ("term", "true_value"),
    [("bias", 0.5 - 3 / 3.14159**2), ("variance", 0.0062), ("noise", 0.1), ("total", 0.3)],
)
def test_each_marker_limits_its_term(project, term, true_value):
    project.write_module(f"""
        @pytest.mark.parametrize("_", [
            pytest.param("above", marks=pytest.mark.max_{term}({1.4 * true_value})),
            pytest.param("below", marks=pytest.mark.max_{term}({0.7 * true_value})),
        ])
        def test_line(bv, _):
            bv(Ridge(alpha=0), pytest_bv.problems.sine())
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([f"FAILED *below*LimitExceeded: {term}*"])


def test_relative_limit_scales_with_best_constant_loss(project):
    project.write_module("""
        from sklearn.dummy import DummyRegressor
        cancer = load_breast_cancer(return_X_y=True)

        @pytest.mark.parametrize("_", [
            pytest.param(0, marks=pytest.mark.max_total(1.02, relative=True)),
            pytest.param(1, marks=[pytest.mark.max_total(0.98, relative=True), pytest.mark.xfail(
                raises=pytest_bv.LimitExceeded, strict=True)]),
        ])
        @pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss", "squared_error", "poisson", "gamma"])
        def test_dummy(bv, loss, _):
            if loss in ("zero_one", "brier", "log_loss"):
                bv(DummyClassifier(), *cancer, loss=loss)
            else:
                bv(DummyRegressor(), X, y, loss=loss)
    """)
    project.run_pytest().assert_outcomes(passed=6, xfailed=6)


def test_most_specific_marker_overrides_the_others(project):
    project.write_module("""
        limit = pytest.mark.max_total
        pytestmark = limit(1e5)

        def test_module(bv):
            bv(ridge, X, y)

        @limit(2e5)
        class TestBase:
            def test_class(self, bv):
                bv(ridge, X, y)

        @limit(3e5)
        class TestSub(TestBase):
            @limit(4e5)
            @pytest.mark.parametrize("_", [0, pytest.param(1, marks=limit(5e5))])
            def test_function(self, bv, _):
                bv(ridge, X, y)
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(
        [
            "*TestBase::test_class * max_total(200000) * passed",
            "*TestSub::test_class * max_total(300000) * passed",
            "*test_function[[]0[]] * max_total(400000) * passed",
            "*test_function[[]1[]] * max_total(500000) * passed",
            "*test_module * max_total(100000) * passed",
        ]
    )


def test_stacked_and_dynamically_added_markers_all_apply(project):
    project.write_module("""
        failing_limit = pytest.mark.max_variance(1)
        passing_limit = pytest.mark.max_variance(1e9)

        @failing_limit
        @passing_limit
        def test_stacked(bv): bv(ridge, X, y)

        @passing_limit
        @failing_limit
        def test_stacked_in_reverse(bv): bv(ridge, X, y)

        def test_added(bv, request):
            request.applymarker(failing_limit)
            bv(ridge, X, y)

        @passing_limit
        def test_added_after_call(bv, request):
            bv(ridge, X, y)
            request.applymarker(failing_limit)

        @pytest.fixture
        def bv_model(): return tree
        @pytest.fixture
        def bv_data(): return X, y

        @pytest.mark.max_variance(300)
        def test_dynamic_bv_result(bv, request):
            request.getfixturevalue("bv_result")
            bv(ridge, X, y)
    """)
    assert project.collect_failures() == {
        "test_stacked": "LimitExceeded",
        "test_stacked_in_reverse": "LimitExceeded",
        "test_added": "LimitExceeded",
        "test_added_after_call": "Failed",
        "test_dynamic_bv_result": "LimitExceeded",
    }


@pytest.mark.parametrize(
    "data", ["(X, y)", "dict(X=X, y=y, fits=30)", "pytest_bv.problems.friedman1(noise=900)"]
)
def test_bv_result_is_checked_in_the_call_phase(project, data):
    project.write_module(f"""
        @pytest.fixture(params=[ridge, tree])
        def bv_model(request): return request.param

        @pytest.fixture
        def bv_data(): return {data}

        @pytest.mark.max_variance(300)
        def test_empty(bv_result): pass

        def test_unmarked(bv_result):
            assert isinstance(bv_result, pytest_bv.Decomposition)
    """)
    assert project.collect_failures(passed=3) == {"test_empty[bv_model1]": "LimitExceeded"}


def test_check_applies_markers_to_an_existing_result(project):
    project.write_module("""
        @pytest.fixture(scope="module")
        def shared_result(bv_seed): return pytest_bv.decompose(tree, X, y, seed=bv_seed)

        @pytest.mark.max_total(2, relative=True)
        def test_total(bv, shared_result): assert bv.check(shared_result).seed == 7

        @pytest.mark.max_variance(0.05, relative=True)
        def test_variance(bv, shared_result): bv.check(shared_result)
    """)
    assert project.collect_failures("--bv-seed=7", passed=1) == {"test_variance": "LimitExceeded"}


def test_second_check_of_a_result_raises_again(project):
    project.write_module("""
        @pytest.mark.max_variance(0.05, relative=True)
        def test_failure_caught_once(bv):
            result = pytest_bv.decompose(tree, X, y, fits=22)
            with pytest.raises(pytest_bv.LimitExceeded):
                bv.check(result)
            bv.check(result)

        def test_marker_added(bv, request):
            result = bv(tree, X, y, fits=22)
            request.applymarker(pytest.mark.max_variance(0.05, relative=True))
            bv.check(result)
    """)
    result = project.run_pytest()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E *LimitExceeded: variance*"] * 2)


def test_result_checked_twice_is_reported_once(project):
    project.write_module("""
        @pytest.mark.max_variance(2, relative=True)
        def test_it(bv):
            comparison = bv.check(bv.compare(ridge, tree, X, y, fits=30))
            bv.check(comparison.candidate)
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=1)
    assert result.stdout.str().count("max_variance(2") == 1


def test_zero_variance_limit_is_unresolved_for_identical_fits(project):
    project.write_module("""
        @pytest.mark.max_variance(0)
        def test_fixed(bv): bv(lambda X, y: lambda X: X[:, 0], X, y, loss="squared_error")
    """)
    result = project.run_pytest("--bv-max-fits=50")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *Unresolved: variance 0 *set a limit above that*"])


def test_low_max_fits_raises_unresolved(project):
    project.write_module("""
        @pytest.mark.max_variance(80)
        def test_ridge(bv): bv(ridge, X, y)
    """)
    result = project.run_pytest("--bv-max-fits=10")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *Unresolved: variance * could be as high as *--bv-max-fits*"])
    project.run_pytest().assert_outcomes(passed=1)


def test_max_noise_requires_known_noise_or_an_upper_bound(project):
    project.write_module("""
        pytestmark = pytest.mark.max_noise(0.2)
        X, y, _ = pytest_bv.problems.sine(noise=0.1).sample(np.random.default_rng(0), 500)

        def test_unknown(bv): bv(ridge, X, y)
        def test_bounded(bv): bv(ridge, X, y, noise="estimate")
        def test_over(bv): bv(ridge, X, 2 * y, noise="estimate")
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(
        [
            "E *BVError: max_noise(0.2) needs the noise*truth=*",
            "E *LimitExceeded: the bound on noise *",
        ]
    )


def test_limits_apply_per_class_and_per_slice(project):
    project.write_module("""
        labels = np.where(np.arange(442) % 20 == 0, "fraud", "fine")

        @pytest.mark.max_total(0.5)
        def test_overall(bv): bv(DummyClassifier(), X, labels)

        @pytest.mark.max_total(0.5)
        @pytest.mark.max_total(0.5, per="class")
        def test_per_class(bv): bv(DummyClassifier(), X, labels)

        @pytest.mark.max_total(5000, per="slice")
        @pytest.mark.parametrize("scale", [1, 3])
        def test_per_slice(bv, scale):
            bv(ridge, X, np.where(labels == "fraud", scale * y, y), slices=labels)

        @pytest.mark.max_total(5000, per="slice")
        def test_no_slices(bv): bv(ridge, X, y)
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=2, failed=3)
    result.stdout.fnmatch_lines(
        [
            "E *LimitExceeded: total 1* of class 'fraud' (* rows) is over max_total(0.5, per='class')",
            "E *LimitExceeded: total * of slice 'fraud' (* rows) is over *",
            "E *BVError: max_total(5000, per='slice') needs slices=*",
        ]
    )


def test_markers_apply_to_the_candidate_of_a_comparison(project):
    project.write_module("""
        pytestmark = pytest.mark.max_variance(0.05, relative=True)
        def test_better_candidate(bv): bv.compare(ridge, tree, X, y, max_fits=40).assert_lower("variance")
        def test_worse_candidate(bv): bv.compare(tree, ridge, X, y, max_fits=40)
    """)
    assert project.collect_failures(passed=1) == {"test_worse_candidate": "LimitExceeded"}


MISUSE_MESSAGES = {
    "max_variance": "max_variance: missing a required argument: 'limit'. Write it as max_variance(0.05).",
    "max_variance(-1)": "max_variance: the limit must be a finite number, 0 or more, got -1.",
    "max_variance(np.nan)": "max_variance: the limit must be *, got nan.",
    "max_variance(np.inf)": "max_variance: the limit must be *, got inf.",
    "max_variance('0.05')": "max_variance: the limit must be *, got '0.05'.",
    "max_variance(1, True)": "max_variance: only the limit is positional*",
    "max_bias(1, relativ=True)": "max_bias: there is no keyword 'relativ'. Maybe you meant 'relative'.",
    "max_bias(1, relative='no')": "max_bias: relative must be True or False, got 'no'.",
    "max_total(1, per='classes')": "max_total: per must be one of * Maybe you meant 'class'.",
    "max_noise(1, per='class')": "max_noise: per='class' has no noise term*",
    "bv_baseline(rel=-1)": "bv_baseline: rel must be a finite number*",
    "bv_baseline(terms=[])": "bv_baseline: terms must name one or more*",
    "bv_baseline(terms=['var'])": "bv_baseline: each of terms must be one of*",
    "bv_baseline\n@pytest.mark.bv_baseline(0.5)": "bv_baseline is given twice*",
    "max_varience(1)": "there is no marker 'max_varience'. Maybe you meant 'max_variance'.*",
    "max_bias_squared(1)": "there is no marker 'max_bias_squared'. Maybe you meant 'max_bias'.*",
    "max_mse(1)": "there is no marker 'max_mse'. * register it.",
    "max_var(1)": "there is no marker 'max_var'. Maybe you meant 'max_variance'.*",
    "baseline": "there is no marker 'baseline'. Maybe you meant 'bv_baseline'.*",
}


def test_invalid_marker_gives_one_line_setup_error(project):
    tests = (
        f"@pytest.mark.{mark}\ndef test_{index}(bv): bv(ridge, X, y)\n"
        for index, mark in enumerate(MISUSE_MESSAGES)
    )
    project.write_module("".join(tests))
    result = project.run_pytest()
    result.assert_outcomes(errors=len(MISUSE_MESSAGES))
    for index, message in enumerate(MISUSE_MESSAGES.values()):
        result.stdout.fnmatch_lines(
            [f"*ERROR at setup of test_{index} *", f"test_model.py::test_{index}: {message}"],
            consecutive=True,
        )


def test_invalid_call_arguments_raise_bverror(project):
    project.write_module("""
        def test_calls(bv):
            with pytest.raises(pytest_bv.BVError, match="no argument 'group'. Maybe you meant 'groups'"):
                bv(ridge, X, y, group=y)
            with pytest.raises(pytest_bv.BVError, match="must be a Decomposition"):
                bv.check(0.5)
            bv(ridge, X, y, name="a", fits=10)
            with pytest.raises(pytest_bv.BVError, match="taken by an earlier call"):
                bv(ridge, X, y, name="a")
    """)
    project.run_pytest().assert_outcomes(passed=1)
