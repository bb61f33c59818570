"""Identifiers of the terms, classes and slices that a check or a note refers to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

from .._statistics.estimates import Estimate
from .._statistics.evaluation_set import ColumnLabel


@dataclass(frozen=True)
class TermDescriptor:
    """A term, with the context that determines how it is displayed.

    Attributes
    ----------
    name
        One of `TERMS`, "churn" or "instability".
    split
        How the loss decomposes: "exact", "effect" or "total".
    measured_terms
        The names of all terms measured with this one. The bias includes the noise unless "noise"
        is among them.
    total
        The total loss, or 0 if it was not measured. It gives the scale of a term near 0.
    """

    name: str
    split: str
    measured_terms: tuple[str, ...]
    total: float

    @classmethod
    def from_estimates(cls, name: str, split: str, estimates: Mapping[str, Estimate]) -> Self:
        """Describe the term ``name``, given the ``estimates`` of all terms on the same rows."""
        total = float(estimates["total"].value) if "total" in estimates else 0.0
        return cls(name, split, tuple(estimates), total)


@dataclass(frozen=True)
class SubsetDescriptor:
    """A class or a slice, as ``per`` says, with its number of measured rows."""

    per: str
    label: Hashable
    row_count: int


def format_label(label: Hashable, quote: bool = False) -> str:
    """Convert a class or slice ``label`` to text that is independent of its column's dtype.

    With ``quote``, a string label is put in quotes. Baseline files use the quoted form as a key,
    so a change to it is a change to their format.
    """
    if isinstance(label, ColumnLabel):
        return f"{label.column}={format_label(label.label, quote)}"
    if label is None:
        return "(missing)"
    if isinstance(label, float) and label.is_integer():
        # One missing value converts an integer column to floats.
        return str(int(label))
    if quote and isinstance(label, str):
        return repr(str(label))
    return str(label)
