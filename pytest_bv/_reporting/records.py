"""Results as JSON-compatible data, which xdist workers send and every display reads.

These are the format of the JSON report, which docs/reference.md documents key by key.
"""

import math
from typing import Literal, NotRequired, TypedDict

from .._types import Status


class IntervalRecord(TypedDict):
    """An estimate and its interval. None is an infinite bound, which JSON can't represent."""

    estimate: float
    low: float | None
    high: float | None


def build_interval_record(estimate: float, low: float, high: float) -> IntervalRecord:
    """Return the record of ``estimate`` and its bounds, with None for an infinite bound."""
    return {
        "estimate": float(estimate),
        "low": float(low) if math.isfinite(low) else None,
        "high": float(high) if math.isfinite(high) else None,
    }


class CheckRecord(TypedDict):
    """The serialized form of a `Check`, with its ``message``. ``guard`` is the marker's text.

    ``per``, ``label`` and ``n_rows`` describe the class or slice, and are None for all rows.
    """

    kind: Literal["limit", "baseline"]
    guard: str
    term: str
    per: str | None
    label: str | None
    n_rows: int | None
    estimate: float | None
    limit: float | None
    baseline: float | None
    change: float | None
    #: Whether ``change`` compares the initial fits of both runs, on the same training sets.
    paired: bool
    status: Status
    message: str
    #: The estimate with its interval, in a check on churn or instability.
    figure: NotRequired[IntervalRecord]
    #: Why a failing check did not fail its test: the test caught the exception, or is an xfail.
    excused: NotRequired[Literal["caught", "expected"]]


class SubsetRecord(TypedDict):
    """The terms of one class or slice. ``n_rows`` counts its measured rows."""

    per: str
    label: str
    n_rows: int
    terms: dict[str, IntervalRecord]


class RowRecord(TypedDict):
    """A high-variance row. ``row`` is its position; ``ties`` counts all rows of this variance."""

    row: str
    variance: float
    ties: int


class FittedCurvesRecord(TypedDict):
    """The curves of a one-feature regression. Each curve is a list of x and a list of y."""

    fits: list[list[list[float]]]
    labels: list[list[float]]
    truth: list[list[float]] | None


class StabilityRecord(TypedDict):
    """``figures`` has whichever of "churn" and "instability" (at the 0.9 quantile) were measured.

    ``bands`` is a list of mean predictions and a list of mean standard deviations, in bins of rows.
    """

    figures: dict[str, IntervalRecord]
    unit: Literal["prediction", "probability"]
    bands: list[list[float]] | None


class LossRecord(TypedDict):
    """The keys that describe a record's loss. A call has consecutive records, one for each loss.

    ``loss_label`` is the display name, such as "1 − roc_auc". ``first_loss`` marks the first
    record of a call.
    """

    loss: str
    loss_label: str
    split: Literal["exact", "effect", "total"]
    first_loss: bool


class DecompositionRecord(LossRecord):
    """The terms of one model for one loss, with the checks and notes of the test's guards."""

    kind: Literal["decomposition"]
    name: str | None
    model: str
    method: str
    n_fits: int
    n_train: int | None
    n_rows: int | None
    seed: int | None
    terms: dict[str, IntervalRecord]
    noise_bound: float | None
    #: With a noise bound, the reference models' intervals for "noise" and "best_loss".
    reference: dict[str, IntervalRecord] | None
    best_loss: float | None
    best_loss_name: str
    constant_loss: float
    subsets: list[SubsetRecord]
    least_stable: list[RowRecord]
    notes: list[str]
    checks: list[CheckRecord]
    fan: FittedCurvesRecord | None
    stability: StabilityRecord


class ComparisonRecord(TypedDict):
    """Two models on the same training sets. ``differences`` is candidate minus incumbent."""

    kind: Literal["comparison"]
    name: str | None
    candidate: DecompositionRecord
    incumbent: DecompositionRecord
    differences: dict[str, IntervalRecord]


class CurveRecord(LossRecord):
    """The terms at each of the ``values`` of ``parameter``. ``best`` is an index into them.

    ``positions`` are the values as numbers, or None unless all of them are numeric.
    """

    kind: Literal["curve"]
    name: str | None
    model: str
    parameter: str
    values: list[str]
    positions: list[float] | None
    terms: list[dict[str, IntervalRecord]]
    best: int
    n_fits: int
    notes: list[str]


class SourcesRecord(TypedDict):
    """A decomposition, with the variance divided between the ``sources`` "data" and "seed"."""

    kind: Literal["variance_sources"]
    name: str | None
    decomposition: DecompositionRecord
    sources: dict[str, IntervalRecord]


class DiversityRecord(TypedDict):
    """An ensemble's decomposition, with its members' ``terms`` and their diversity."""

    kind: Literal["diversity"]
    name: str | None
    decomposition: DecompositionRecord
    terms: dict[str, IntervalRecord]
    by_effect: bool


type Record = DecompositionRecord | ComparisonRecord | CurveRecord | SourcesRecord | DiversityRecord


class TestRecord(TypedDict):
    """One test's results. ``outcome`` is pytest's: "passed", "failed", "skipped" or "xfailed"."""

    test: str
    outcome: str
    message: str | None
    results: list[Record]


class RunRecord(TypedDict):
    """One pytest run. ``remarks`` say if it was interrupted, or failed outside these tests."""

    seed: int
    exit_status: int
    remarks: list[str]
    tests: list[TestRecord]


def get_loss_record(record: Record) -> LossRecord:
    """Return the part of ``record`` that describes its loss."""
    if record["kind"] == "comparison":
        return record["candidate"]
    if record["kind"] == "variance_sources" or record["kind"] == "diversity":
        return record["decomposition"]
    return record


def get_guarded_decomposition(record: Record) -> DecompositionRecord | None:
    """Return the decomposition in ``record`` that markers apply to, or None for a curve."""
    if record["kind"] == "comparison":
        return record["candidate"]
    if record["kind"] == "variance_sources" or record["kind"] == "diversity":
        return record["decomposition"]
    return record if record["kind"] == "decomposition" else None
