"""The numbers that a model holds at one moment, to see which of them a fit changes."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ..._data.hashing import compute_checksum
from ..._types import Array
from ..estimators import get_constructor_defaults, has_method
from ..libraries import get_library
from ..object_graph import FLOAT_TYPES, Node, get_container_length, walk_object_graph
from ..tags import is_supervised

#: The most numbers that are read from one array.
_MAX_SAMPLE_SIZE = 100_000


class ValueSnapshot:
    """The state of one `Node` when it was visited.

    Attributes
    ----------
    shapes, digest, has_nan
        These describe its floats, if it is a float, a table of them, an array or a network.
    is_informative
        Whether the floats look learned or drawn, as zeros, ones and round numbers do not.
    path
        A hash of the keys that lead to it, which matches it with a replacement in a later snapshot.
    length
        The number of entries, if it is a container.
    trial_count
        The number of trials, if it is the study of a hyperparameter search.
    """

    def __init__(self, node: Node, parent: ValueSnapshot | None) -> None:
        self.node = node
        self.value = node.value
        self.parent = parent
        self.path: int = hash((parent.path if parent else None, node.key))
        self.is_float = issubclass(type(node.value), FLOAT_TYPES)
        # Unrelated variables may hold one float object, so a float is identified by its owner.
        self.identity = (id(parent.value), node.key) if self.is_float and parent else id(node.value)
        self.length = get_container_length(node.value)
        self.trial_count = get_library(node.value).count_trials(node.value)
        arrays = self._get_arrays()
        self.shapes = tuple(array.shape for array in arrays)
        arrays = [array for array in arrays if array.size]
        samples = [array.flat[:: array.size // _MAX_SAMPLE_SIZE + 1] for array in arrays]
        self.digest = compute_checksum(*samples) if samples else 0
        self.has_nan = any(np.isnan(sample).any() for sample in samples)
        self.is_informative = bool(node.floats) or any(map(self._looks_learned, samples))

    @property
    def is_network(self) -> bool:
        return get_library(self.value).is_network(self.value)

    @property
    def is_model(self) -> bool:
        return has_method(self.value, "predict") or self.is_network

    def iter_ancestors(self) -> Iterator[ValueSnapshot]:
        """Yield this value, then each value on the shortest path to a root."""
        ancestor: ValueSnapshot | None = self
        while ancestor is not None:
            yield ancestor
            ancestor = ancestor.parent

    def get_owners(self) -> list[ValueSnapshot]:
        """Return the models that hold this value, or are this value, the innermost first."""
        return [
            ancestor
            for ancestor in self.iter_ancestors()
            if ancestor.is_model or has_method(ancestor.value, "fit")
        ]

    def describe(self, owners: list[ValueSnapshot]) -> str:
        """Return the class name of the first of ``owners``, or else the name of the variable."""
        if owners:
            return type(owners[0].value).__name__
        keys = [ancestor.node.key for ancestor in self.iter_ancestors()]
        names = [key for key in keys[::-1] if isinstance(key, str) and not key.startswith("__")]
        return f"variable ({names[0]})" if names else "argument"

    def has_new_trials(self) -> bool:
        """Return whether this is a study whose number of trials has changed since the visit."""
        return get_library(self.value).count_trials(self.value) != self.trial_count

    def is_prediction_head(self, width: int) -> bool:
        """Return whether this is a trained network whose last layer has at most ``width`` outputs."""
        # A loss and a normalization have weights too, but no matrix.
        has_layers = self.is_network and any(len(shape) > 1 for shape in self.shapes)
        return has_layers and self.is_informative and (*self.shapes[-1], 1)[0] <= width

    def _get_arrays(self) -> list[Array]:
        if self.is_float or self.node.floats:
            return [np.array(self.node.floats or [self.value])]
        if issubclass(type(self.value), np.ndarray):
            return [np.asarray(self.value)] if self.value.dtype.kind == "f" else []
        library = get_library(self.value)
        return library.get_weights(self.value) if library.has_weights(self.value) else []

    def _looks_learned(self, numbers: Array) -> bool:
        """Return whether ``numbers`` have three distinct values, or are few and not round."""
        if numbers.size >= 3:
            return bool(((numbers > numbers.min()) & (numbers < numbers.max())).any())
        if self.is_float and self.parent is not None:
            # A float in a short container, or a constructor's argument, is a setting.
            parameter_names = get_constructor_defaults(self.parent.value)
            if self.parent.length or self.node.key in parameter_names:
                return False
        return not all(map(_is_round_number, numbers))


class Snapshot:
    """A `ValueSnapshot` of each object that ``roots`` reach."""

    def __init__(self, *roots: Any) -> None:
        self.nodes = walk_object_graph(*roots)
        self._values: dict[Node | None, ValueSnapshot] = {}
        self._descendants: dict[ValueSnapshot, list[ValueSnapshot]] = defaultdict(list)
        for node in self.nodes:
            value = ValueSnapshot(node, self._values.get(node.parent))
            self._values[node] = value
            if value.shapes:
                for ancestor in value.iter_ancestors():
                    self._descendants[ancestor].append(value)
        self._values_by_identity = {value.identity: value for value in self}
        self._digests = {
            (key, value.digest) for value in self for key in (value.identity, value.path)
        }
        self._object_ids = {id(item) for node in self.nodes for item in (node.value, *node.floats)}

    def __iter__(self) -> Iterator[ValueSnapshot]:
        return iter(self._values.values())

    def contains(self, value: Any) -> bool:
        """Return whether the object ``value`` itself was reached."""
        return id(value) in self._object_ids

    def has_equal(self, value: ValueSnapshot) -> bool:
        """Return whether the same object, or one at the same path, had the floats of ``value``."""
        if (value.identity, value.digest) in self._digests:
            return True
        return bool(value.shapes) and (value.path, value.digest) in self._digests

    def has_grown(self, earlier_value: ValueSnapshot) -> bool:
        """Return whether the container ``earlier_value`` has more entries in this snapshot."""
        value = self._values_by_identity.get(earlier_value.identity)
        return value is not None and value.length > earlier_value.length

    def get_numeric_descendants(self, value: ValueSnapshot) -> list[ValueSnapshot]:
        """Return the values with floats that ``value`` holds, including itself."""
        return self._descendants.get(value, [])

    def find_new_values(self, earlier: Snapshot) -> list[ValueSnapshot]:
        """Return the values with floats, and the models, that ``earlier`` did not have."""
        return [
            value
            for value in self
            if (value.shapes or value.is_model) and not earlier.has_equal(value)
            if not (value.is_float and earlier.contains(value.value))
        ]

    def find_altered_values(self, later: Snapshot) -> list[ValueSnapshot]:
        """Return the values whose floats were changed, dropped or appended to by ``later``."""
        return [
            value
            for value in self
            if value.shapes
            if not later.has_equal(value) or (value.parent and later.has_grown(value.parent))
        ]

    def is_trained(self, value: ValueSnapshot) -> bool:
        """Return whether ``value`` is a model that can predict from labels that it has learned."""
        model = value.value
        if not is_supervised(model):
            return False
        can_learn = value.is_network or hasattr(model, "fit")
        if can_learn and any(part.is_informative for part in self.get_numeric_descendants(value)):
            return True
        return get_library(model).is_fitted(model)

    def get_architecture(self, value: ValueSnapshot) -> object:
        """Return what a network, a state dict or a trained model shares with its copies, or None."""
        if value.is_network:
            return value.shapes
        descendants = self.get_numeric_descendants(value)
        if not descendants:
            return None
        if issubclass(type(value.value), dict):
            is_state_dict = all(has_method(item, "detach") for item in value.value.values())
            return tuple(part.shapes[0] for part in descendants) if is_state_dict else None
        is_predictor = self.is_trained(value) and not hasattr(value.value, "transform")
        return type(value.value) if is_predictor else None


def _is_round_number(number: Any) -> bool:
    """Return whether a person might have written ``number``, as 0.05, 1e-8 or 1 / 3."""
    if not np.isfinite(number):
        return True
    short_forms = (float(f"{number:.4g}"), Fraction(float(number)).limit_denominator(100))
    return any(type(number)(float(short_form)) == number for short_form in short_forms)
