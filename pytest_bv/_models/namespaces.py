"""The variables that a function reads from outside itself, and the members of a class."""

import inspect
import sys
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .distributions import get_module_name, is_library_module

#: The type of a ``lazy import`` that has not run yet, from Python 3.15.
_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", None)
#: Entries of a class's ``__dict__`` that the interpreter maintains, some only on first use.
_INTERPRETER_MEMBERS = {
    *("__annotate_func__", "__annotations__", "__annotations_cache__", "__dict__", "__doc__"),
    *("__slotnames__", "__weakref__", "_abc_impl"),
}


def is_user_function(function: FunctionType) -> bool:
    """Return whether the code of ``function`` is outside the libraries."""
    # A decorator copies __module__ from the function that it wraps, but not __globals__.
    return not is_library_module(function.__globals__.get("__name__") or get_module_name(function))


def get_class_members(cls: type) -> dict[str, Any]:
    """Return the methods and attributes that the body of ``cls`` defines."""
    return {
        name: member
        for name, member in vars(cls).items()
        if name not in _INTERPRETER_MEMBERS and not inspect.ismemberdescriptor(member)
    }


def get_closure_variables(function: FunctionType) -> dict[str, Any]:
    """Return the values in the closure of ``function``, by name."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            variables[name] = cell.cell_contents
    return variables


def iter_global_variables(function: FunctionType) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Yield ``(namespace, name, value)`` for each module variable that ``function`` names.

    These are its own globals, and the attributes that it names of user modules. A module counts if
    the function holds it in a variable, or imports it in its body.
    """
    if not is_user_function(function):
        return
    names, global_names = get_names(function.__code__)
    pending = deque([(function.__globals__, global_names)])
    values: list[Any] = [*get_closure_variables(function).values(), *map(sys.modules.get, names)]
    visited_ids = set()
    while pending:
        namespace, candidate_names = pending.popleft()
        for name in filter(namespace.__contains__, candidate_names):
            values.append(_resolve_lazy_import(namespace[name]))
            yield namespace, name, values[-1]
        for module in values:
            if issubclass(type(module), ModuleType) and id(module) not in visited_ids:
                visited_ids.add(id(module))
                if not is_library_module(module.__name__):
                    _import_lazy_submodules(module, names)
                    pending.append((vars(module), names))
        values.clear()


@lru_cache(maxsize=4096)
def get_names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the global and attribute names in ``code``, and those of them that are globals.

    Nested functions count, which `inspect.getclosurevars` alone leaves out.
    """
    cells = tuple(CellType(None) for _ in code.co_freevars)
    function = FunctionType(code, dict.fromkeys(code.co_names), closure=cells)
    global_names = set(inspect.getclosurevars(function).globals)
    names = dict.fromkeys(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested_names, nested_global_names = get_names(constant)
            names |= dict.fromkeys(nested_names)
            global_names.update(nested_global_names)
    return tuple(names), tuple(name for name in names if name in global_names)


def _resolve_lazy_import(value: Any) -> Any:
    """Return what a lazy import imports (None if that fails), and any other ``value`` as it is."""
    if type(value) is not _LAZY_IMPORT_TYPE:
        return value
    with suppress(ImportError):
        return value.resolve()
    return None


def _import_lazy_submodules(package: ModuleType, names: tuple[str, ...]) -> None:
    """Run each pending ``lazy import package.name``, which leaves no entry in ``package``."""
    for name in names:
        if f"{package.__name__}.{name}" in getattr(sys, "lazy_modules", ()):
            with suppress(ImportError, AttributeError):
                getattr(package, name)
