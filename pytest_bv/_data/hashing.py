"""The two hashes of data: a checksum of whole tables, and a 64-bit hash of each row.

Baseline files store `compute_checksum`'s values, so they must never change. Row hashes are used
only within a run. Both depend on the values alone, and not on the container.
"""

import hashlib
import pickle
import struct
import zlib
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._statistics.array_ops import iter_row_blocks
from .._types import Array
from .containers import count_rows, is_sparse, iter_columns

# Odd 64-bit multipliers with good bit dispersion. The last two are SplitMix64's.
_COMBINE_MULTIPLIER = np.uint64(0xD1342543DE82EF95)
_COLUMN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FINAL_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
#: From this magnitude, float64 can't represent every integer.
_FLOAT_INTEGER_LIMIT = 2**53


def compute_checksum(*tables: Any) -> int:
    """Return the CRC-32 of the values of ``tables``, column by column, skipping any that is None.

    Numbers are rounded to float32, so that differences in rounding have no effect. Other values are
    converted to strings.
    """
    checksum = 0
    for table in tables:
        if table is None:
            continue
        if is_sparse(table):
            matrix = _to_canonical_csr(table)
            for indices in (matrix.indptr, matrix.indices):
                checksum = zlib.crc32(indices.astype(np.int64).tobytes(), checksum)
            checksum = zlib.crc32(_serialize_column(matrix.data), checksum)
        else:
            for column in iter_columns(table):
                checksum = zlib.crc32(_serialize_column(column), checksum)
    return checksum


def hash_rows(*tables: Any) -> Array:
    """Return a ``uint64`` hash of each row of ``tables``, which are placed side by side."""
    row_hashes = np.zeros(count_rows(tables[0]), dtype=np.uint64)
    for table in tables:
        (table_hashes,) = iter_band_hashes(table, 1)
        row_hashes = combine_hashes(row_hashes, table_hashes)
    return row_hashes


def combine_hashes(left: Array, right: Array) -> Array:
    """Return the row hashes of two tables side by side, given the row hashes of each."""
    return np.asarray(left * _COMBINE_MULTIPLIER + right)


def split_into_bands(column_count: int, max_band_count: int) -> list[Array]:
    """Return the column indices of each band: one of up to ``max_band_count`` contiguous ranges."""
    band_count = max(1, min(max_band_count, column_count))
    return np.array_split(np.arange(column_count), band_count)


def iter_band_hashes(data: Any, max_band_count: int) -> Iterator[Array]:
    """Yield the row hashes of ``data`` within each band of `split_into_bands`.

    A band's hash is the sum of its cells' hashes modulo 2⁶⁴. A zero hashes to zero, so sparse and
    dense tables agree.
    """
    if is_sparse(data):
        hash_band = _hash_sparse_band
        table = _to_canonical_csr(data)
    elif type(data) is np.ndarray and data.ndim > 1 and data.dtype.kind in "biuf":
        hash_band = _hash_array_band
        table = data.reshape(len(data), -1)
    else:
        hash_band = _hash_column_band
        table = list(iter_columns(data))
    column_count = len(table) if isinstance(table, list) else table.shape[1]
    if not column_count:
        yield np.zeros(count_rows(data), dtype=np.uint64)
        return
    for column_indices in split_into_bands(column_count, max_band_count):
        yield hash_band(table, column_indices)


def _serialize_column(column: Array) -> bytes:
    """Return the bytes of ``column`` that `compute_checksum` reads."""
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return column.astype(np.float32).tobytes()
    return "\0".join(map(str, column.tolist())).encode(errors="replace")


def _to_canonical_csr(matrix: Any) -> Any:
    """Return ``matrix`` in CSR format, with sorted indices and no duplicate or zero entries."""
    matrix = matrix.tocsr()
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _hash_sparse_band(table: Any, column_indices: Array) -> Array:
    """Return the row hashes of the CSR matrix ``table`` within ``column_indices``."""
    band = table[:, column_indices[0] : column_indices[-1] + 1]
    cell_hashes = _mix_bits(_to_bits(band.data), column_indices[band.indices])
    cumulative_sums = np.insert(cell_hashes.cumsum(), 0, 0)
    return np.asarray(np.diff(cumulative_sums[band.indptr]))


def _hash_array_band(table: Any, column_indices: Array) -> Array:
    """Return the row hashes of the numeric array ``table`` within ``column_indices``."""
    band = table[:, column_indices[0] : column_indices[-1] + 1]
    block_hashes = [
        _mix_bits(_to_bits(band[block]), column_indices).sum(axis=1)
        for block in iter_row_blocks(len(band), len(column_indices))
    ]
    return np.concatenate(block_hashes)


def _hash_column_band(table: Any, column_indices: Array) -> Array:
    """Return the row hashes of the list of columns ``table`` within ``column_indices``."""
    return np.asarray(sum(_mix_bits(_to_bits(table[index]), index) for index in column_indices))


def _mix_bits(bits: Array, column_indices: Any) -> Array:
    """Hash ``bits`` in place, with a different function for each column. Zero maps to zero."""
    odd_numbers = np.atleast_1d(2 * column_indices + 1).astype(np.uint64)
    for multiplier in (odd_numbers * _COLUMN_MULTIPLIER, _FINAL_MULTIPLIER):
        bits ^= bits >> np.uint64(32)
        bits *= multiplier
    return bits


def _to_bits(values: Array) -> Array:
    """Return a new ``uint64`` array that identifies ``values``, whatever their numeric dtype."""
    if values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.kind}8[ns]").view(np.uint64)
    if values.dtype.kind not in "biuf":
        return _convert_objects_to_bits(values.tolist())
    # Adding zero turns -0.0 into 0.0, and the assignment gives every NaN the same bit pattern.
    floats = np.add(values, 0.0, dtype=np.float64)
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    if values.dtype.kind in "iu":
        # Large integers, such as timestamps and identifiers, would collide as floats.
        is_large = abs(floats) >= _FLOAT_INTEGER_LIMIT
        if is_large.any():
            bits[is_large] = values[is_large]
    return bits


def _convert_objects_to_bits(values: list[Any]) -> Array:
    """Return `_convert_scalar_to_bits` of each of ``values``, with fast paths for uniform types."""
    value_types = set(map(type, values))
    if value_types <= {float, bool, type(None)}:
        return _to_bits(np.array(values, dtype=float))
    if value_types == {str}:
        bits_by_text = {text: _hash_bytes(text.encode(errors="replace")) for text in set(values)}
        return np.fromiter(map(bits_by_text.get, values), dtype=np.uint64, count=len(values))
    bits_by_value: dict[object, int] = {}

    def convert_with_cache(value: Any) -> int:
        try:
            if value not in bits_by_value:
                bits_by_value[value] = _convert_scalar_to_bits(value)
            return bits_by_value[value]
        except TypeError:
            # The value is unhashable.
            return _convert_scalar_to_bits(value)

    return np.fromiter(map(convert_with_cache, values), dtype=np.uint64, count=len(values))


def _convert_scalar_to_bits(value: Any) -> int:
    """Return 64 bits that identify ``value``, equal to those of `_to_bits` for a number.

    An object that can't be pickled is identified by its `id`.
    """
    if isinstance(value, Integral) and abs(int(value)) >= _FLOAT_INTEGER_LIMIT:
        integer = int(value)
        # Wider integers may differ only in their high bits.
        return integer % 2**64 if -(2**63) <= integer < 2**64 else _hash_bytes(b"%x" % integer)
    if value is None or isinstance(value, Real):
        number = np.nan if value is None or value != value else float(value) + 0.0
        return int.from_bytes(struct.pack(">d", number))
    try:
        # Other objects are pickled, because their repr may omit most of their content.
        content = value.encode(errors="replace") if isinstance(value, str) else pickle.dumps(value)
    except Exception:
        return id(value)
    return _hash_bytes(content)


def _hash_bytes(content: bytes) -> int:
    """Return the 64-bit BLAKE2b hash of ``content``."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
