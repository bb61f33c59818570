"""Array operations that several packages share.

The row operations replace NumPy's indexing and ``axis=`` reductions on hot paths. NumPy restarts
its inner loop for each row, which makes those several times slower on arrays with two columns.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._types import Array

#: Array elements per block. Temporaries of this size fit in the CPU cache.
_BLOCK_ELEMENT_COUNT = 16_000
#: The minimum rows per bin, so that no bin mean discloses a single row of user data.
_MIN_ROWS_PER_BIN = 5
#: The maximum rows that are sorted into bins. Longer inputs are subsampled with a fixed stride.
_MAX_BINNED_ROWS = 4000


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield consecutive row slices that divide an array of this shape into cache-sized blocks."""
    block_size = max(1, _BLOCK_ELEMENT_COUNT // column_count)
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


def get_rows(array: Array, row_indices: Array | slice) -> Array:
    """Return ``array[row_indices]``."""
    # `take` is faster than indexing, but first copies an array that is not C-contiguous.
    if isinstance(row_indices, slice) or not array.flags.c_contiguous:
        return array[row_indices]
    return array.take(row_indices, axis=0)


def set_rows(array: Array, row_indices: Array | slice, values: Array) -> None:
    """Assign ``array[row_indices] = values``, for a C-contiguous 2-D ``array``."""
    if isinstance(row_indices, slice):
        array[row_indices] = values
        return
    # With a void dtype as wide as a row, NumPy copies each row as a single element.
    row_dtype = np.dtype((np.void, array.itemsize * array.shape[1]))
    new_rows = np.ascontiguousarray(values, array.dtype).view(row_dtype)[:, 0]
    array.view(row_dtype)[:, 0][row_indices] = new_rows


def add_to_rows(array: Array, row_indices: Array | slice, values: Array) -> None:
    """Perform ``array[row_indices] += values``, for a C-contiguous 2-D ``array``."""
    sums = get_rows(array, row_indices)
    sums += values
    set_rows(array, row_indices, sums)


def sum_rows(values: Array) -> Array:
    """Return ``values.sum(axis=-1)``. With a single column, the result is a view of ``values``."""
    column_count = values.shape[-1]
    if column_count > 2:
        return np.asarray(np.einsum("...j->...", values))
    return values[..., 0] + values[..., 1] if column_count == 2 else values[..., 0]


def compute_row_maxima(values: Array) -> Array:
    """Return ``values.max(axis=1)``, for a 2-D array."""
    return np.asarray(np.maximum(*values.T) if values.shape[1] == 2 else values.max(axis=1))


def is_close_to_rounding(
    actual: Array,
    reference: Array,
    *,
    range_tolerance: float = 1e-9,
    magnitude_tolerance: float = 1e-14,
) -> bool:
    """Return whether ``actual`` has the shape of ``reference`` and equals it up to rounding error.

    The absolute tolerance is ``range_tolerance * ptp(reference)`` plus
    ``magnitude_tolerance * max(abs(reference))``. Unlike the relative tolerance of `np.allclose`,
    it still distinguishes predictions that share a large offset.
    """
    if actual.shape != reference.shape:
        return False
    if np.array_equal(actual, reference):
        return True
    tolerance = range_tolerance * np.ptp(reference) + magnitude_tolerance * np.abs(reference).max()
    return bool(np.allclose(actual, reference, rtol=0, atol=tolerance))


def compute_binned_means(keys: Array, values: Array, max_bin_count: int) -> list[list[float]]:
    """Return ``[key_means, value_means]`` over equally populated bins of rows, sorted by ``keys``.

    ``keys`` and ``values`` are 1-D. There are at most ``max_bin_count`` bins, each with at least
    `_MIN_ROWS_PER_BIN` rows, so both lists are empty for fewer rows than that.
    """
    stride = math.ceil(len(keys) / _MAX_BINNED_ROWS) or 1
    sorted_indices = np.argsort(keys[::stride], kind="stable") * stride
    bin_count = min(max_bin_count, len(sorted_indices) // _MIN_ROWS_PER_BIN)
    bins = np.array_split(sorted_indices, bin_count) if bin_count else []
    return [[float(column[indices].mean()) for indices in bins] for column in (keys, values)]
