"""Split a model's error into bias, variance and noise, and guard each term in a test.

pytest imports this package in every run, so each public name is imported on first access.
The package has no assert statement for pytest to rewrite, hence this flag: PYTEST_DONT_REWRITE.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import losses, problems, strategies  # noqa: F401
    from ._analyses.compare import Comparison, compare
    from ._analyses.curve import Curve
    from ._analyses.curve_experiment import learning_curve, training_curve, validation_curve
    from ._analyses.decompose import decompose
    from ._analyses.diversity import Diversity, diversity
    from ._analyses.identity import assert_identity
    from ._analyses.predictions import decompose_predictions
    from ._analyses.result import Decomposition, Terms
    from ._analyses.variance_sources import VarianceSources, variance_sources
    from ._errors import BVError, LimitExceeded, Unresolved
    from ._plugin.fixture import BVFixture
    from ._resampling.problem import Problem

__all__ = [
    "BVError",
    "BVFixture",
    "Comparison",
    "Curve",
    "Decomposition",
    "Diversity",
    "LimitExceeded",
    "Problem",
    "Terms",
    "Unresolved",
    "VarianceSources",
    "assert_identity",
    "compare",
    "decompose",
    "decompose_predictions",
    "diversity",
    "learning_curve",
    "training_curve",
    "validation_curve",
    "variance_sources",
]

_PUBLIC_MODULES = ("losses", "problems", "strategies")
#: The private module that defines each name in ``__all__``.
_NAMES_BY_MODULE = {
    "_analyses.result": ("Decomposition", "Terms"),
    "_resampling.problem": ("Problem",),
    "_errors": ("BVError", "LimitExceeded", "Unresolved"),
    "_analyses.compare": ("Comparison", "compare"),
    "_analyses.curve": ("Curve",),
    "_analyses.curve_experiment": ("learning_curve", "training_curve", "validation_curve"),
    "_analyses.decompose": ("decompose",),
    "_analyses.predictions": ("decompose_predictions",),
    "_analyses.diversity": ("Diversity", "diversity"),
    "_analyses.identity": ("assert_identity",),
    "_analyses.variance_sources": ("VarianceSources", "variance_sources"),
    "_plugin.fixture": ("BVFixture",),
}


class _PackageFinder:
    """An import hook that precedes pytest's, so that this package loads from installed bytecode.

    pytest recompiles every module of a plugin to rewrite its asserts. That takes longer than many
    guards do, and a new or read-only installation repeats it in every run.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Return the standard spec of the module ``name`` if it is in this package, or None."""
        return PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None


if "pytest" in sys.modules:
    sys.meta_path.insert(0, _PackageFinder())

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelled name.

    def __getattr__(name: str) -> Any:
        """Import and return the public module or object ``name``."""
        if name in _PUBLIC_MODULES:
            return import_module(f".{name}", __name__)
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f".{module_name}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
