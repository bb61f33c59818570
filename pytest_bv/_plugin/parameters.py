"""Matches a test whose id is positional, such as ``test[model0]``, with its own baseline entry.

A positional id moves to another parameter when the parameter list changes, so an entry stores a
checksum of its parameters. A parameter that is edited at the same position still matches, because
detecting the effect of such an edit is the purpose of a baseline.
"""

import re
from collections.abc import Collection
from typing import Any

import pytest

from .._analyses.measurement import ModelMetadata
from .._baselines.schema import BaselineEntry, ParameterFingerprint
from .._data.hashing import compute_checksum
from .collection_tree import get_parametrized_items

#: An item's parameters as they were before any test of its function could fit or mutate them.
_FINGERPRINT_KEY = pytest.StashKey[ParameterFingerprint]()


def has_positional_id(item: pytest.Function) -> bool:
    """Return whether pytest numbered a parameter in the id of ``item``.

    pytest appends an index to the argument name if a value has no id, and to ids that are equal.
    """
    if not hasattr(item, "callspec"):
        return False
    id_parts = {
        part for sibling in get_parametrized_items(item) for part in sibling.callspec.id.split("-")
    }
    duplicate_ids = [part.removesuffix("0") for part in id_parts if re.search(r"[^\d.]0$", part)]
    return any(
        re.search(rf"(^|-){re.escape(stem)}\d+(-|$)", item.callspec.id)
        for stem in (*item.callspec.params, *duplicate_ids)
    )


def get_parameter_signature(item: pytest.Function) -> ParameterFingerprint:
    """Return the types and the checksum of the parameters of ``item``.

    The first call computes them for every parameter set of the function, since the sets can share
    objects that a test mutates.
    """
    if _FINGERPRINT_KEY not in item.stash:
        siblings = get_parametrized_items(item)
        for sibling in {item, *siblings}:
            values = [value for _, value in sorted(sibling.callspec.params.items())]
            content = "\n".join(map(_describe_value, values))
            # A lone surrogate has no UTF-8 encoding.
            content = content.encode(errors="backslashreplace").decode()
            sibling.stash[_FINGERPRINT_KEY] = ParameterFingerprint(
                types=", ".join(type(value).__name__ for value in values),
                checksum=f"{compute_checksum([content]):08x}",
                among=len(siblings),
            )
    return item.stash[_FINGERPRINT_KEY]


def _describe_value(value: Any) -> str:
    """Return text that identifies the parameter ``value`` and contains no memory address.

    Baseline files store a checksum of this text, so its format must not change.
    """
    try:
        code = getattr(value, "__code__", None)
        if code is not None:
            closure_values = [cell.cell_contents for cell in value.__closure__ or ()]
            value = code.co_code, code.co_consts, code.co_names, value.__defaults__, closure_values
        elif repr(value) == object.__repr__(value):
            value = type(value).__name__, vars(value)
        return re.sub(r" at 0x[^>]*", "", repr(value))
    except Exception:
        return type(value).__name__


def matches_baseline_entry(
    item: pytest.Function,
    metadata: ModelMetadata,
    entry: BaselineEntry,
    others: Collection[BaselineEntry],
) -> bool:
    """Return whether ``entry`` was recorded for the parameter set of ``item``.

    ``metadata`` describes the model that the test fits, and ``others`` are the entries of the
    function's other parameter sets.
    """
    current = get_parameter_signature(item)
    recorded = entry.get("parameters")
    if recorded is None:
        # An entry written by release 0.1 identifies only its model.
        model = metadata.model_repr or metadata.model
        is_same_value = entry["model"] == model
        is_same_count = len(others) + 1 == current["among"]
        has_moved = any(other["model"] == model for other in others)
    else:
        is_same_value = recorded["checksum"] == current["checksum"]
        is_same_count = recorded["among"] == current["among"]
        has_moved = _has_moved(item, recorded, others)
    if is_same_value:
        return is_same_count or not has_moved
    return is_same_count and not has_moved


def _has_moved(
    item: pytest.Function, recorded: ParameterFingerprint, others: Collection[BaselineEntry]
) -> bool:
    """Return whether there is evidence that the parameter set of ``item`` has changed position.

    The evidence is that one of ``others`` holds its checksum, that a sibling now has the
    ``recorded`` checksum, or that its types have changed while it has siblings.
    """
    current = get_parameter_signature(item)
    other_checksums = {other["parameters"]["checksum"] for other in others if "parameters" in other}
    sibling_checksums = {
        get_parameter_signature(sibling)["checksum"]
        for sibling in get_parametrized_items(item)
        if sibling is not item
    }
    return (
        current["checksum"] in other_checksums
        or recorded["checksum"] in sibling_checksums
        or (recorded["types"] != current["types"] and current["among"] > 1)
    )
