"""The boundaries between the tests and the benchmarks, and between public and internal options."""

import ast
from pathlib import Path

import pytest

import pytest_bv

from .helpers import fit_mean_model, make_regression_data

TESTS_DIRECTORY = Path(__file__).parent


def find_imported_packages(path):
    """Return the top-level packages of all absolute imports in the Python file at ``path``."""
    module_names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            module_names.append(node.module)
    return {name.partition(".")[0] for name in module_names}


def test_no_test_imports_benchmarks():
    imports = {path: find_imported_packages(path) for path in TESTS_DIRECTORY.rglob("*.py")}
    assert {"ast", "pathlib"} <= imports[Path(__file__)]
    assert [path for path, packages in imports.items() if "benchmarks" in packages] == []


@pytest.mark.parametrize("name", ["goals", "show"])
def test_internal_setting_is_rejected_as_option(name):
    with pytest.raises(pytest_bv.BVError, match="There is no argument"):
        pytest_bv.compare(fit_mean_model, fit_mean_model, *make_regression_data(), **{name: print})
