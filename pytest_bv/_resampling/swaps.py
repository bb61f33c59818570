"""The training sets of a swap replicate.

At each of two training sizes, four training sets share a base and differ in two small subsets.
Each subset has two alternatives, which gives a 2 × 2 factorial design.
"""

import numpy as np

from .._statistics.training_sizes import SwapSize
from .._types import Array
from .tasks import Task
from .units import SamplingUnits, shuffle_indices

#: The fits of a swap replicate at one training size: one for each cell of the 2 × 2 design.
FITS_PER_SWAP_SIZE = 4
#: The fraction of a training set in each swapped subset. With 80% of the units in the training
#: set, the two alternative subsets take 2 × 0.09 × 80% more, which leaves 6% to measure on.
_SWAPPED_FRACTION = 0.09


def plan_swap(train_size: float, unit_count: int, held_out: bool) -> SwapSize:
    """Return the training and subset sizes of a swap at about ``train_size`` units.

    The training size is reduced if ``unit_count`` is too small to also supply the two alternative
    subsets and, with ``held_out``, one unit to measure on.
    """
    subset_size = max(1, round(_SWAPPED_FRACTION * train_size))
    max_train_size = unit_count - 2 * subset_size - int(held_out)
    return SwapSize(max(min(round(train_size), max_train_size), 2 * subset_size), subset_size)


def draw_swap(units: SamplingUnits, swap: SwapSize, task: Task, seed: int) -> tuple[Array, Array]:
    """Return the unit indices that ``task`` trains on, and a mask of the measurable units.

    A unit is measurable if none of the four fits at this size trains on it.
    """
    permutation = shuffle_indices(np.arange(units.count), task.create_rng(seed, "split"))
    # Only the base is in all four training sets, so the base must cover every class.
    base = units.take_covering_classes(swap.size - 2 * swap.share, permutation)
    is_measurable = np.ones(units.count, dtype=bool)
    is_measurable[base] = False
    unused_units = permutation[is_measurable[permutation]]
    # The axes are the subset, its alternative, and the unit.
    subsets = unused_units[: 4 * swap.share].reshape(2, 2, swap.share)
    is_measurable[subsets] = False
    first_alternative, second_alternative = divmod(task.part % FITS_PER_SWAP_SIZE, 2)
    train_units = [base, subsets[0, first_alternative], subsets[1, second_alternative]]
    return np.concatenate(train_units), is_measurable
