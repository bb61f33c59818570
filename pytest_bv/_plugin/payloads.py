"""Serializes a test's results as a JSON attribute of its `TestReport`.

xdist sends reports from its workers to the controller, so results reach the main process in the
same way with and without it.
"""

import json
from pathlib import Path
from typing import TypedDict

import pytest

from .._baselines.schema import BaselineEntry
from .._reporting.records import DecompositionRecord, Record, get_guarded_decomposition
from .._reporting.summary import group_by_call
from .._reporting.text import escape_control_characters
from .options import PAYLOAD_ATTRIBUTE

#: A name and a value in ``user_properties``, which pytest writes to JUnit XML.
type _UserProperty = tuple[str, object]

#: The user properties that the plugin last added to an item.
_USER_PROPERTIES_KEY = pytest.StashKey[list[_UserProperty]]()


class BaselinePayload(TypedDict):
    """What a test did with its baselines.

    Attributes
    ----------
    module
        The test's module, from `to_portable_path`.
    test
        The test's key, from `get_test_key`.
    names
        The ``name=`` of each call that the test made, or None for an unnamed call.
    recorded
        The new entries, under ``--bv-update``.
    """

    module: str
    test: str
    names: list[str | None]
    recorded: list[BaselineEntry]


class Payload(TypedDict):
    """The records of a test's results, and its use of baselines if it has any."""

    results: list[Record]
    baseline: BaselinePayload | None


def get_test_key(item: pytest.Item) -> str:
    """Return the id of ``item`` within its module, which is its key in the baseline file.

    The node id is unsuitable, because xdist can append a group name to it.
    """
    chain = item.listchain()
    module_index = max(index for index, node in enumerate(chain) if isinstance(node, pytest.File))
    return "::".join(node.name for node in chain[module_index + 1 :])


def to_portable_path(path: Path, root: Path) -> str:
    """Return ``path`` in POSIX form, relative to ``root`` if it is inside it.

    The result is valid in the main process, even if an xdist worker has a different rootdir.
    """
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def resolve_portable_path(portable_path: str, root: Path) -> Path:
    """Return the location in this process, whose rootdir is ``root``, of ``portable_path``."""
    # Without an ini file, a worker's rootdir can be the parent of its copy of the project.
    if portable_path.startswith(f"{root.name}/") and not (root / root.name).exists():
        return root.parent / portable_path
    return root / portable_path


def build_baseline_payload(
    item: pytest.Item, names: list[str | None], recorded: list[BaselineEntry]
) -> BaselinePayload:
    """Return the payload of ``item``, which made the calls ``names`` and ``recorded`` entries."""
    module = to_portable_path(item.path, item.config.rootpath)
    return {"module": module, "test": get_test_key(item), "names": names, "recorded": recorded}


def attach_payload(
    item: pytest.Item,
    report: pytest.TestReport,
    results: list[Record],
    baseline: BaselinePayload | None,
) -> None:
    """Store ``results`` and ``baseline`` on ``report``, and add the figures as user properties."""
    # A string holds no type that xdist or another plugin could fail to serialize.
    setattr(report, PAYLOAD_ATTRIBUTE, json.dumps(Payload(results=results, baseline=baseline)))
    # User properties accumulate over reruns and subtests, so the plugin's earlier ones are removed.
    stale_ids = set(map(id, item.stash.get(_USER_PROPERTIES_KEY, [])))
    other_properties = [pair for pair in item.user_properties if id(pair) not in stale_ids]
    new_properties = _build_user_properties(results)
    item.user_properties[:] = [*other_properties, *new_properties]
    report.user_properties[:] = item.user_properties
    item.stash[_USER_PROPERTIES_KEY] = new_properties


def read_payload(report: pytest.TestReport) -> Payload | None:
    """Return the payload that `attach_payload` stored on ``report``, or None."""
    content = getattr(report, PAYLOAD_ATTRIBUTE, None)
    return None if content is None else json.loads(content)


def _build_user_properties(results: list[Record]) -> list[_UserProperty]:
    """Return ``bv.[call.][loss.]term`` properties for the guarded decompositions in ``results``.

    A call is identified by its name, or else by its number if the test made several calls. The
    call's first loss is omitted from the property names.
    """
    calls: list[list[DecompositionRecord]] = []
    for records in group_by_call(results):
        decompositions = list(filter(None, map(get_guarded_decomposition, records)))
        if decompositions:
            calls.append(decompositions)
    call_names = {decompositions[0]["name"] for decompositions in calls}

    properties: list[_UserProperty] = []
    for call_number, (primary, *secondaries) in enumerate(calls, start=1):
        label = primary["name"]
        if not label and len(calls) > 1:
            label = f"#{call_number}" if str(call_number) in call_names else str(call_number)
        prefix = f"bv.{escape_control_characters(label)}." if label else "bv."
        properties += _build_term_properties(prefix, primary)
        properties += [(f"{prefix}loss", primary["loss"]), (f"{prefix}n_fits", primary["n_fits"])]
        for secondary in secondaries:
            loss_prefix = f"{prefix}{escape_control_characters(secondary['loss'])}."
            properties += _build_term_properties(loss_prefix, secondary)
    return properties


def _build_term_properties(prefix: str, decomposition: DecompositionRecord) -> list[_UserProperty]:
    """Return a property for each term of ``decomposition``, named ``prefix`` and the term."""
    return [(prefix + term, figure["estimate"]) for term, figure in decomposition["terms"].items()]
