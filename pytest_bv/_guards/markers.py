"""The validated arguments of the guard markers.

Importing this module loads no scientific library. Only a marker with ``loss=`` does.
"""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from .._errors import BVError, check_choice, check_integer, check_non_negative, check_probability
from .._types import DEFAULT_INSTABILITY_QUANTILE, TERMS

_DEFAULT_BASELINE_TERMS = ("bias", "variance", "total")

#: A tolerance for all terms, or one for each of some terms. A marker converts a mapping to a
#: tuple of its items, so that the marker is hashable.
type Tolerance = float | Mapping[str, float] | tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class LimitMarker:
    """A marker such as ``max_variance``, which sets an upper ``limit`` on ``term``.

    Attributes
    ----------
    relative
        Whether ``limit`` is a multiple of the loss of the best constant prediction.
    per
        "class" or "slice" to apply the limit to each of those, or None for all rows together.
    min_rows
        Classes or slices with fewer measured rows are excluded.
    loss
        The loss as the user gave it, or None for the call's first loss.
    """

    term: str
    limit: float
    relative: bool = False
    per: str | None = None
    min_rows: int | None = None
    loss: object = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", check_non_negative("the limit", self.limit))
        if not isinstance(self.relative, bool):
            raise BVError(f"relative must be True or False, got {self.relative!r}.")
        _validate_shared_keywords(self)
        if self.min_rows is not None and self.per is None:
            raise BVError(
                f"min_rows={self.min_rows} excludes small classes or slices, so it needs per=."
            )
        if self.term == "noise" and self.per == "class":
            raise BVError(
                "per='class' has no noise term, because the bias of a class includes its noise. "
                "Use max_bias(per='class')."
            )

    def __str__(self) -> str:
        arguments = [f"{self.limit:.12g}"]
        if self.relative:
            arguments.append("relative=True")
        arguments += _format_shared_keywords(self)
        return f"max_{self.term}({', '.join(arguments)})"


@dataclass(frozen=True)
class StabilityMarker(LimitMarker):
    """A limit on "churn", or on "instability" at a ``quantile`` of the rows."""

    quantile: float | None = None

    @classmethod
    def from_max_churn(
        cls, limit: float, *, per: str | None = None, min_rows: int | None = None
    ) -> Self:
        """Validate the arguments of ``max_churn``, whose ``limit`` is a fraction of the rows."""
        if check_non_negative("the limit", limit) >= 1:
            raise BVError(
                f"the limit must be a fraction of the rows, such as 0.05 for 5%, got {limit!r}."
            )
        return cls("churn", limit, per=per, min_rows=min_rows)

    @classmethod
    def from_max_instability(
        cls, limit: float, *, quantile: float = DEFAULT_INSTABILITY_QUANTILE
    ) -> Self:
        """Validate the arguments of ``max_instability``, whose ``limit`` is a standard deviation."""
        return cls("instability", limit, quantile=check_probability("quantile", quantile))

    def __str__(self) -> str:
        if self.quantile in (None, DEFAULT_INSTABILITY_QUANTILE):
            return super().__str__()
        return f"max_instability({self.limit:.12g}, quantile={self.quantile:.12g})"


@dataclass(frozen=True)
class BaselineMarker:
    """The ``bv_baseline`` marker, which limits the increase of ``terms`` over a recording.

    The tolerance of a term is ``rel`` times its recorded value, or ``abs`` if that is larger. A
    term that ``rel`` omits has its default. The tolerance applies to all rows, to each slice and,
    with ``per="class"``, to each class. ``min_rows`` and ``loss`` are as in `LimitMarker`.
    """

    rel: Tolerance | None = None
    abs: Tolerance = 0.0
    terms: tuple[str, ...] = _DEFAULT_BASELINE_TERMS
    per: str | None = None
    min_rows: int | None = None
    loss: object = None

    def __post_init__(self) -> None:
        _validate_shared_keywords(self)
        object.__setattr__(self, "terms", _parse_terms(self.terms))
        if self.rel is not None:
            object.__setattr__(self, "rel", _parse_tolerance("rel", self.rel, self.terms))
        object.__setattr__(self, "abs", _parse_tolerance("abs", self.abs, self.terms))

    def get_relative_tolerance(self, term: str) -> float | None:
        """Return the ``rel`` of ``term``, or None if it has the default."""
        return None if self.rel is None else _get_term_tolerance(self.rel, term)

    def get_absolute_tolerance(self, term: str) -> float:
        """Return the ``abs`` of ``term``."""
        return _get_term_tolerance(self.abs, term) or 0.0

    def replace_terms(self, terms: tuple[str, ...]) -> BaselineMarker:
        """Return a copy that guards ``terms``, and keeps the tolerances as the user wrote them."""
        marker = copy.copy(self)
        object.__setattr__(marker, "terms", terms)
        return marker

    def restrict_default_terms(self, measured_terms: Collection[str]) -> BaselineMarker:
        """Return this marker without the default terms that are not in ``measured_terms``.

        Other selections of terms are kept whole, so that a term that can't be measured is an error.
        """
        if self.terms != _DEFAULT_BASELINE_TERMS:
            return self
        return self.replace_terms(tuple(term for term in self.terms if term in measured_terms))

    def __str__(self) -> str:
        arguments = []
        if self.rel is not None:
            arguments.append(f"rel={_format_tolerance(self.rel)}")
        if self.abs:
            arguments.append(f"abs={_format_tolerance(self.abs)}")
        arguments += _format_shared_keywords(self)
        return f"bv_baseline({', '.join(arguments)})"


def get_marker_loss_name(marker: LimitMarker | BaselineMarker) -> str | None:
    """Return the name that results use for ``marker.loss``, or None if the marker sets no loss."""
    if marker.loss is None:
        return None
    from .._inputs.losses import get_loss_name

    try:
        return get_loss_name(marker.loss)
    except BVError:
        if not isinstance(marker.loss, str):
            raise
        return marker.loss  # It may be the name of one of the call's scorers.


def _parse_terms(terms: object) -> tuple[str, ...]:
    """Validate a term name or a collection of them, and return the names in display order."""
    if isinstance(terms, str):
        terms = (terms,)
    if not isinstance(terms, tuple | list | set) or not terms:
        raise BVError(f"terms must name one or more of {TERMS}, got {terms!r}.")
    names = {check_choice("each of terms", term, TERMS) for term in terms}
    return tuple(term for term in TERMS if term in names)


def _parse_tolerance(name: str, tolerance: Tolerance, terms: tuple[str, ...]) -> Tolerance:
    """Validate the argument ``name``: a number, or a mapping from some of ``terms`` to numbers."""
    if not isinstance(tolerance, Mapping):
        return check_non_negative(name, tolerance)
    for term in tolerance:
        if check_choice(f"each key of {name}", term, TERMS) not in terms:
            raise BVError(
                f"{name} has a tolerance for {term!r}, which terms={terms!r} doesn't guard. "
                "Add it to terms, or remove the tolerance."
            )
    return tuple(
        (term, check_non_negative(f"{name}[{term!r}]", tolerance[term]))
        for term in TERMS
        if term in tolerance
    )


def _get_term_tolerance(tolerance: Tolerance, term: str) -> float | None:
    return tolerance if isinstance(tolerance, float | int) else dict(tolerance).get(term)


def _format_tolerance(tolerance: Tolerance) -> str:
    if isinstance(tolerance, float | int):
        return f"{tolerance:g}"
    items = [f"{term!r}: {value:g}" for term, value in dict(tolerance).items()]
    return f"{{{', '.join(items)}}}"


def _validate_shared_keywords(marker: LimitMarker | BaselineMarker) -> None:
    """Raise `BVError` if the ``loss``, ``per`` or ``min_rows`` of ``marker`` is invalid."""
    get_marker_loss_name(marker)
    if marker.per is not None:
        check_choice("per", marker.per, ("class", "slice"))
    if marker.min_rows is not None:
        object.__setattr__(marker, "min_rows", check_integer("min_rows", marker.min_rows, 1))


def _format_shared_keywords(marker: LimitMarker | BaselineMarker) -> list[str]:
    """Return "name=value" for those of ``per``, ``min_rows`` and ``loss`` that are not None."""
    loss_name = marker.loss if isinstance(marker.loss, str) else get_marker_loss_name(marker)
    keywords = {"per": marker.per, "min_rows": marker.min_rows, "loss": loss_name}
    return [f"{name}={value!r}" for name, value in keywords.items() if value is not None]
