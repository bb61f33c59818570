"""Validation of a parsed baseline file against the annotations in `schema`.

Each function raises `ValueError` with the path of the invalid value.
"""

import functools
import json
import sys
from collections.abc import Mapping
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from .._types import TERMS
from .entries import build_call_keys
from .schema import BaselineEntry, Document, EntriesByTest, SubsetEntry, TermEntry
from .serialization import deserialize_bounds, unpack_array

_TYPE_DESCRIPTIONS = {
    str: "a string",
    int: "an integer",
    float: "a finite number",
    list: "a list",
    dict: "an object",
}
#: The maximum number of characters of an invalid value that an error shows.
_MAX_SHOWN_LENGTH = 30


def validate_document(document: Any) -> EntriesByTest:
    """Return the entries of ``document``, which is the parsed JSON of a file in this format."""
    check_structure(document, Document, "")
    entries_by_test: EntriesByTest = document["tests"]
    for test, entries in entries_by_test.items():
        if len(set(build_call_keys(entry["name"] for entry in entries))) < len(entries):
            raise ValueError(f"tests.{test} has two entries with the same name")
        for index, entry in enumerate(entries):
            _check_entry(entry, f"tests.{test}[{index}]")
    return entries_by_test


def check_structure(value: Any, annotation: Any, path: str) -> None:
    """Check that the JSON ``value`` at ``path`` has the type ``annotation``."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        check_structure(value, annotation.__value__, path)
    elif origin is Union:
        # Every union in the schema is `X | None`.
        if value is not None:
            check_structure(value, arguments[0], path)
    elif origin is Annotated:
        check_structure(value, arguments[0], path)
        _check_constraint(value, arguments[1], path)
    elif origin is Literal:
        if value not in arguments:
            raise _build_error(path, " or ".join(map(json.dumps, arguments)), value)
    elif is_typeddict(annotation):
        _check_fields(value, annotation, path)
    elif origin is list:
        _check_type(value, list, path)
        for index, item in enumerate(value):
            check_structure(item, arguments[0], f"{path}[{index}]")
    elif origin is dict:
        _check_type(value, dict, path)
        for key, item in value.items():
            check_structure(key, arguments[0], f"each key of {path}")
            check_structure(item, arguments[1], f"{path}.{key}")
    else:
        _check_type(value, annotation, path)


def _check_type(value: Any, expected_type: type, path: str) -> None:
    if expected_type is float:
        is_valid = type(value) in (int, float) and abs(value) <= sys.float_info.max
    else:
        is_valid = type(value) is expected_type
    if not is_valid:
        raise _build_error(path, _TYPE_DESCRIPTIONS[expected_type], value)


def _check_constraint(value: Any, constraint: str | int, path: str) -> None:
    """Check ``value`` against ``constraint``: "packed", "non-negative" or a length."""
    if constraint == "packed":
        try:
            unpack_array(value)
        except ValueError:
            raise _build_error(path, "an array as it was recorded", value) from None
    elif constraint == "non-negative":
        if value < 0:
            raise _build_error(path, "at least 0", value)
    elif len(value) != constraint:
        raise _build_error(path, f"a list of {constraint} numbers", value)


def _check_fields(value: Any, typed_dict: Any, path: str) -> None:
    """Check that ``value`` has the required keys of ``typed_dict``, no others, and valid values."""
    _check_type(value, dict, path)
    annotations = _get_field_annotations(typed_dict)
    prefix = f"{path}." if path else ""
    for key, annotation in annotations.items():
        if key in value:
            check_structure(value[key], annotation, prefix + key)
        elif key in typed_dict.__required_keys__:
            raise ValueError(f"{prefix}{key} is missing")
    for key in value:
        if key not in annotations:
            raise ValueError(f"{prefix}{key} is an unknown key")


@functools.cache
def _get_field_annotations(typed_dict: Any) -> dict[str, Any]:
    """Return the annotation of each key of ``typed_dict``, without `NotRequired`."""
    return {
        key: get_args(annotation)[0] if key in typed_dict.__optional_keys__ else annotation
        for key, annotation in get_type_hints(typed_dict, include_extras=True).items()
    }


def _build_error(path: str, requirement: str, value: Any) -> ValueError:
    text = json.dumps(value)
    if len(text) > _MAX_SHOWN_LENGTH:
        text = f"{text[:_MAX_SHOWN_LENGTH]}..."
    return ValueError(f"{path or 'the document'} must be {requirement}, got {text}")


def _check_entry(entry: BaselineEntry, path: str) -> None:
    """Check the relations between the values of ``entry``, whose types are valid."""
    _check_terms(entry, path)
    subsets = entry["subsets"] or []
    if len({(subset["per"], subset["label"]) for subset in subsets}) < len(subsets):
        raise ValueError(f"{path}.subsets has two entries with the same label")
    for index, subset in enumerate(subsets):
        _check_terms(subset, f"{path}.subsets[{index}]")
    for index, other_entry in enumerate(entry.get("other_losses", [])):
        _check_entry(other_entry, f"{path}.other_losses[{index}]")


def _check_terms(entry: BaselineEntry | SubsetEntry, path: str) -> None:
    """Check that ``entry`` has the terms that were recorded, each within its bounds."""
    terms = entry["terms"]
    pairing = entry["pairing"]
    for term in terms:
        if term not in TERMS:
            raise ValueError(f"{path}.terms.{term} is an unknown term")
        if term not in pairing["estimates"]:
            raise ValueError(f"{path}.terms.{term} was not recorded")
    for term in (*pairing["estimates"], *_list_implied_terms(terms)):
        if term not in terms:
            raise ValueError(f"{path}.terms.{term} is missing")
    for term, term_entry in terms.items():
        low, high = deserialize_bounds(term_entry)
        if not low <= term_entry["estimate"] <= high:
            raise ValueError(
                f"{path}.terms.{term}.estimate must be between low={low:g} and high={high:g}, "
                f"got {term_entry['estimate']:g}"
            )
    for key, buckets in pairing["buckets"].items():
        bucket_counts = {len(unpack_array(packed)) for packed in buckets.values()}
        if buckets.keys() != terms.keys() or len(bucket_counts) != 1:
            raise ValueError(f"{path}.pairing.buckets.{key} must have equal arrays for all terms")


def _list_implied_terms(terms: Mapping[str, TermEntry]) -> tuple[str, ...]:
    """Return the terms that any recording of ``terms`` has. Unlabelled rows have only a variance."""
    if terms.keys() == {"variance"}:
        return ()
    if terms.keys() & {"bias", "variance"}:
        return ("bias", "variance", "total")
    return ("total",)
