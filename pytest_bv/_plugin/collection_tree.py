"""Queries on the tests that modules and classes collected, including deselected tests."""

from collections.abc import Iterator

import pytest

#: The children of a module or a class. A collector that pytest did not expand has no entry.
CHILDREN_KEY = pytest.StashKey[list[pytest.Item | pytest.Collector]]()


def iter_leaves(node: pytest.Item | pytest.Collector) -> Iterator[pytest.Item | pytest.Collector]:
    """Yield the tests under ``node``, and the collectors under it that pytest did not expand."""
    if CHILDREN_KEY not in node.stash:
        yield node
        return
    for child in node.stash[CHILDREN_KEY]:
        yield from iter_leaves(child)


def requests_bv_fixture(node: pytest.Item | pytest.Collector) -> bool:
    """Return whether ``bv`` is among the fixtures that pytest has resolved for ``node``."""
    return "bv" in getattr(node, "fixturenames", ())


def get_parametrized_items(item: pytest.Function) -> list[pytest.Function]:
    """Return the item of each parameter set of the function of ``item``, including ``item``."""
    siblings = item.parent.stash.get(CHILDREN_KEY, [item]) if item.parent else [item]
    return [
        sibling
        for sibling in siblings
        if isinstance(sibling, pytest.Function) and sibling.originalname == item.originalname
    ]
