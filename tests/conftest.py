"""Fixtures for all tests: a temporary user project, importable user modules and data sets."""

import importlib
import sys
import textwrap

import pytest
from hypothesis import settings
from sklearn.datasets import load_breast_cancer, load_diabetes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.register_profile("thorough", deadline=None, max_examples=2000)
settings.load_profile("seeded")

# These tests need heavy libraries, and run only when their directory is an argument.
collect_ignore = ["conformance", "forecasting"]

#: The imports and data that `Project.write_module` prepends to a test module.
PRELUDE = """\
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pytest_bv

X, y = load_diabetes(return_X_y=True)
ridge, tree = Ridge(alpha=0.1), DecisionTreeRegressor()

"""

# This process imported Hypothesis before an in-process run installs its assertion rewriter.
IGNORE_REWRITE_WARNING = "-Wignore:Module already imported so cannot be rewritten; hypothesis"


def check_run_result(result, exit_code=None):
    """Assert that the pytest run ``result`` did not crash, and exited with the expected status.

    If ``exit_code`` is None, the run must print its final summary line, and exit with 1 if that
    line counts a failure or an error, and with 0 otherwise.
    """
    __tracebackhide__ = True
    output_lines = [*result.outlines, *result.errlines]
    assert not any("INTERNALERROR" in line for line in output_lines), "pytest crashed"
    if exit_code is None:
        outcome_counts = result.parseoutcomes()
        has_failures = "failed" in outcome_counts or "errors" in outcome_counts
        exit_code = pytest.ExitCode.TESTS_FAILED if has_failures else pytest.ExitCode.OK
    assert result.ret == exit_code, f"pytest exited with {result.ret!r}, expected {exit_code!r}"


class Project:
    """A user's project in a temporary directory. `check_run_result` validates each pytest run.

    The instance is also a plugin of its in-process runs, which call its ``pytest_*`` methods.
    """

    def __init__(self, pytester, library_modules):
        self.pytester = pytester
        self.path = pytester.path
        self._library_modules = library_modules
        self._exception_types = {}

    def write_module(self, source, name="test_model"):
        """Write `PRELUDE` and the dedented ``source`` to the file ``name``.py."""
        path = self.path / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")

    def run_pytest(self, *arguments, exit_code=None):
        """Run pytest in this process with ``arguments``, and return its validated result."""
        __tracebackhide__ = True
        if not any(argument.startswith("--randomly") for argument in arguments):
            arguments = ("-p", "no:randomly", *arguments)
        result = self.pytester.runpytest_inprocess(
            *arguments, IGNORE_REWRITE_WARNING, plugins=[self], no_reraise_ctrlc=True
        )
        sys.modules.update(self._library_modules)
        check_run_result(result, exit_code)
        return result

    def run_subprocess(self, *arguments, exit_code=None):
        """Run pytest in a new process with ``arguments``, and return its validated result."""
        __tracebackhide__ = True
        result = self.pytester.runpytest_subprocess("-p", "no:randomly", *arguments, timeout=120)
        check_run_result(result, exit_code)
        return result

    def collect_failures(self, *arguments, passed=0):
        """Run pytest, assert that ``passed`` tests pass, and return the exception type by test."""
        self._exception_types = {}
        result = self.run_pytest(*arguments)
        result.assert_outcomes(passed=passed, failed=len(self._exception_types))
        return self._exception_types

    def pytest_exception_interact(self, node, call):
        self._exception_types[node.name] = call.excinfo.typename

    def pytest_unconfigure(self):
        for name, module in list(sys.modules.items()):
            if str(self.path) not in str(getattr(module, "__spec__", "")):
                self._library_modules[name] = module


@pytest.fixture
def libraries():
    """Library modules, by name, to restore to ``sys.modules`` after pytester has removed them.

    pytester unloads every module that a run imported, and few libraries can be imported twice.
    """
    library_modules = {}
    yield library_modules
    sys.modules.update(library_modules)


@pytest.fixture
def project(libraries, pytester, monkeypatch):
    """An empty `Project`, with the fit cache and bytecode files disabled."""
    # A module that is rewritten within a second must not be loaded from stale bytecode.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("COLUMNS", "200")
    # A test that compares two runs would otherwise compare the first with its own cached fits.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-o bv_reuse=off")
    return Project(pytester, libraries)


@pytest.fixture(scope="session")
def diabetes():
    """scikit-learn's diabetes regression data, as ``(X, y)``."""
    return load_diabetes(return_X_y=True)


@pytest.fixture(scope="session")
def cancer():
    """scikit-learn's breast cancer classification data, as ``(X, y)``."""
    return load_breast_cancer(return_X_y=True)


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    """A function that writes modules, given as ``name=source``, and imports the first afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    module_names = set()

    def import_modules(**sources):
        module_names.update(sources)
        for name, source in sources.items():
            path = tmp_path / f"{name.replace('.', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(source)
            sys.modules.pop(name.removesuffix(".__init__"), None)
        importlib.invalidate_caches()
        return importlib.import_module(next(iter(sources)))

    yield import_modules
    for name in module_names:
        sys.modules.pop(name.removesuffix(".__init__"), None)
