"""Hashes the source files of user code and the files that they import, without importing any."""

import ast
import hashlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec
from itertools import accumulate
from pathlib import Path

from ..._models.distributions import is_library_module

#: Finds import statements, so that only these are parsed. Parsing whole files would take seconds
#: for code that imports one large package. A match that isn't valid Python is ignored.
_IMPORT_STATEMENT = re.compile(
    r"""(?:^|[;:]) [ \t]*+ (?:lazy [ \t]+)?
    (
        (?:from\b (?:[\w. \t] | \\\n)+?)? \bimport\b
        (?:[^(\#;\\\n] | \\\n)*           # names, up to the end of the logical line
        (?:\( (?:[^)\#] | \#.*)*+ \))?    # names in parentheses, with their comments
    )""",
    re.MULTILINE | re.VERBOSE,
)
#: Test modules import these, whose 200 files are no part of a model.
_TEST_FRAMEWORK_PACKAGES = ("_pytest", "hypothesis", "pytest")


def hash_source_files(specs: Iterable[ModuleSpec]) -> tuple[set[tuple[str, str]], set[str]]:
    """Hash the modules in ``specs`` and every non-library module that they import, at any depth.

    Returns the ``(module name, SHA-256)`` pairs, which hold no path, and all imported names.
    """
    digests = set()
    imported_names = set[str]()
    pending_specs = list(specs)
    while pending_specs:
        spec = pending_specs.pop()
        digest, module_names = scan_source_file(spec)
        digests.add((spec.name, digest))
        for name in module_names - imported_names:
            if (
                name.partition(".")[0] not in _TEST_FRAMEWORK_PACKAGES
                and not is_library_module(name)
                and (child := _find_spec(name))
                and child.has_location
            ):
                pending_specs.append(child)
        imported_names |= module_names
    return digests, imported_names


def scan_source_file(spec: ModuleSpec) -> tuple[str, frozenset[str]]:
    """Return the SHA-256 of a module's file, and the names of the modules that it may import."""
    content = Path(str(spec.origin)).read_bytes()
    source = content if str(spec.origin).endswith(".py") else b""
    return hashlib.sha256(content).hexdigest(), _parse_imports(source, spec.parent)


@lru_cache(maxsize=2048)
def _parse_imports(source: bytes, package: str) -> frozenset[str]:
    """Return the absolute names that a module of ``package`` imports, with all their prefixes."""
    names = [package]
    for text in _IMPORT_STATEMENT.findall(importlib.util.decode_source(source)):
        with suppress(SyntaxError, ImportError):
            (statement,) = ast.parse(text).body
            if isinstance(statement, ast.ImportFrom):
                relative_name = "." * statement.level + (statement.module or "")
                parent_name = importlib.util.resolve_name(relative_name, package)
                names += [f"{parent_name}.{alias.name}" for alias in statement.names]
            elif isinstance(statement, ast.Import):
                names += [alias.name for alias in statement.names]
    return frozenset(
        prefix for name in names if name for prefix in accumulate(name.split("."), "{}.{}".format)
    )


def _find_spec(name: str) -> ModuleSpec | None:
    """Return the spec of module ``name``. `importlib.util.find_spec` would import its parents."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return importlib.util.find_spec(name)
    locations = getattr(_find_spec(name.rpartition(".")[0]), "submodule_search_locations", None)
    finders = filter(None, map(pkgutil.get_importer, locations or ()))
    return next(filter(None, (finder.find_spec(name) for finder in finders)), None)
