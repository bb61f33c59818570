"""The structure of a baseline file. docs/reference.md describes each key.

`validation` checks a file against these annotations, so they must be exact.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

FORMAT_VERSION = 2

#: An array in the text form of `serialization.pack_array`.
type PackedArray = Annotated[str, "packed"]
#: A downward and an upward distance.
type Distances = Annotated[list[Annotated[float, "non-negative"]], 2]
#: An integer that is at least 0.
type Count = Annotated[int, "non-negative"]
#: How rows are assigned to buckets: by their position in the table, or by a hash of their values.
type BucketKey = Literal["position", "content"]


class TermEntry(TypedDict):
    """A term's final estimate, with its bounds. None is an infinite bound."""

    estimate: float
    low: float | None
    high: float | None


class LookTermEntry(TypedDict):
    """A term at one look. A value of None was not recorded.

    ``errors`` has the replicates' contributions to each source of error. ``rare`` is the
    rare-event margin, and ``systematic`` is the sum of the systematic errors.
    """

    estimate: float
    errors: dict[str, PackedArray] | None
    rare: Distances | None
    systematic: Distances | None


class LookEntry(TypedDict):
    """The terms after ``replicates``: the numbers of repeats, half-samples and swaps.

    ``replicates`` is None for the first look, which every run makes.
    """

    replicates: Annotated[list[Count], 3] | None
    terms: dict[str, LookTermEntry]


class PairingEntry(TypedDict):
    """What a later run needs to compute a paired difference, for all rows or for one subset.

    ``estimates`` repeats the final estimates, so that an edit of those is applied to ``looks``.
    ``members`` is a digest of a subset's row indices. ``buckets`` has, for each term, each
    bucket's contribution to the sampling error of the rows.
    """

    estimates: dict[str, float]
    members: str | None
    looks: list[LookEntry]
    buckets: dict[BucketKey, dict[str, PackedArray]]


class SubsetEntry(TypedDict):
    """A class or a slice."""

    per: Literal["class", "slice"]
    label: str
    n_rows: Count
    terms: dict[str, TermEntry]
    pairing: PairingEntry


class DataEntry(TypedDict):
    """Checksums of the call's data. A value of None was not recorded, or doesn't apply.

    ``checksum`` covers everything. ``labels`` covers the measured labels, ``training_labels``
    those of the training table, and ``units`` the groups or blocks of the measured rows.
    ``columns`` maps the name of each of the ``n_columns`` columns to a digest of its values.
    """

    checksum: str
    labels: str | None
    training_labels: str | None
    units: str | None
    n_columns: Count | None
    columns: dict[str, str] | None


class ParameterFingerprint(TypedDict):
    """Identifies the parameters of a test with a numbered id, such as ``test[model0]``.

    ``among`` is the number of parameter sets of the test function.
    """

    types: str
    checksum: str
    among: Count


class BaselineEntry(TypedDict):
    """The baseline of one call. The bounds in ``terms`` are one-sided at 99.8%.

    The bounds in ``subsets`` share that error rate. ``subsets`` is None if the recording did not
    consider any. ``approximate_terms`` were estimated without the corrections for wide data and
    for non-quadratic losses. ``other_losses`` has an entry for each further marker on the call.
    """

    terms: dict[str, TermEntry]
    name: str | None
    model: str
    loss: str
    method: str
    seed: int | None
    n_fits: Count
    n_train: Count | None
    n_rows: Count | None
    n_measured: Count | None
    subsets: list[SubsetEntry] | None
    model_parameters: dict[str, str] | None
    data: DataEntry
    pairing: PairingEntry
    approximate_terms: NotRequired[list[str]]
    other_losses: NotRequired[list[BaselineEntry]]
    parameters: NotRequired[ParameterFingerprint]


#: Maps a test's id within its module to an entry for each of its calls.
type EntriesByTest = dict[str, list[BaselineEntry]]


class Document(TypedDict):
    """A whole baseline file."""

    format: int
    tests: EntriesByTest
