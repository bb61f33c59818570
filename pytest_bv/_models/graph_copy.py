"""Copy part of an object graph, so that an experiment never writes to the caller's objects."""

import gc
import io
import pickle
import types
from collections.abc import Callable, Sequence
from functools import partial
from operator import setitem
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .namespaces import get_class_members, get_names, iter_global_variables
from .object_graph import Node, get_container_length, is_function_cache


def copy_graph(
    nodes: Sequence[Node], replacements: dict[int, Any], copied_nodes: Sequence[Node] = ()
) -> list[Any]:
    """Return copies of the roots of ``nodes``, followed by copies of ``copied_nodes``.

    Every object that leads to a replaced or copied one is copied too, including functions with
    their closures and globals, and classes. All other objects are shared with the original graph.

    Parameters
    ----------
    nodes
        The result of `walk_object_graph`.
    replacements
        The substitute for each object to replace, by the ``id`` of that object.
    copied_nodes
        Further objects to copy.
    """
    replaced_nodes = [node for node in nodes if id(node.value) in replacements]
    affected_nodes = _find_referrers(nodes, [*replaced_nodes, *copied_nodes])
    copier = _GraphCopier(nodes, affected_nodes, replacements)
    roots = [node for node in nodes if node.parent is None]
    return copier.copy([node.value for node in (*roots, *copied_nodes)])


def _find_referrers(nodes: Sequence[Node], targets: list[Node]) -> set[Node]:
    """Return ``targets``, the nodes that lead to them, and the functions that assign to them."""
    functions = [node for node in nodes if type(node.value) is FunctionType]
    affected_nodes: set[Node] = set()
    while targets:
        node = targets.pop()
        if node in affected_nodes:
            continue
        affected_nodes.add(node)
        targets += node.referrers
        if node.parent and type(node.parent.value) is FunctionType:
            # A function that only assigns to a global is not among the referrers of its value.
            targets += [
                function
                for function in functions
                if function.value.__globals__ is node.parent.value.__globals__
                and node.key in get_names(function.value.__code__)[0]
            ]
    return affected_nodes


class _GraphCopier(pickle.Pickler):
    """Copies ``affected_nodes`` by a pickle round trip, in which all else goes by reference.

    Pickle can't copy code. So each function and class is first created empty, and gets its
    variables or members after the round trip.
    """

    def __init__(
        self, nodes: Sequence[Node], affected_nodes: set[Node], replacements: dict[int, Any]
    ) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer)
        self._node_ids = {id(node.value) for node in nodes}
        self._affected_nodes = {id(node.value): node for node in nodes if node in affected_nodes}
        self._replacements = dict(replacements)
        self._references: list[Any] = []
        #: The copies of closure cells and of module namespaces, by the id of the original.
        self._cells: dict[int, CellType] = {}
        self._modules: dict[int, ModuleType] = {}
        #: For each variable or member of the copied code, its setter and its original value.
        self._assignments: list[tuple[Callable[[Any], None], Any]] = []

    def copy(self, roots: list[Any]) -> list[Any]:
        """Return the copies of ``roots``."""
        for node in self._affected_nodes.values():
            self._get_code_copy(node.value)
        self.dump([roots, [value for _, value in self._assignments]])
        unpickler = _ReferenceUnpickler(io.BytesIO(self._buffer.getvalue()))
        unpickler.references = self._references
        copied_roots, copied_values = unpickler.load()
        for (assign, _), value in zip(self._assignments, copied_values, strict=True):
            assign(value)
        return list(copied_roots)

    def persistent_id(self, value: Any, /) -> int | None:
        """Return the index of the object that stands for ``value``, or None to pickle it."""
        if id(value) in self._replacements:
            value = self._replacements[id(value)]
        elif issubclass(type(value), ModuleType):
            value = self._modules.get(id(vars(value)), value)
        elif id(value) in self._affected_nodes:
            # An object that pickle refuses stays shared.
            is_reduced = self._affected_nodes[id(value)].reduced is not None
            if is_reduced or get_container_length(value) or isinstance(value, np.ndarray):
                return None
        elif type(value) in (dict, list, tuple) and id(value) not in self._node_ids:
            return None  # It is part of the pickled state of an affected object.
        self._references.append(value)
        return len(self._references) - 1

    def reducer_override(self, value: Any, /) -> Any:
        """Return the state that the traversal saw, since ``replacements`` has its ids."""
        node = self._affected_nodes.get(id(value))
        if node is None or node.reduced is None:
            return NotImplemented
        constructor, arguments, state, items, pairs, setter = node.reduced
        return constructor, arguments, state, iter(items), iter(pairs), setter or _set_state

    def _get_code_copy(self, value: Any) -> Any:
        """Return the copy of an affected function, class or cache, and else ``value``."""
        if id(value) in self._affected_nodes and id(value) not in self._replacements:
            if type(value) is FunctionType:
                self._replacements[id(value)] = self._copy_function(value)
            elif issubclass(type(value), type):
                self._replacements[id(value)] = self._copy_class(value)
            elif is_function_cache(value):
                self._replacements[id(value)] = self._copy_function_cache(value)
        return self._replacements.get(id(value), value)

    def _copy_function(self, function: FunctionType) -> FunctionType:
        cells = tuple(map(self._get_cell_copy, function.__closure__ or ()))
        namespace = self._get_namespace_copy(function.__globals__)
        duplicate = FunctionType(function.__code__, namespace, closure=cells)
        for name in ("__defaults__", "__kwdefaults__", *vars(function)):
            self._assignments.append((partial(setattr, duplicate, name), getattr(function, name)))
        for owner, name, value in iter_global_variables(function):
            assign = partial(setitem, self._get_namespace_copy(owner), name)
            self._assignments.append((assign, value))
        return duplicate

    def _copy_class(self, cls: type) -> type:
        members = get_class_members(cls)
        body: dict[str, Any] = {
            name: members[name] for name in ("__module__", "__slots__") if name in members
        }
        bases = tuple(map(self._get_code_copy, cls.__bases__))
        duplicate = types.new_class(
            cls.__name__, bases, {"metaclass": type(cls)}, lambda namespace: namespace.update(body)
        )
        for name, member in members.items():
            self._assignments.append((partial(setattr, duplicate, name), member))
        return duplicate

    def _copy_function_cache(self, cached_function: Any) -> Callable[..., Any]:
        """Return a function that gives the copy of each result of a `functools.cache`."""
        results = gc.get_referents(cached_function)
        results += [result for part in results if type(part) is dict for result in part.values()]
        copies_by_id: dict[int, Any] = {}
        for result in results:
            self._assignments.append((partial(setitem, copies_by_id, id(result)), result))

        def call_cached_function(*arguments: Any, **keywords: Any) -> Any:
            result = cached_function(*arguments, **keywords)
            return copies_by_id.get(id(result), result)

        return call_cached_function

    def _get_cell_copy(self, cell: CellType) -> CellType:
        if id(cell) not in self._cells:
            self._cells[id(cell)] = CellType()
            if cell != CellType():  # It is not empty.
                assign = partial(setattr, self._cells[id(cell)], "cell_contents")
                self._assignments.append((assign, cell.cell_contents))
        return self._cells[id(cell)]

    def _get_namespace_copy(self, namespace: dict[str, Any]) -> dict[str, Any]:
        if id(namespace) not in self._modules:
            self._modules[id(namespace)] = ModuleType("")
            vars(self._modules[id(namespace)]).update(namespace)
        return vars(self._modules[id(namespace)])


def _set_state(instance: Any, state: Any) -> None:
    """Restore a pickled ``state`` as pickle does, without calling a proxy's ``__getattr__``."""
    if hasattr(type(instance), "__setstate__"):
        instance.__setstate__(state)
        return
    for attributes in state if type(state) is tuple else [state]:
        for name, value in (attributes or {}).items():
            object.__setattr__(instance, name, value)


class _ReferenceUnpickler(pickle.Unpickler):
    """Resolves each persistent id as an index into ``references``."""

    references: list[Any]

    def persistent_load(self, index: int, /) -> Any:
        return self.references[index]
