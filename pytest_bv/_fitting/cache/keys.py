"""Builds the cache key of a model's fits, which holds no path or timestamp of the installation.

The key hashes the pickled model, data and options, so a new field of `Job` counts without being
listed here. A library counts by its version, and user code by its source files.
"""

import copy
import hashlib
import os
import platform
import sys
from annotationlib import ForwardRef
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CellType, FunctionType, SimpleNamespace
from typing import Any, TypeAliasType, TypeVar

import numpy as np

from ..._models.distributions import get_distribution_versions, get_module_name, is_library_module
from ..._models.object_graph import ObjectGraphPickler, is_function_cache, is_user_code
from ..job import Arm, Job
from .patches import find_patched_member, list_namespaces
from .source_files import hash_source_files

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
#: The libraries that take part in every fit.
_CORE_PACKAGES = ("narwhals", "numpy", "scipy", "sklearn")
#: SciPy's distributions hold NumPy's global generator. Each fit seeds it, so its state is ignored.
_GLOBAL_RNG = np.random.rand.__self__  # type: ignore[attr-defined]


class NotCacheableError(Exception):
    """A model's fits can't be cached. The message is a clause that follows "because"."""


@dataclass
class KeyBuilder:
    """Builds keys for the arms of ``job``. User code is refused unless ``include_user_code``."""

    job: Job
    include_user_code: bool

    def build_key(self, arm: Arm) -> tuple[str, bool]:
        """Return the key of ``arm`` and whether it has user code, or raise `NotCacheableError`."""
        # The name only appears in errors: a comparison's candidate shares the plain model's fits.
        learner = copy.copy(arm.learner)
        learner.name = ""
        # The model is hashed first, so that refusing it costs no pass over the data.
        model_digest, has_user_model = self._hash_objects(arm._replace(learner=learner))
        data_digest, has_user_data = self._shared_digest
        return hashlib.sha256(
            model_digest + data_digest
        ).hexdigest(), has_user_model or has_user_data

    @cached_property
    def _shared_digest(self) -> tuple[bytes, bool]:
        # Calls that request different responses share a key. Each fit records those that it holds.
        reader = replace(self.job.reader, responses=(), optional_responses=())
        environment = sys.version, platform.machine(), np.geterr(), _hash_plugin_source()
        return self._hash_objects(replace(self.job, arms=(), reader=reader), environment)

    def _hash_objects(self, *roots: Any) -> tuple[bytes, bool]:
        """Return a digest of ``roots`` and the code that they use, and whether any is user code."""
        pickler = _KeyPickler(self.include_user_code)
        try:
            pickler.dump(roots)
            source_digests, imported_names = hash_source_files(pickler.user_specs)
            namespaces = list_namespaces(pickler.classes, pickler.module_names)
            for owner in namespaces:
                if member_name := find_patched_member(owner):
                    raise NotCacheableError(f"{owner.__name__}.{member_name} is patched")
            module_names = {*_CORE_PACKAGES, *imported_names, *map(get_module_name, namespaces)}
            versions = get_distribution_versions(name.partition(".")[0] for name in module_names)
            pickler.dump((sorted(source_digests), versions))
        except NotCacheableError:
            raise
        except Exception as error:
            reason = f"the model or the data can't be pickled ({type(error).__name__})"
            raise NotCacheableError(reason) from None
        return pickler.hasher.digest(), pickler.has_user_code


class _KeyPickler(ObjectGraphPickler):
    """Pickles into ``hasher``, and collects the classes and modules that the objects come from."""

    def __init__(self, include_user_code: bool) -> None:
        self.hasher = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.hasher.update), protocol=5)
        self._include_user_code = include_user_code
        self.has_user_code = False
        self.user_specs: list[ModuleSpec] = []
        self.classes = set[type]()
        self.module_names = set[str]()

    def persistent_id(self, value: Any) -> Any:
        """Return a canonical substitute for a value whose pickle varies between runs, or None."""
        if type(value) is str:
            # Pickle writes a back-reference for a repeated string only if it is the same object.
            return value.encode(errors="surrogatepass")
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) in (ForwardRef, TypeAliasType, TypeVar):
            return repr(value).encode()
        # A bare cell is the interpreter's, such as the one that holds a NamedTuple's namespace.
        return () if value is _GLOBAL_RNG or type(value) is CellType else None

    def reducer_override(self, value: Any, /) -> Any:
        """Record where ``value`` is defined, and reduce it without addresses or cached state."""
        self._record_origin(value)
        value_type = type(value)
        module_name = get_module_name(value_type)
        if module_name.startswith("sklearn.") and getattr(value, "input", None) == "filename":
            raise NotCacheableError(f"{value_type.__name__} reads files, which may change")
        if (module_name, value_type.__name__) == ("torch", "Tensor"):
            return list, ([str(value.device), value.requires_grad, value.numpy(force=True)],)
        if module_name.startswith("pytest_bv.") and hasattr(value, "__dict__"):
            state = {
                name: attribute
                for name, attribute in vars(value).items()
                if not isinstance(getattr(value_type, name, None), cached_property)
            }
            return list, ([value_type],), state
        if is_function_cache(value):
            return list, ([value.__wrapped__],)
        reduced = super().reducer_override(value)
        if value_type is FunctionType:
            # Only its position in the source file distinguishes one lambda from another.
            code = value.__code__
            self.hasher.update(b"%d %b" % (code.co_firstlineno, code.co_linetable))
            if reduced is NotImplemented:
                # Pickle can't look up the methods that a library generates, as namedtuple does.
                return str, (f"{get_module_name(value)}:{value.__qualname__}",)
        return reduced

    def _record_origin(self, value: Any) -> None:
        """Record the classes and modules that define ``value``. Raise if user code is refused."""
        bases = value.__mro__ if issubclass(type(value), type) else ()
        self.classes.update(bases)
        module_name = get_module_name(value)
        self.module_names.update([module_name], map(get_module_name, bases))
        if is_user_code(value) or not is_library_module(module_name):
            if not self._include_user_code:
                name = getattr(value, "__name__", type(value).__name__)
                raise NotCacheableError(f"{name} is user code; --bv-reuse=all would cache them")
            self.has_user_code = True
            specs = [
                getattr(sys.modules.get(module_name), "__spec__", None),
                value.__globals__.get("__spec__") if type(value) is FunctionType else None,
            ]
            self.user_specs += [spec for spec in specs if spec and spec.has_location]


@cache
def _hash_plugin_source() -> list[bytes]:
    """Return the SHA-256 of each file of pytest-bv, whose version is the same in every checkout."""
    # This takes half the time of Path.glob.
    paths = sorted(
        f"{directory}/{name}"
        for directory, _, names in os.walk(_PACKAGE_DIRECTORY)
        for name in names
        if name.endswith(".py")
    )
    return [hashlib.sha256(Path(path).read_bytes()).digest() for path in paths]
