"""Tell library code from user code, by the installed distribution that owns a module.

A *library* is the standard library, pytest-bv, or a package in `_DISTRIBUTION_NAMES`. Every other
module is user code, however it is installed: its version says nothing about the files, environment
variables and global state that it reads.
"""

import importlib.metadata
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

#: The distributions that may provide each library package: the libraries that tests/conformance
#: covers, and the numeric stack.
_DISTRIBUTION_NAMES = {
    name: (name,)
    for name in (
        *("catboost", "glum", "keras", "lightgbm", "pygam", "skorch", "skrub", "statsmodels"),
        *("formulaic", "joblib", "narwhals", "numpy", "pandas", "patsy", "polars", "pyarrow"),
        *("scipy", "tabmat", "threadpoolctl", "torch", "typing_extensions"),
    )
} | {
    "dateutil": ("python-dateutil",),
    "imblearn": ("imbalanced-learn",),
    "sklearn": ("scikit-learn",),
    "xgboost": ("xgboost", "xgboost-cpu"),
}


def get_module_name(value: object) -> str:
    """Return the name of the module that is ``value``, or that defines it or its class."""
    if issubclass(type(value), ModuleType):
        return str(getattr(value, "__name__", ""))
    for owner in (value, type(value)):
        # For the types that Cython shares between modules, __module__ is a descriptor.
        name = getattr(owner, "__module__", None)
        if isinstance(name, str):
            return name
        if type(owner) is FunctionType:
            return "__main__"  # exec() created it outside any module.
    return "builtins"


def get_package_name(value: object) -> str:
    """Return the top-level package of `get_module_name`."""
    return get_module_name(value).partition(".")[0]


def is_library_module(module_name: str) -> bool:
    """Return whether ``module_name``, which need not be imported yet, belongs to a library."""
    # Some extension modules are also registered under a short name, such as "_loss".
    spec = getattr(sys.modules.get(module_name), "__dict__", {}).get("__spec__")
    package_name = (spec.name if spec else module_name).partition(".")[0]
    # Cython and pybind11 put their runtime types in modules that have no file.
    if package_name == "pytest_bv" or package_name.startswith(("_cython_", "pybind11_")):
        return True
    if package_name in sys.stdlib_module_names:
        return _is_in_standard_library(package_name)
    return package_name in _DISTRIBUTION_NAMES and _find_distribution(package_name) is not None


@cache
def is_installed_package(package_name: str) -> bool:
    """Return whether the imported ``package_name`` was installed from a wheel, and not editable."""
    origin = _find_origin(package_name) if package_name in sys.modules else None
    if origin is None:
        return False
    site_directory = origin.parents[1] if origin.stem == "__init__" else origin.parent
    distributions = importlib.metadata.distributions(path=[str(site_directory)])
    # A project's own directory may have the metadata of a build, which lists no installed files.
    return any(distribution.read_text("RECORD") for distribution in distributions)


def get_distribution_versions(package_names: Iterable[str]) -> dict[str, str]:
    """Return the installed version of each library among ``package_names``, by package name."""
    versions = {}
    for package_name in sorted(_DISTRIBUTION_NAMES.keys() & set(package_names)):
        distribution = _find_distribution(package_name)
        if distribution is not None:
            # Distribution.version parses all of METADATA, which takes milliseconds per package.
            metadata = distribution.read_text("METADATA") or ""
            match = re.search(r"^Version: (.*)", metadata, re.MULTILINE)
            versions[package_name] = match[1] if match else distribution.version
    return versions


def _find_origin(package_name: str) -> Path | None:
    """Return the file that ``import package_name`` loads, or None if it has no file."""
    module = sys.modules.get(package_name)
    spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package_name)
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


@cache
def _is_in_standard_library(package_name: str) -> bool:
    """Return False if a project file, such as ``statistics.py``, shadows ``package_name``."""
    origin = _find_origin(package_name)
    directories = (sysconfig.get_path("stdlib"), Path(sys.base_prefix, "DLLs"))
    return origin is None or any(
        origin.resolve().is_relative_to(Path(directory).resolve()) for directory in directories
    )


@cache
def _find_distribution(package_name: str) -> importlib.metadata.Distribution | None:
    """Return the distribution that installed the importable ``package_name``, if any did.

    An editable installation and a project file of the same name are outside the distribution's
    directory, and give None.
    """
    origin = _find_origin(package_name)
    for name in _DISTRIBUTION_NAMES[package_name]:
        for distribution in importlib.metadata.distributions(name=name):
            if origin and origin.is_relative_to(str(distribution.locate_file(""))):
                return distribution
    return None
