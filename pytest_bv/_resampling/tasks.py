"""The identifier of one fit, from which all of its random generators are derived."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from .._types import Array

ReplicateKind = Literal["repeat", "halves", "swaps", "thirds", "diagnostic"]
RngPurpose = Literal["split", "rows", "model"]

#: For the replicate kinds that train on fewer rows: the full training size divided by theirs.
SIZE_DIVISORS: dict[ReplicateKind, int] = {"halves": 2, "thirds": 3}

# An index into each tuple is part of every seed, so reordering either changes all results.
_REPLICATE_KINDS = get_args(ReplicateKind)
_RNG_PURPOSES = get_args(RngPurpose)


@dataclass(frozen=True)
class DiagnosticRows:
    """The rows of a diagnostic fit, as `create_diagnostic_task` describes them.

    Equality, the hash and the ``repr``, which labels a cache entry, use only ``digest``.
    """

    digest: str
    train_indices: Array = field(compare=False, repr=False)
    predicted_indices: Array | None = field(compare=False, repr=False)


class Task(NamedTuple):
    """Identifies one fit of an experiment.

    Attributes
    ----------
    arm
        The index of the experiment's arm: a model with its training size.
    kind
        The kind of replicate that the fit belongs to.

        - "repeat": fits of the full training size that together predict every measured row once.
        - "halves": four fits of half the size, which detect rare outlying fits and estimate the
          overlap correction.
        - "swaps": four fits of the full size and four of half, which extrapolate that correction
          from the half size to the full size.
        - "thirds": fits of a third of the size, which detect rare outlying fits when there is no
          overlap correction.
        - "diagnostic": one fit on ``rows``, which tests a structure that random training sets
          would miss or break.
    number
        The index of the replicate among those of its kind.
    part
        The index of the fit within the replicate.
    rows
        The rows of a diagnostic fit. None for the other kinds, whose rows are drawn at random.
    """

    arm: int
    kind: ReplicateKind
    number: int
    part: int
    rows: DiagnosticRows | None = None

    @property
    def is_auxiliary(self) -> bool:
        """Whether the fit only calibrates the intervals, so that its errors are tolerated."""
        return self.kind != "repeat"

    def create_rng(self, seed: int, purpose: RngPurpose) -> np.random.Generator:
        """Return this task's generator for ``purpose``, derived from the run's ``seed``.

        The generator does not depend on ``arm``, so all arms train on the same rows. For
        ``purpose="split"`` it does not depend on ``part`` either, so the fits of a replicate share
        one partition.
        """
        part = 0 if purpose == "split" else self.part
        kind_index = _REPLICATE_KINDS.index(self.kind)
        spawn_key = (kind_index, self.number, part, _RNG_PURPOSES.index(purpose))
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def create_diagnostic_task(
    arm_index: int, train_indices: Array, predicted_indices: Array | None, split_index: int = 0
) -> Task:
    """Return the task that trains on ``train_indices`` and predicts ``predicted_indices``.

    Both are indices into the source's ``X``, and keep their order. ``predicted_indices=None``
    predicts the test set, which for several splits is that of ``split_index``. On a `Problem`,
    ``train_indices`` index a sample of the full training size, and the test set is always predicted.

    The diagnostic tasks of a split share their random generators, which no other task uses. So two
    of them differ only in their rows, and none affects the other fits.
    """
    train_indices = np.asarray(train_indices, dtype=np.int64)
    hasher = hashlib.sha256(b"%d:%b" % (len(train_indices), train_indices.tobytes()))
    if predicted_indices is not None:
        predicted_indices = np.asarray(predicted_indices, dtype=np.int64)
        hasher.update(b":" + predicted_indices.tobytes())
    rows = DiagnosticRows(hasher.hexdigest(), train_indices, predicted_indices)
    return Task(arm_index, "diagnostic", 0, split_index, rows)
