"""The one traversal of the objects that a model consists of.

It follows the pickle protocol, so it enters any container and any library's objects. Unlike pickle,
it also enters user code: a function's closure and globals, and a class's members.
`walk_object_graph` lists the objects, and `ObjectGraphPickler` serializes them.
"""

import copyreg
import gc
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from .distributions import (
    get_module_name,
    get_package_name,
    is_installed_package,
    is_library_module,
)
from .estimators import is_rng
from .libraries import get_library
from .namespaces import (
    get_class_members,
    get_closure_variables,
    is_user_function,
    iter_global_variables,
)

FLOAT_TYPES = (float, np.floating)
#: The length from which a container's floats are one table of data, and not separate settings.
MIN_TABLE_LENGTH = 10
#: Values of these types refer to no other object.
_ATOMIC_TYPES = (str, bytes, int, type(None), np.integer, np.bool, np.dtype, CodeType)
#: A model may hold a fixture, but the test session behind it is not part of the model.
_TEST_RUNNER_MODULES = ("_pytest.", "pluggy.", "pytest_bv._plugin")
#: Reducers for the types that pickle refuses, or of which it omits the function.
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    MappingProxyType: lambda proxy: (MappingProxyType, (dict(proxy),)),
    MethodType: lambda method: (MethodType, (method.__func__, method.__self__)),
    classmethod: lambda method: (classmethod, (method.__func__,)),
    staticmethod: lambda method: (staticmethod, (method.__func__,)),
    property: lambda member: (property, (member.fget, member.fset, member.fdel)),
}

type Reference = tuple[Hashable, Any]


@dataclass(eq=False, slots=True)
class Node:
    """An object in the graph.

    Attributes
    ----------
    key
        The attribute name, dictionary key or index under which ``referrers[0]`` holds ``value``.
        For a root, its position among the roots.
    referrers
        The nodes that hold ``value``, starting with the one that is nearest to a root.
    floats
        The floats of a container with `MIN_TABLE_LENGTH` entries or more. They get no nodes.
    reduced
        The result of the pickle protocol, from which ``value`` can be rebuilt, if it was used.
    """

    value: Any
    key: Hashable
    parent: Node | None = None
    referrers: list[Node] = field(default_factory=list)
    floats: list[float] = field(default_factory=list)
    reduced: tuple[Any, ...] | None = None

    def iter_ancestors(self) -> Iterator[Node]:
        """Yield this node, then each node on the shortest path to a root."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent


def walk_object_graph(*roots: Any, include_code: bool = True) -> list[Node]:
    """Return a node for each object that ``roots`` reach, in breadth-first order.

    Strings and integers are omitted. With ``include_code=False`` the search stops at functions and
    classes, and so gives only the objects that `copy.deepcopy` would copy.
    """
    nodes = [Node(root, index) for index, root in enumerate(roots)]
    nodes_by_id = {id(node.value): node for node in nodes}
    for node in nodes:  # The list grows during the loop.
        if _is_code(node.value) and (not include_code or _is_dependency_code(node)):
            continue
        is_table = get_container_length(node.value) >= MIN_TABLE_LENGTH
        for key, value in _get_references(node):
            if issubclass(type(value), FLOAT_TYPES):
                if is_table:
                    node.floats.append(value)
                else:
                    nodes.append(Node(value, key, node, [node]))
            elif not issubclass(type(value), _ATOMIC_TYPES):
                if id(value) not in nodes_by_id:
                    nodes_by_id[id(value)] = Node(value, key, node)
                    nodes.append(nodes_by_id[id(value)])
                nodes_by_id[id(value)].referrers.append(node)
    return nodes


def get_container_length(value: Any) -> int:
    """Return the number of entries of a built-in container, and 0 for any other value."""
    is_container = issubclass(type(value), list | tuple | dict | set | frozenset | deque)
    return len(value) if is_container else 0


def is_user_code(value: Any) -> bool:
    """Return whether ``value`` is a function, class or module outside the libraries."""
    if type(value) is FunctionType:
        return is_user_function(value) or not is_library_module(get_module_name(value))
    return issubclass(type(value), type | ModuleType) and not is_library_module(
        get_module_name(value)
    )


def is_function_cache(value: Any) -> bool:
    """Return whether ``value`` is a user function with `functools.cache` or `lru_cache`."""
    return hasattr(type(value), "cache_info") and is_user_code(getattr(value, "__wrapped__", None))


class ObjectGraphPickler(pickle.Pickler):
    """Serializes the objects that `walk_object_graph` visits. The output can't be loaded.

    A subclass sees each object in `reducer_override`. User code is written as its name and the
    values that it refers to, without its bytecode. ``dump`` raises for an object that pickle
    refuses.
    """

    def reducer_override(self, value: Any, /) -> Any:
        if issubclass(type(value), ModuleType):
            return str, (value.__name__,)
        references = _get_code_references(value)
        if references or is_user_code(value):
            name = f"{get_module_name(value)}:{getattr(value, '__qualname__', '')}"
            # Pickle writes list items after it has memoized the object, which allows cycles.
            return list, ([name],), None, iter(references)
        if type(value) in _REDUCERS:
            return list, ([type(value).__name__],), None, iter(_REDUCERS[type(value)](value)[1])
        return NotImplemented


def _is_code(value: Any) -> bool:
    return issubclass(type(value), FunctionType | type)


def _is_dependency_code(node: Node) -> bool:
    """Return whether ``node`` is code of one installed package that another's code leads to.

    The traversal stops there, or it would cover every dependency of a package that the model names.
    """
    code = (ancestor.value for ancestor in node.iter_ancestors() if _is_code(ancestor.value))
    packages = set(map(get_package_name, islice(filter(is_user_code, code), 2)))
    return (
        is_user_code(node.value) and len(packages) == 2 and all(map(is_installed_package, packages))
    )


def _get_references(node: Node) -> Iterable[Reference]:
    """Return ``(key, object)`` for each object that ``node.value`` refers to directly."""
    value = node.value
    value_type = type(value)
    if value_type is dict:
        # A float that serves as a key is no weight.
        keys = (key for key in value if not issubclass(type(key), FLOAT_TYPES))
        return [*value.items(), *enumerate(keys)]
    if value_type in (list, tuple, set, frozenset):
        return enumerate(list(value))
    if issubclass(value_type, np.ndarray):
        return enumerate(value.ravel().tolist()) if value.dtype.hasobject else ()
    if issubclass(value_type, (*FLOAT_TYPES, ModuleType)) or is_rng(value):
        return ()
    if issubclass(value_type, FunctionType | type) or is_function_cache(value):
        return _get_code_references(value)
    if issubclass(value_type, weakref.ref):
        return [("referent", value())]
    if get_module_name(value).startswith(_TEST_RUNNER_MODULES):
        return ()
    library = get_library(value)
    if library.has_weights(value):
        # The library reads all the layers of a network at once.
        attributes = getattr(value, "__dict__", {}).items()
        return [*(item for item in attributes if item[0][0] != "_"), ("__class__", value_type)]
    return _get_state_references(node)


def _get_state_references(node: Node) -> list[Reference]:
    """Return the objects in the pickled state of ``node.value``, and set ``node.reduced``."""
    value = node.value
    references: list[Reference] = []
    if is_user_code(type(value)) and type(value).__dictoffset__:
        # Its __getstate__ may omit attributes.
        references += object.__getattribute__(value, "__dict__").items()
    try:
        reducer = _REDUCERS.get(type(value)) or copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # A library's global, such as a ufunc.
            return references
        # The last four of its six parts are optional.
        parts: list[Any] = [*reduced, None, None, None, None]
        constructor, arguments, state, items, pairs, setter = parts[:6]
        items = list(items or ())
        pairs = list(pairs or ())
    except Exception:
        # Pickle refuses it, as it does a generator or a thread-local.
        return [*references, *enumerate(gc.get_referents(value))]
    node.reduced = (constructor, arguments, state, items, pairs, setter)
    # An object with __slots__ has two dictionaries of attributes.
    for index, part in enumerate(state if type(state) is tuple else [state]):
        references += part.items() if type(part) is dict else [(("state", index), part)]
    references += [(("argument", index), argument) for index, argument in enumerate(arguments)]
    return [*references, *enumerate(items), *pairs, ("__class__", type(value))]


def _get_code_references(value: Any) -> list[Reference]:
    """Return the objects that a function or class holds; none for a library's named ones."""
    if type(value) is FunctionType:
        if not is_user_code(value) and "<" not in value.__qualname__:
            return []
        return [
            *get_closure_variables(value).items(),
            *((name, variable) for _, name, variable in iter_global_variables(value)),
            ("__defaults__", value.__defaults__),
            ("__kwdefaults__", value.__kwdefaults__),
            *vars(value).items(),
        ]
    if issubclass(type(value), type) and is_user_code(value):
        return [*get_class_members(value).items(), ("__bases__", value.__bases__)]
    if is_function_cache(value):
        # Only the garbage collector can list the results in a functools cache.
        return list(enumerate(gc.get_referents(value)))
    return []
