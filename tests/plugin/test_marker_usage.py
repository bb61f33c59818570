"""A guard marker that checks nothing fails its test, and a project's own markers are ignored."""

import pytest

OWN_MARKER_INI = "[pytest]\nmarkers = max_total(amount): the maximum total of an invoice"


def test_marker_without_a_decomposition_fails(project):
    project.write_module("""
        pytestmark = pytest.mark.max_variance(1e9)

        def test_unrelated(): pass
        def test_skipped(bv): pytest.skip()

        def test_no_call(bv): pass

        @pytest.mark.max_bias(1e9)
        def test_plain_function(): pytest_bv.decompose(ridge, X, y, fits=10)

        def test_curve(bv): bv.learning_curve(ridge, X, y, train_sizes=[0.5, 1.0], fits=10)

        def test_caught_error(bv):
            with pytest.raises(ValueError):
                bv(ridge, X, y[:5])
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=1, skipped=1, failed=4)
    failing_tests = ("no_call", "plain_function", "curve", "caught_error")
    result.stdout.fnmatch_lines(
        [f"test_model.py::test_{name}: *checked nothing. Call bv(*" for name in failing_tests]
    )


def test_class_or_module_marker_needs_one_test_that_requests_bv(project):
    project.write_module(
        "pytestmark = pytest.mark.max_bias(1)\ndef test_in_module(): pass", name="test_module"
    )
    project.write_module("""
        @pytest.mark.max_variance(1e9)
        class TestUnused:
            def test_in_class(self): pass

        @pytest.mark.max_variance(1e9)
        class TestUsed:
            def test_helper(self): pass
            class TestInner:
                def test_guard(self, bv): bv(ridge, X, y, fits=22)
    """)
    failures = project.collect_failures(passed=2)
    assert failures == {"test_in_module": "Failed", "test_in_class": "Failed"}
    for selection in (["-k", "helper"], ["test_model.py::TestUsed::test_helper"]):
        project.run_pytest(*selection).assert_outcomes(passed=1)


def test_source_text_does_not_excuse_an_unused_module_marker(project):
    project.write_module("""
        pytestmark = pytest.mark.max_variance(1e9)
        # request.getfixturevalue("bv")
        def test_it(): pass
    """)
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*max_variance checked nothing: no test in test_model.py*"])


def test_module_marker_applies_to_a_dynamically_requested_fixture(project):
    project.write_module("""
        pytestmark = pytest.mark.max_variance(0.05, relative=True)

        @pytest.mark.parametrize("model", [ridge, tree], ids=["ridge", "tree"])
        def test_it(request, model): request.getfixturevalue("bv")(model, X, y)
    """)
    assert project.collect_failures(passed=1) == {"test_it[tree]": "LimitExceeded"}


def test_module_marker_fails_if_another_fixture_overrides_bv(project):
    project.write_module("""
        pytestmark = pytest.mark.max_variance(1)

        @pytest.fixture
        def bv(): return pytest_bv.decompose

        def test_it(bv): bv(tree, X, y, fits=10)
    """)
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*test_it: max_variance checked nothing*"])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# invoice for acme bv",
        "bv = 'besloten vennootschap'",
        "'''Not pytest_bv or bv_result.'''",
    ],
)
def test_registered_project_marker_is_ignored_whatever_the_source_text(project, text):
    project.pytester.makeini(OWN_MARKER_INI)
    project.pytester.makepyfile(f"""
        import pytest
        {text}

        @pytest.mark.max_total(100)
        def test_amount(): pass

        @pytest.mark.max_total("EUR")
        def test_currency(): pass

        @pytest.mark.max_total(100)
        class TestInvoice:
            def test_amount(self): pass
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=3)
    result.stdout.no_fnmatch_line("*bias and variance*")


def test_registered_marker_is_still_a_guard_where_pytest_bv_is_used(project):
    project.pytester.makeini(f"{OWN_MARKER_INI}\n  bv_baseline: registered twice")
    modules = {
        "test_plain_function": """
            @pytest.mark.max_total(1)
            def test_decompose(): pytest_bv.decompose(ridge, X, y, fits=10)

            @pytest.mark.max_total(1)
            def test_predictions(): pytest_bv.decompose_predictions([y, y + 1, y + 3], y)

            @pytest.mark.max_total(100)
            def test_invoice(): pass

            @pytest.mark.bv_baseline
            def test_baseline(): pass
        """,
        "test_fixture_value": """
            @pytest.fixture(scope="module")
            def result(): return pytest_bv.decompose(ridge, X, y, fits=10)

            def test_first_use(result): pass

            @pytest.mark.max_total(1)
            def test_second_use(result): pass
        """,
        "test_module_variable": """
            result = pytest_bv.decompose(ridge, X, y, fits=10)

            @pytest.mark.max_total(1)
            def test_global_result(): pass
        """,
        "test_sibling": """
            @pytest.mark.max_total(1)
            def test_guard(bv): bv(ridge, X, y, fits=22)

            @pytest.mark.max_total(1)
            def test_missing_fixture(): pass

            @pytest.mark.max_total("EUR")
            def test_currency(): pass
        """,
    }
    for name, source in modules.items():
        project.write_module(source, name=name)
    assert project.collect_failures(passed=3) == {
        "test_decompose": "Failed",
        "test_predictions": "Failed",
        "test_baseline": "Failed",
        "test_second_use": "Failed",
        "test_global_result": "Failed",
        "test_guard": "LimitExceeded",
        "test_missing_fixture": "Failed",
    }


def test_similar_markers_are_ignored_on_tests_without_the_plugin_fixture(project):
    project.pytester.makeini("[pytest]\nmarkers = max_totals: the project's own")
    project.write_module("""
        @pytest.mark.baseline
        @pytest.mark.db_baseline
        @pytest.mark.max_time(3)
        @pytest.mark.max_bins(3)
        @pytest.mark.max_totals
        def test_unrelated(): pass

        @pytest.fixture
        def bv(): return [0, 1]

        @pytest.mark.max_bits(2)
        def test_bit_vector(bv): pass
    """)
    result = project.run_pytest()
    result.assert_outcomes(passed=2)
    result.stdout.no_fnmatch_line("*bias and variance*")
