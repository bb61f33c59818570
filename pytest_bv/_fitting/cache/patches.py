"""Detects monkeypatches in libraries, whose versions then no longer determine their behaviour."""

import sys
from collections.abc import Iterable
from functools import partial, partialmethod
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from ..._models.distributions import get_module_name, get_package_name, is_library_module
from .source_files import scan_source_file

#: The attribute in which each kind of wrapper holds its function.
_WRAPPED_FUNCTION_ATTRIBUTES = {
    **dict.fromkeys((staticmethod, classmethod, MethodType), "__func__"),
    **dict.fromkeys((partial, partialmethod), "func"),
    property: "fget",
}
_PLAIN_TYPES = {str, int, float, bool, tuple, list, dict, NoneType, ModuleType, BuiltinFunctionType}


def list_namespaces(classes: Iterable[type], module_names: Iterable[str]) -> set[type | ModuleType]:
    """Return the library classes and modules to check for patches, except the standard library's.

    These are ``classes``, the modules in ``module_names``, and the modules that those import, such
    as `scipy.linalg` for `Ridge`. A package's submodules are left out, to keep the check fast.
    """
    modules = [
        sys.modules[name] for name in module_names if _is_third_party_library(sys.modules.get(name))
    ]
    imported_modules = [
        member
        for module in modules
        if "__path__" not in vars(module)
        for member in list(vars(module).values())
        if type(member) is ModuleType
    ]
    return set(filter(_is_third_party_library, (*classes, *modules, *imported_modules)))


def find_patched_member(owner: type | ModuleType) -> str | None:
    """Return the name of a member of ``owner`` that is a mock or user code, or None."""
    module_globals = getattr(sys.modules.get(get_module_name(owner)), "__dict__", {})
    spec = module_globals.get("__spec__")
    if spec and str(spec.origin).endswith(".py"):
        names_by_origin = {
            _get_origin(member): name
            for name, member in list(vars(owner).items())
            # Most members are plain data or the module's own functions, which need no lookup.
            if type(member) not in _PLAIN_TYPES
            and (type(member) is not FunctionType or member.__globals__ is not module_globals)
        }
        for origin, name in names_by_origin.items():
            package_name = origin.partition(".")[0]
            is_foreign = origin == "unittest.mock" or not (
                package_name in sys.stdlib_module_names or is_library_module(origin)
            )
            # A library may import from a package that isn't listed, as CatBoost does from six.
            if is_foreign and package_name not in scan_source_file(spec)[1]:
                return name
    return None


def _is_third_party_library(value: Any) -> bool:
    """Return whether ``value`` is a class or a module of a library that has a distribution."""
    return (
        issubclass(type(value), (type, ModuleType))
        and (package_name := get_package_name(value)) not in sys.stdlib_module_names
        and package_name != "pytest_bv"
        and is_library_module(package_name)
    )


def _get_origin(member: Any) -> str:
    """Return the name of the module that holds the code of ``member``, or else "builtins"."""
    while type(member) in _WRAPPED_FUNCTION_ATTRIBUTES:
        member = getattr(member, _WRAPPED_FUNCTION_ATTRIBUTES[type(member)])
    if type(member) is not FunctionType:
        # An instance isn't asked, since reading its attributes may run code.
        name = (member if issubclass(type(member), type) else type(member)).__module__
        return name if name in sys.modules else "builtins"
    # A decorator copies __module__, but not __globals__. Autospec generates a function with exec.
    if "__loader__" in member.__globals__:
        return str(member.__globals__["__name__"])
    return "unittest.mock" if "mock" in vars(member) else "builtins"
