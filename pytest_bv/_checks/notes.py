"""Facts that a guard reports to the user without affecting the test's outcome."""

from dataclasses import dataclass

from .._statistics.kappa import KappaCaveat
from .findings import OutdatedEstimator
from .labels import SubsetDescriptor, TermDescriptor


@dataclass(frozen=True)
class SubsetsExcluded:
    """The ``min_rows`` of ``marker`` excludes ``subsets``, which are all classes or all slices."""

    marker: str
    subsets: tuple[SubsetDescriptor, ...]


@dataclass(frozen=True)
class UncertainOverlapCorrection:
    """The overlap correction κ of ``term`` is poorly known. ``caveat`` says why."""

    term: str
    caveat: KappaCaveat


@dataclass(frozen=True)
class ValueChange:
    """A count or a parameter called ``name`` has changed. ``old`` and ``new`` are its text."""

    name: str
    old: str
    new: str


@dataclass(frozen=True, kw_only=True)
class ChangesSinceBaseline:
    """The data or the model differs from the recorded one.

    Attributes
    ----------
    are_rows_identified
        Whether the baseline has the checksums that tell other rows from other columns.
    size_changes
        The changes in the number of rows, and in that of columns if they are not listed.
    changed_columns
        The columns that have other values on the same rows.
    """

    has_changed_data: bool = False
    has_other_rows: bool = False
    are_rows_identified: bool = True
    size_changes: tuple[ValueChange, ...] = ()
    added_columns: tuple[str, ...] = ()
    removed_columns: tuple[str, ...] = ()
    changed_columns: tuple[str, ...] = ()
    model_changes: tuple[ValueChange, ...] = ()


@dataclass(frozen=True)
class TermIncrease:
    """An increase of ``term`` by ``amount``, in the loss's units, over ``baseline``."""

    term: TermDescriptor
    amount: float
    baseline: float


@dataclass(frozen=True)
class IncreaseAttributed:
    """A term has failed, on the recorded rows or by more than other rows can explain."""

    has_other_rows: bool


@dataclass(frozen=True)
class IncreaseWithinRowError:
    """``increases`` exceed their tolerances, but not the sampling error of the changed rows."""

    increases: tuple[TermIncrease, ...]


@dataclass(frozen=True)
class DetectableIncreases:
    """The smallest ``increases`` that fail: against a new recording, or on other rows."""

    increases: tuple[TermIncrease, ...]
    has_other_rows: bool


@dataclass(frozen=True)
class ImpreciseRecording:
    """A recording of ``fit_count`` fits has bounds that are too wide for ``tolerances``."""

    tolerances: tuple[TermIncrease, ...]
    fit_count: int


@dataclass(frozen=True)
class PossibleLeak:
    """The ``total`` is under half of its ``baseline``."""

    baseline: float
    total: float


@dataclass(frozen=True)
class TermImproved:
    """``term`` is significantly below its baseline, by more than the tolerance."""

    term: TermDescriptor


@dataclass(frozen=True)
class SlicesNotRecorded:
    """The call has slices, but its baseline considered none."""


@dataclass(frozen=True)
class RecordedSubsetsUnchecked:
    """The baseline has classes or slices that the call did not measure.

    Each of ``keys`` is the "per" and the "label" of an entry in the baseline file.
    """

    keys: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class InconclusiveSubsets:
    """An increase of ``terms`` in ``subsets`` is neither significant nor excluded."""

    terms: tuple[str, ...]
    subsets: tuple[SubsetDescriptor, ...]


type Note = (
    SubsetsExcluded
    | UncertainOverlapCorrection
    | ChangesSinceBaseline
    | IncreaseAttributed
    | IncreaseWithinRowError
    | DetectableIncreases
    | ImpreciseRecording
    | PossibleLeak
    | TermImproved
    | OutdatedEstimator
    | SlicesNotRecorded
    | RecordedSubsetsUnchecked
    | InconclusiveSubsets
)


@dataclass(frozen=True)
class RemovedEntry:
    """An entry that was pruned from a baseline file.

    ``call`` is the call's name, or its index among the test's unnamed calls. It is None if every
    entry of ``test`` was removed.
    """

    test: str
    call: str | int | None
