"""Builds data frames for the caller, in the library of the caller's own table."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_polars_dataframe, is_polars_series

from .._errors import BVError
from .._types import Array
from .containers import is_pandas

#: The column that holds row positions in a frame without an index.
_POSITION_COLUMN = "row"


@dataclass(frozen=True, eq=False)
class FrameBuilder:
    """Builds polars frames if ``is_polars``, and pandas frames otherwise.

    ``index`` is the pandas index of the caller's table, if it has one. It may hold private data,
    so only `build_row_frame` reads it.
    """

    is_polars: bool = False
    index: Any = field(default=None, repr=False)

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """Return the builder whose frames match ``table``."""
        is_polars = is_polars_dataframe(table) or is_polars_series(table)
        return cls(is_polars, table.index if is_pandas(table) else None)

    def build_frame(self, rows: Sequence[Mapping[str, Any]], column_names: Sequence[str]) -> Any:
        """Return a frame of ``rows``, in which a key that a row lacks is a missing value."""
        library = self._import_library()
        build_series = _build_polars_series if self.is_polars else _build_pandas_series
        return library.DataFrame(
            {name: build_series(library, [row.get(name) for row in rows]) for name in column_names}
        )

    def build_row_frame(self, columns: Mapping[str, Array], row_positions: Sequence[Any]) -> Any:
        """Return a frame of ``columns``, which describe the table's rows at ``row_positions``."""
        library = self._import_library()
        positions = np.asarray(row_positions)
        if self.is_polars:
            return library.DataFrame({_POSITION_COLUMN: positions, **columns})
        index = positions if self.index is None else self.index.take(positions)
        return library.DataFrame(dict(columns), index=index, copy=True)

    def _import_library(self) -> ModuleType:
        name = "polars" if self.is_polars else "pandas"
        try:
            return importlib.import_module(name)
        except ImportError:
            raise BVError(
                f"to_frame needs {name}, which is not installed. Install it, or pass X as a polars "
                "frame."
            ) from None


def _build_pandas_series(pandas: ModuleType, values: list[Any]) -> Any:
    """Return ``values`` as a series. Integers stay integers beside a missing value."""
    needs_objects = any(value is None for value in values) and any(
        isinstance(value, int) for value in values
    )
    return pandas.Series(values, dtype=object if needs_objects else None)


def _build_polars_series(polars: ModuleType, values: list[Any]) -> Any:
    """Return ``values`` as a series, converted to text unless polars has one dtype for them."""
    types = {type(value) for value in values if value is not None}
    if types == {int, float}:
        return polars.Series(values, dtype=polars.Float64, strict=False)
    if len(types) == 1:
        series = polars.Series(values, strict=False)
        if series.dtype != polars.Object and not series.dtype.is_nested():
            return series
    return polars.Series([None if value is None else str(value) for value in values], dtype=str)
