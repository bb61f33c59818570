"""Parses a test's pytest marks into guard markers, and reports misuse of them."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import pytest

from .._errors import BVError, format_suggestion
from .._guards.markers import BaselineMarker, LimitMarker, StabilityMarker, get_marker_loss_name
from .options import MARKER_DESCRIPTIONS

type GuardMarker = LimitMarker | BaselineMarker
#: The markers that apply to one test: its limits, then its baseline markers by loss name.
type GuardMarkers = tuple[GuardMarker, ...]

#: The `difflib` similarity ratio from which an unregistered name counts as a misspelled marker.
_MIN_MISSPELLING_SIMILARITY = 0.7


def read_markers(item: pytest.Item) -> GuardMarkers:
    """Return the guard markers that apply to ``item``, or fail the test if one is invalid.

    Among markers with the same override key, only the most specific apply. Several that are
    equally specific all apply.
    """
    markers_by_key: dict[tuple[object, ...], list[GuardMarker]] = {}
    for marks in _iter_marks_by_specificity(item):
        overridden_keys = set(markers_by_key)
        for mark in marks:
            if mark.name not in MARKER_DESCRIPTIONS:
                continue
            try:
                marker = parse_mark(mark)
            except BVError as error:
                fail_test(item, f"{mark.name}: {error}")
            key = _get_override_key(mark.name, marker)
            if key not in overridden_keys and marker not in markers_by_key.get(key, []):
                markers_by_key.setdefault(key, []).append(marker)

    markers = [marker for group in markers_by_key.values() for marker in group]
    limits = [marker for marker in markers if isinstance(marker, LimitMarker)]
    baseline_markers = [marker for marker in markers if isinstance(marker, BaselineMarker)]
    if len(baseline_markers) > len(set(map(get_marker_loss_name, baseline_markers))):
        fail_test(
            item, "bv_baseline is given twice. Keep one for each loss, with all its terms in it."
        )
    baseline_markers.sort(key=lambda marker: get_marker_loss_name(marker) or "")
    return (*limits, *baseline_markers)


def parse_mark(mark: pytest.Mark) -> GuardMarker:
    """Return the guard marker for ``mark``, or raise `BVError` if its arguments are invalid."""
    if mark.name == "bv_baseline":
        return _build_marker(BaselineMarker, mark, "bv_baseline(rel=0.1)")
    example = f"{mark.name}(0.05)"
    if mark.name == "max_churn":
        return _build_marker(StabilityMarker.from_max_churn, mark, example)
    if mark.name == "max_instability":
        return _build_marker(StabilityMarker.from_max_instability, mark, example)
    if len(mark.args) > 1:
        raise BVError(f"only the limit is positional, as in {mark.name}(0.05, relative=True).")
    term = mark.name.removeprefix("max_")
    return _build_marker(partial(LimitMarker, term), mark, example)


def reject_misspelled_markers(item: pytest.Item) -> None:
    """Fail ``item``, which uses ``bv``, if an unregistered marker resembles a guard marker."""
    mark_names = {mark.name for mark in item.iter_markers()}
    registered_names = set(map(parse_marker_name, item.config.getini("markers")))
    for name in sorted(mark_names - registered_names):
        has_guard_prefix = name.lower().startswith(("max_", "bv_"))
        cutoff = 0 if has_guard_prefix else _MIN_MISSPELLING_SIMILARITY
        matches = difflib.get_close_matches(name.lower(), MARKER_DESCRIPTIONS, n=1, cutoff=cutoff)
        if matches:
            remedy = f"Maybe you meant {matches[0]!r}. If it is your own, register it."
            fail_test(item, f"there is no marker {name!r}. {remedy}")


def parse_marker_name(registration: str) -> str:
    """Return the marker name in ``registration``, a line of the ini key ``markers``."""
    return re.split("[:(]", registration)[0].strip()


def fail_test(item: pytest.Item, message: str) -> NoReturn:
    """Fail ``item`` with ``message``, without a traceback or a chained exception."""
    raise pytest.fail.Exception(f"{item.nodeid}: {message}", pytrace=False) from None


def _get_override_key(mark_name: str, marker: GuardMarker) -> tuple[object, ...]:
    """Return the key that a more specific marker must share to override ``marker``."""
    key = (mark_name, get_marker_loss_name(marker))
    if isinstance(marker, LimitMarker):
        return (*key, marker.per, getattr(marker, "quantile", None))
    return key


def _iter_marks_by_specificity(item: pytest.Item) -> Iterator[list[pytest.Mark]]:
    """Yield the marks of ``item`` in lists of equal specificity, the most specific first.

    ``iter_markers`` has another order: a function's marks precede those of its parameters, and a
    base class's precede those of its subclass.
    """
    for node in reversed(item.listchain()):
        if isinstance(node, pytest.Class):
            declarations = [vars(base).get("pytestmark", []) for base in node.obj.__mro__]
        else:
            declarations = [getattr(getattr(node, "callspec", None), "marks", [])]
        for declaration in (*declarations, node.own_markers):
            marks = declaration if isinstance(declaration, list | tuple) else [declaration]
            # A `pytestmark` attribute can hold MarkDecorator objects, which wrap the mark.
            yield [getattr(mark, "mark", mark) for mark in marks]


def _build_marker(
    constructor: Callable[..., GuardMarker], mark: pytest.Mark, example: str
) -> GuardMarker:
    """Call ``constructor`` with the arguments of ``mark``. A usage error quotes ``example``."""
    signature = inspect.signature(constructor)
    unknown_keywords = mark.kwargs.keys() - signature.parameters.keys()
    if unknown_keywords:
        keyword = min(unknown_keywords)
        remedy = format_suggestion(keyword, signature.parameters)
        remedy = remedy or f" It takes {', '.join(signature.parameters)}."
        raise BVError(f"there is no keyword {keyword!r}.{remedy}")
    try:
        signature.bind(*mark.args, **mark.kwargs)
    except TypeError as error:
        raise BVError(f"{error}. Write it as {example}.") from None
    return constructor(*mark.args, **mark.kwargs)
