"""The `Project` helper fails a test whose pytest run crashed or exited with an unexpected status."""

import pytest


@pytest.mark.parametrize(
    ("hook", "error_type", "message"),
    [
        ("pytest_collection_finish(): 1 / 0", AssertionError, "pytest crashed"),
        ("pytest_sessionfinish(): 1 / 0", ValueError, "summary report not found"),
        ("pytest_sessionfinish(session): session.exitstatus = 1", AssertionError, "exited with"),
        ("pytest_collection_modifyitems(items): items.clear()", AssertionError, "exited with"),
    ],
)
def test_abnormal_run_is_rejected(project, hook, error_type, message):
    project.pytester.makeconftest(f"def {hook}")
    project.pytester.makepyfile("def test_it(): pass")
    with pytest.raises(error_type, match=message):
        project.run_pytest()


def test_explicit_exit_code_must_match(project):
    project.run_pytest(exit_code=pytest.ExitCode.NO_TESTS_COLLECTED)
    with pytest.raises(AssertionError, match="exited with"):
        project.run_pytest(exit_code=pytest.ExitCode.OK)
