"""Take networks out of training mode, in which dropout would add to the variance."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .graph_copy import copy_graph
from .libraries import get_library
from .object_graph import walk_object_graph


@contextmanager
def use_evaluation_mode(fitted: Any, caller_objects: Any) -> Iterator[Any]:
    """Yield ``fitted`` with its networks in evaluation mode, and restore their mode on exit.

    If ``fitted`` shares a network with ``caller_objects``, which must not be written to, this
    yields a predictor with copies of the networks.
    """
    nodes = walk_object_graph(fitted)
    networks = [node.value for node in nodes if _get_training_layers([node.value])]
    if networks:
        caller_layers = _get_training_layers(n.value for n in walk_object_graph(caller_objects))
        if set(map(id, caller_layers)) & set(map(id, _get_training_layers(networks))):
            replacements: dict[int, Any] = {}
            networks = copy.deepcopy(networks, replacements)
            (fitted,) = copy_graph(nodes, replacements)
    # The flags are set directly, since a subclass may have a train method of its own.
    layers = _get_training_layers(networks)
    for layer in layers:
        layer.training = False
    try:
        yield fitted
    finally:
        for layer in layers:
            layer.training = True


def _get_training_layers(values: Iterable[Any]) -> list[Any]:
    """Return the layers that are in training mode, of those ``values`` that are networks."""
    return [layer for value in values for layer in get_library(value).get_training_layers(value)]
