"""Data for successive fits, isolated from any changes that a fit makes in place."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from .._types import Array
from .containers import take_rows

#: The size in bytes (4 MiB) above which a fit gets a read-only view of an array instead of a copy.
_MAX_COPIED_BYTES = 2**22


def protect_from_mutation(data: Any) -> Any:
    """Return a copy of ``data``, or a read-only view if it is a large NumPy array."""
    if isinstance(data, np.ndarray) and data.nbytes > _MAX_COPIED_BYTES:
        view = data.view()
        view.flags.writeable = False
        return view
    if isinstance(data, list):
        return take_rows(data, np.arange(len(data)))
    return data.copy() if hasattr(data, "copy") else copy.deepcopy(data)


class RowCache:
    """Selects rows of ``data`` as `take_rows` does, and reuses the copies of a list's rows.

    Copying the rows of a list takes several times as long as comparing them with the originals. So
    every fit gets the same copies, which are rebuilt only after a fit has modified one.
    """

    def __init__(self, data: Any) -> None:
        self._data = data
        # For other row types, equality with the original does not prove that a row is unmodified.
        self._is_cacheable = isinstance(data, list) and set(map(type, data)) <= {list, tuple, str}
        # The same row copies twice: a list to compare with `data`, and an array to index.
        self._row_list: list[Any] = []
        self._row_array: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle ``data`` without the cached copies."""
        return RowCache, (self._data,)

    def take_selections(self, *selections: Array) -> list[Any]:
        """Return the rows at each array of indices in ``selections``, for use by a single fit."""
        # A row that is selected twice needs two independent copies.
        if not self._is_cacheable or np.bincount(np.concatenate(selections)).max() > 1:
            return [take_rows(self._data, row_indices) for row_indices in selections]
        if self._row_array is None or not self._is_unmodified():
            row_count = len(self._data)
            self._row_list = take_rows(self._data, np.arange(row_count))
            self._row_array = np.fromiter(self._row_list, dtype=object, count=row_count)
        return [self._row_array[row_indices].tolist() for row_indices in selections]

    def _is_unmodified(self) -> bool:
        """Return whether the cached copies still equal the rows of ``data``."""
        # A fit may have stored any object in a cell, such as an array, whose comparison raises.
        with suppress(Exception):
            return bool(self._row_list == self._data)
        return False
