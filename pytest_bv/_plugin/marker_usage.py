"""Fails a test whose guard marker checked nothing, unless the marker is the project's own."""

from collections.abc import Collection
from typing import Any

import pytest

from .._errors import BVError
from .collection_tree import iter_leaves, requests_bv_fixture
from .markers import (
    GuardMarker,
    fail_test,
    parse_mark,
    parse_marker_name,
    read_markers,
    reject_misspelled_markers,
)
from .options import MARKER_DESCRIPTIONS
from .running_test import RUNNING_TEST_KEY

_REMEDY = "Call bv(model, X, y) or bv.check(result), or request bv_result."


def fail_on_unused_markers(
    item: pytest.Item, applied_markers: Collection[GuardMarker] | None
) -> None:
    """Fail ``item``, whose function has returned, if one of its guard markers checked nothing.

    ``applied_markers`` are the markers that checked a result, or None if the ``bv`` fixture was
    not set up. Without that fixture, a marker on a class or a module may serve its other tests.
    """
    if applied_markers is not None:
        reject_misspelled_markers(item)
        unused = [str(marker) for marker in read_markers(item) if marker not in applied_markers]
        if unused:
            fail_test(item, f"{', '.join(unused)} checked nothing. {_REMEDY}")
        return
    for node, mark in item.iter_markers_with_node():
        if mark.name not in MARKER_DESCRIPTIONS or _is_project_marker(item, mark):
            continue
        # If the test requests `bv`, then another fixture of that name has overridden the plugin's.
        if node is item or requests_bv_fixture(item):
            fail_test(item, f"{mark.name} checked nothing. {_REMEDY}")
        if not _may_contain_bv_test(node):
            cause = f"no test in {node.name} requests bv as an argument or with usefixtures"
            fail_test(item, f"{mark.name} checked nothing: {cause}. {_REMEDY}")


def _may_contain_bv_test(node: Any) -> bool:
    """Return whether a test under ``node``, deselected or not, may request the ``bv`` fixture.

    A collector that pytest did not expand may hold such a test.
    """
    return any(
        isinstance(leaf, pytest.Collector) or requests_bv_fixture(leaf)
        for leaf in iter_leaves(node)
    )


def _is_project_marker(item: pytest.Item, mark: pytest.Mark) -> bool:
    """Return whether ``mark`` on ``item`` is the project's own marker, with a guard marker's name.

    That requires the project to register the name. A project may also register the plugin's
    markers redundantly, so a mark is still a guard if it is a valid one and the test uses pytest-bv.
    """
    if mark.name == "bv_baseline" or not _is_registered_by_project(item.config, mark.name):
        return False
    try:
        parse_mark(mark)
    except BVError:
        return True
    return not _uses_pytest_bv(item)


def _is_registered_by_project(config: pytest.Config, name: str) -> bool:
    """Return whether the marker ``name`` has a registration other than the plugin's."""
    return any(
        parse_marker_name(registration) == name and registration != name + MARKER_DESCRIPTIONS[name]
        for registration in config.getini("markers")
    )


def _uses_pytest_bv(item: pytest.Item) -> bool:
    """Return whether ``item`` or its module uses pytest-bv, as observed in this run.

    The evidence is that the test ran an analysis, that a fixture value or a module variable is a
    pytest-bv object such as a result, or that a test in the module requests the ``bv`` fixture.
    """
    running_test = item.stash.get(RUNNING_TEST_KEY, None)
    if running_test is not None and running_test.has_run_analysis:
        return True
    module = item.getparent(pytest.Module)
    if module is None:
        return False
    values = [*getattr(item, "funcargs", {}).values(), *vars(module.obj).values()]
    if any(str(type(value).__module__).startswith("pytest_bv.") for value in values):
        return True
    return any(map(requests_bv_fixture, iter_leaves(module)))
