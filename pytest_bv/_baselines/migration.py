"""Conversion of format 1, which versions 0.1.0 and 0.2.0 wrote, to the current format.

No other module knows of those versions. What they didn't record becomes None.
"""

from typing import Any, NotRequired, TypedDict

import numpy as np

from .schema import (
    FORMAT_VERSION,
    BaselineEntry,
    Count,
    Distances,
    Document,
    LookEntry,
    LookTermEntry,
    PairingEntry,
    ParameterFingerprint,
    SubsetEntry,
    TermEntry,
)
from .serialization import pack_fit_errors
from .validation import check_structure

#: Twice the largest relative error of a value with four significant digits.
_ROUNDING_TOLERANCE = 1e-3


class _OpeningTerm(TypedDict):
    """A term after the initial fits. Version 0.1.0 wrote no ``unseen``, the rare-event margin."""

    estimate: float
    errors: dict[str, list[float]]
    unseen: NotRequired[Distances]


class _Subset(TypedDict):
    """A class or a slice. ``data`` is a checksum of the labels of all the measured rows."""

    per: str
    label: str
    n_rows: Count
    terms: dict[str, TermEntry]
    data: str
    opening: dict[str, _OpeningTerm]


class _Entry(TypedDict):
    """The baseline of one call. Version 0.1.0 wrote none of the optional keys."""

    name: str | None
    model: str
    loss: str
    method: str
    data: str
    seed: int | None
    n_fits: Count
    n_train: Count | None
    terms: dict[str, TermEntry]
    opening: dict[str, _OpeningTerm]
    estimator: NotRequired[int]
    subsets: NotRequired[list[_Subset]]
    other_losses: NotRequired[list[_Entry]]
    parameters: NotRequired[ParameterFingerprint]


class _Document(TypedDict):
    format: int
    tests: dict[str, list[_Entry]]


def migrate_format_1(document: Any) -> Document:
    """Return the parsed format-1 ``document`` in the current format, or raise `ValueError`."""
    check_structure(document, _Document, "")
    tests = {
        test: [_migrate_entry(entry) for entry in entries]
        for test, entries in document["tests"].items()
    }
    return {"format": FORMAT_VERSION, "tests": tests}


def _migrate_entry(old_entry: _Entry) -> BaselineEntry:
    is_from_0_1_0 = "estimator" not in old_entry
    old_subsets = old_entry.get("subsets", [])
    subsets = [_migrate_subset(subset, old_entry) for subset in old_subsets]
    entry: BaselineEntry = {
        "terms": old_entry["terms"],
        "name": old_entry["name"],
        "model": old_entry["model"],
        "loss": old_entry["loss"],
        "method": old_entry["method"],
        "seed": old_entry["seed"],
        "n_fits": old_entry["n_fits"],
        "n_train": old_entry["n_train"],
        "n_rows": None,
        "n_measured": None,
        "subsets": None if is_from_0_1_0 and not subsets else subsets,
        "model_parameters": None,
        "data": {
            "checksum": old_entry["data"],
            "labels": old_subsets[0]["data"] if old_subsets else None,
            "training_labels": None,
            "units": None,
            "n_columns": None,
            "columns": None,
        },
        "pairing": _migrate_pairing(old_entry, old_entry),
    }
    if is_from_0_1_0:
        entry["approximate_terms"] = ["bias", "variance"]
    if "other_losses" in old_entry:
        entry["other_losses"] = [_migrate_entry(other) for other in old_entry["other_losses"]]
    if "parameters" in old_entry:
        entry["parameters"] = old_entry["parameters"]
    return entry


def _migrate_subset(subset: _Subset, old_entry: _Entry) -> SubsetEntry:
    # `validate_document` checks "per" afterwards.
    per: Any = subset["per"]
    return {
        "per": per,
        "label": subset["label"],
        "n_rows": subset["n_rows"],
        "terms": subset["terms"],
        "pairing": _migrate_pairing(subset, old_entry),
    }


def _migrate_pairing(scope: _Entry | _Subset, old_entry: _Entry) -> PairingEntry:
    """Return the pairing of ``scope``, which is ``old_entry`` or one of its subsets."""
    estimates = {term: term_entry["estimate"] for term, term_entry in scope["terms"].items()}
    # Without initial fits, the final estimates are those of the only look.
    look_terms: dict[str, LookTermEntry] = {
        term: {"estimate": estimate, "errors": None, "rare": None, "systematic": None}
        for term, estimate in estimates.items()
    }
    for term, opening in scope["opening"].items():
        errors = None
        # The replicates of version 0.1.0 don't align with the current ones.
        if "estimator" in old_entry:
            errors = {
                source: pack_fit_errors(np.array(deviations, dtype=float))
                for source, deviations in opening["errors"].items()
            }
        look_terms[term] = {
            "estimate": opening["estimate"],
            "errors": errors,
            "rare": opening.get("unseen"),
            "systematic": None,
        }
    looks: list[LookEntry] = [{"replicates": None, "terms": look_terms}]
    if _is_edited(estimates, old_entry["method"]):
        # A paired difference would ignore the edit, whose size format 1 doesn't reveal.
        looks = []
    # A term that has been deleted from "terms" stays here, so that validation reports it.
    for term, look_term in look_terms.items():
        estimates.setdefault(term, look_term["estimate"])
    return {"estimates": estimates, "members": None, "looks": looks, "buckets": {}}


def _is_edited(estimates: dict[str, float], method: str) -> bool:
    """Return whether ``estimates`` fail to sum to their total, as they do when recorded.

    Other methods than "calibrated" estimate the bias separately, so their sum is approximate.
    """
    if not estimates.keys() >= {"bias", "variance", "total"}:
        return False
    parts = [estimate for term, estimate in estimates.items() if term != "total"]
    tolerance = _ROUNDING_TOLERANCE * sum(map(abs, parts))
    if method != "calibrated":
        tolerance += abs(estimates["variance"]) / 2
    return abs(sum(parts) - estimates["total"]) > tolerance
