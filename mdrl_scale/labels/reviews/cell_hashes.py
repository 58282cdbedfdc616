"""Hash cells by what they mean, so that saving a table again, in any format, changes no hash."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mdrl_scale.data.formats import dates
from mdrl_scale.data.formats.cells import (
    MISSING,
    MISSING_SPELLINGS,
    is_numeric,
    is_text,
    matches,
    numbers,
)

FINE, COARSE = 20, 12  # bits of a number that count, about six digits and four
_WIDEST_STEP = 2.0**-10  # so that large numbers that differ only slightly stay apart
_LONGEST_VALUE = 64  # characters of a number or a date
_LARGE = 1024
_MIX = np.uint64(0x9E3779B97F4A7C15)


def cell_hashes(cells: pa.Array, bits: int, day_first: bool = False) -> np.ndarray:
    """Return two hashes for each cell, as two rows. The first is the cell's own.

    A spreadsheet drops a number's last digits, after which it may round the other way. The
    second hash is of the number rounded that way.
    """
    if not is_hashable(cells.type):
        return np.zeros((2, len(cells)), np.uint64)
    if pa.types.is_temporal(cells.type):
        return _of_numbers(np.round(dates.typed_days(cells) * dates.SECONDS_A_DAY), bits)
    if cells.type in (pa.float32(), pa.null()):  # 0.1 stays 0.1
        cells = cells.cast(pa.string())
    if is_numeric(cells.type):
        return _of_numbers(np.asarray(cells.cast(pa.float64(), safe=False)), bits)
    if is_text(cells.type):
        try:
            plain = pc.if_else(pc.is_in(cells, pa.array(MISSING_SPELLINGS)), None, cells)
            plain[:100].cast(pa.float64())  # words fail here at once, and not after a whole pass
            return _of_numbers(np.asarray(plain.cast(pa.float64())), bits)
        except (pa.ArrowInvalid, UnicodeDecodeError):
            pass
    coded = pc.dictionary_encode(cells.cast(pa.large_binary()), null_encoding="encode")
    return _of_texts(coded.dictionary.to_pylist(), bits, day_first)[:, np.asarray(coded.indices)]


def is_hashable(kind: pa.DataType) -> bool:
    """Tell whether a column holds plain values. The cells of any other all hash alike."""
    is_odd = isinstance(kind, pa.BaseExtensionType) or kind == pa.binary_view()
    return not (is_odd or pa.types.is_nested(kind) or pa.types.is_interval(kind))


def vector_hashes(matrix: Any) -> np.ndarray:
    """Return a hash for each row of a dense or CSR matrix, twice as `cell_hashes` does."""
    if hasattr(matrix, "tocsr"):
        matrix = matrix.astype(np.float32)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        cells = joined([matrix.indices.astype(np.uint64), _bits(matrix.data.astype(np.float64))])
        sums = np.append(np.uint64(0), np.cumsum(cells))
        return np.stack([np.diff(sums[matrix.indptr])] * 2)
    values = matrix.astype(np.float32).astype(np.float64)
    if matrix.dtype != np.float32:  # float32 would lose all that varies in a large number
        values = np.where(np.abs(values) < _LARGE, values, matrix.astype(np.float64))
    rows = np.ascontiguousarray(_bits(values))
    return np.stack([np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))] * 2)


def joined(hashes: Iterable[np.ndarray]) -> np.ndarray:
    """Combine the hashes of several columns into one for each row."""
    total: Any = np.uint64(0)
    for column in hashes:
        total = total ^ column
        for _ in range(2):
            total = (total ^ total >> np.uint64(32)) * _MIX
    return total


def _of_texts(raw: list[bytes | None], bits: int, day_first: bool) -> np.ndarray:
    texts = [" ".join((one or b"").decode(errors="replace").lower().split()) for one in raw]
    short = pa.array([one if len(one) <= _LONGEST_VALUE else None for one in texts], pa.string())
    # Both 1,5 and 1.5 are one and a half, whatever the other cells of the file look like.
    values = np.where(matches(short, ","), numbers(short, ","), np.nan)
    values = np.where(np.isnan(values), numbers(short, "."), values)
    seconds = np.round(dates.days(short, day_first) * dates.SECONDS_A_DAY)
    values = np.where(np.isnan(values), seconds, values)
    hashes = _of_numbers(values, bits)
    words = [place for place in np.flatnonzero(np.isnan(values)) if texts[place] not in MISSING]
    hashes[:, words] = np.array([xxhash.xxh3_64_intdigest(texts[n].encode()) for n in words], "u8")
    return hashes


def _of_numbers(values: np.ndarray, bits: int) -> np.ndarray:
    """Hash each number rounded to `bits` bits, and again rounded the other way."""
    with np.errstate(all="ignore"):
        step = np.minimum(np.ldexp(1.0, np.frexp(values)[1] - bits), _WIDEST_STEP)
        steps = values / step
        nearest = np.round(steps)
        return joined([_bits(np.stack([nearest, nearest + np.sign(steps - nearest)]) * step)])


def _bits(values: np.ndarray) -> np.ndarray:
    """View float64 as integers, with one form of zero and one of NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
