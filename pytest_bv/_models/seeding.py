"""Seed a model's components, and the global random number generators (RNGs) of the process."""

import inspect
import random
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._errors import BVError
from .estimators import get_constructor_defaults, is_rng, iter_components
from .libraries import get_libraries_with_global_state, get_library
from .object_graph import Node
from .process_lock import acquire_process_lock

_SEED_NAMES = ("random_state", "seed", "random_seed")
#: The names under which a training function may require a seed.
_REQUIRED_SEED_NAMES = ("seed", "random_state", "rng")
#: The RNGs behind the functions of `random` and `numpy.random`. SciPy's distributions hold one.
_GLOBAL_RNGS = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed that every library accepts: a non-negative 32-bit signed integer."""
    return int(rng.integers(2**31 - 1))


def find_external_rngs(model: Any, nodes: Iterable[Node]) -> list[Any]:
    """Return the RNGs in ``nodes``, the graph of ``model``, that are not among its parameters."""
    excluded_ids = {id(component) for component, _ in iter_components(model)}
    excluded_ids.update(map(id, _GLOBAL_RNGS))
    return [
        node.value
        for node in nodes
        if is_rng(node.value) and id(node.value) not in excluded_ids
        # SystemRandom has no state.
        if not isinstance(node.value, random.SystemRandom)
    ]


def seed_component(component: Any, parameters: dict[str, Any], rng: np.random.Generator) -> None:
    """Seed ``component`` from ``rng``, unless its ``parameters`` already fix a seed.

    An RNG is always seeded: it is copied with its model, so every fit would draw the same numbers.
    """
    if isinstance(component, np.random.Generator):
        component.bit_generator.state = type(component.bit_generator)(draw_seed(rng)).state
    elif isinstance(component, np.random.RandomState | random.Random):
        component.seed(draw_seed(rng))
    elif is_rng(component):
        component.manual_seed(draw_seed(rng))
    elif not hasattr(component, "set_params"):
        for name in _SEED_NAMES:
            if parameters.get(name, 0) is None:
                # Unlike setattr, this works on a frozen dataclass.
                object.__setattr__(component, name, draw_seed(rng))
    else:
        # Where an estimator takes several of these names, they are aliases.
        library = get_library(component)
        values = dict.fromkeys(library.get_unlisted_params(component))
        values |= get_constructor_defaults(component) | parameters
        names = [name for name in _SEED_NAMES if name in values]
        if names and all(values[name] is None for name in names):
            library.set_params(component, **{names[0]: draw_seed(rng)})


def bind_training_arguments(
    signature: inspect.Signature, fixed_names: Container[str], seed: int, fit_params: dict[str, Any]
) -> inspect.BoundArguments:
    """Bind ``fit_params`` and ``seed`` to a training function, after placeholders for X and y.

    A parameter gets the seed if it is named ``seed``, or is a required ``random_state`` or ``rng``.
    Failing that, the first such parameter with a default of None gets it. ``rng`` gets a
    `numpy.random.Generator`. ``fixed_names`` are the keywords of a `functools.partial`.
    """
    try:
        bound = signature.bind_partial("X", "y", **fit_params)
        defaults = {
            name: parameter.default
            for name, parameter in signature.parameters.items()
            if name not in bound.arguments
        }
        names = [
            name
            for name in _REQUIRED_SEED_NAMES
            if name in defaults and name not in fixed_names
            if name == "seed" or defaults[name] is inspect.Parameter.empty
        ]
        optional_names = [name for name in (*_SEED_NAMES, "rng") if defaults.get(name, 0) is None]
        for name in names or optional_names[:1]:
            bound.arguments[name] = np.random.default_rng(seed) if name == "rng" else seed
        return signature.bind(*bound.args, **bound.kwargs)
    except TypeError as error:
        raise BVError(
            f"model has the signature {signature}: {error}. It must be train(X, y), "
            "train(X, y, seed), train(X, y, random_state) or train(X, y, rng). Pass other "
            "arguments through functools.partial or fit_params."
        ) from None


@contextmanager
def seed_global_rngs(seed: int, external_rngs: Sequence[Any] = ()) -> Iterator[None]:
    """Seed the global RNGs and ``external_rngs``, and restore their state on exit."""
    with acquire_process_lock(), ExitStack() as stack:
        for rng in (random, np.random, *external_rngs):
            if isinstance(rng, np.random.Generator):
                stack.callback(setattr, rng.bit_generator, "state", rng.bit_generator.state)
            elif hasattr(rng, "getstate"):
                stack.callback(rng.setstate, rng.getstate())
            else:
                stack.callback(rng.set_state, rng.get_state())
        # Keras seeds PyTorch's generator, whose state has to be saved before that.
        for library in reversed(get_libraries_with_global_state()):
            stack.enter_context(library.seed_global_rngs(seed % 2**32))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for index, rng in enumerate(external_rngs, 1):
            seed_component(rng, {}, np.random.default_rng([seed, index]))
        yield
