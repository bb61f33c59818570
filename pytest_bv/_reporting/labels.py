"""The display names of terms, classes and slices."""

from collections.abc import Collection, Hashable, Mapping

from .._checks.labels import format_label
from .text import join_truncated

#: The maximum number of classes or slices that one sentence lists.
_MAX_LISTED_SUBSETS = 10
#: The display names of the terms of a loss that is split by effect, where they differ.
_EFFECT_TERM_LABELS = {"bias": "bias + noise", "variance": "variance effect"}


def get_term_label(term: str, measured_terms: Collection[str], split: str = "exact") -> str:
    """Return the display name of ``term``, for a loss whose ``split`` is as in `LossRecord`.

    The bias includes the noise unless "noise" is among ``measured_terms``.
    """
    if split == "effect":
        return _EFFECT_TERM_LABELS.get(term, term)
    if term != "bias":
        return term
    return "bias²" if "noise" in measured_terms else "bias² + noise"


def format_row_count(row_count: int) -> str:
    """Format ``row_count`` with its noun: "1 row" or "1,200 rows"."""
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def format_subset(per: str, label: Hashable, row_count: int) -> str:
    """Format a class or a slice, as ``per`` says, with its size: "slice 'north' (20 rows)"."""
    return f"{per} {format_label(label, quote=True)} ({format_row_count(row_count)})"


def format_subset_list(per: str, row_counts: Mapping[Hashable, int]) -> str:
    """List the first classes or slices in ``row_counts`` with their sizes, and count the rest."""
    subsets = [format_subset(per, label, row_count) for label, row_count in row_counts.items()]
    return join_truncated(subsets, _MAX_LISTED_SUBSETS)
