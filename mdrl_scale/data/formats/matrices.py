"""Define matrices that give rows on demand, and hold none of them in memory."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mdrl_scale.data.rows import BLOCK_BYTES, Rows, blocks
from mdrl_scale.errors import InputError

HELD_BYTES = 1 << 27  # smaller matrices are simply kept in memory
_BYTES_WORTH_A_READ = 1 << 13  # one more system call costs about as much as copying these


@dataclass(frozen=True)
class FileMatrix:
    """A matrix that is read from a file. A memory map would count each page read as resident."""

    path: Path
    start: int
    dtype: np.dtype
    shape: tuple[int, int]
    prefix: int = 0  # bytes before each row
    by_column: bool = False

    def __post_init__(self) -> None:
        needed, size = self.start + self.shape[0] * self._stride, self.path.stat().st_size
        if size < needed:
            raise InputError(
                f"{self.path} is truncated: {self.shape[0]:,} rows of {self.shape[1]:,} values "
                f"need {needed:,} bytes, and it has {size:,}. Save or copy it again."
            )

    @property
    def _stride(self) -> int:
        return self.prefix + self.shape[1] * self.dtype.itemsize

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        with self.path.open("rb", buffering=0) as file:
            if isinstance(index, slice) and index.step in (None, 1):
                first, last, _ = index.indices(self.shape[0])
                return self._run(file, first, max(first, last))
            rows = row_numbers(index, self.shape[0])
            few = len(rows) * _BYTES_WORTH_A_READ < self.shape[0] * self._stride
            if few and not self.by_column:
                read, stride = _reader_at(file), self._stride
                places = (self.start + rows * stride).tolist()
                data = bytearray().join([read(stride, place) for place in places])
                return self._values(np.frombuffer(data, np.uint8))
            return self._sweep(file, rows)

    def _run(self, file: BinaryIO, first: int, last: int) -> np.ndarray:
        if self.by_column:
            columns = np.empty((self.shape[1], last - first), self.dtype)
            for number, column in enumerate(columns):
                file.seek(self.start + (number * self.shape[0] + first) * self.dtype.itemsize)
                column[:] = _read(file, self.dtype, last - first)
            return columns.T
        file.seek(self.start + first * self._stride)
        return self._values(_read(file, np.uint8, (last - first) * self._stride))

    def _sweep(self, file: BinaryIO, rows: np.ndarray) -> np.ndarray:
        """Gather many rows by reading the file once, in order."""
        values = np.empty((len(rows), self.shape[1]), self.dtype)
        order = np.argsort(rows)
        pieces = rows[order] // max(1, BLOCK_BYTES // self._stride)
        for places in np.split(order, np.flatnonzero(np.diff(pieces)) + 1) if len(rows) else ():
            wanted = rows[places]
            run = self._run(file, int(wanted[0]), int(wanted[-1]) + 1)
            values[places] = run[wanted - wanted[0]]
        return values

    def _values(self, data: np.ndarray) -> np.ndarray:
        return data.reshape(-1, self._stride)[:, self.prefix :].view(self.dtype)


def _read(file: BinaryIO, dtype: Any, count: int) -> np.ndarray:
    if isinstance(file, io.FileIO):
        return np.fromfile(file, dtype, count)
    data = np.empty(count * np.dtype(dtype).itemsize, np.uint8)
    return data[: file.readinto(data)].view(dtype)  # type: ignore[attr-defined]


def _reader_at(file: BinaryIO) -> Callable[[int, int], bytes]:
    """Return a function that reads so many bytes at a place, in one system call if it can."""
    if isinstance(file, io.FileIO) and hasattr(os, "pread"):
        return partial(os.pread, file.fileno())

    def read(size: int, place: int) -> bytes:
        file.seek(place)
        return file.read(size)

    return read


class Shards:
    """Matrices of one width, stacked into one."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self.starts[-1]), parts[0].shape[1])
        self.dtype = np.result_type(*{part[:0].dtype for part in parts})

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        rows = row_numbers(index, self.shape[0])
        values = np.empty((len(rows), self.shape[1]), self.dtype)
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        for owner in np.flatnonzero(np.bincount(owners)).tolist():
            places = np.flatnonzero(owners == owner)
            local = rows[places] - self.starts[owner]
            if isinstance(index, slice) and index.step in (None, 1):
                values[places[0] : places[-1] + 1] = self.parts[owner][local[0] : local[-1] + 1]
            else:
                values[places] = self.parts[owner][local]
        return values


@dataclass(frozen=True)
class SideBySide:
    """Matrices of the same rows, with their columns joined."""

    parts: Sequence[Rows]

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        return np.hstack([part[index] for part in self.parts])


@dataclass(frozen=True)
class Converted:
    """A matrix whose rows are another's, passed through a function as they are asked for."""

    source: Any
    convert: Callable[[Any], np.ndarray]
    shape: tuple[int, int]

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        return self.convert(self.source[index])


@dataclass(frozen=True)
class _Run:
    source: Rows
    first: int
    shape: tuple[int, int]

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(self.shape[0])
            return self.source[self.first + start : self.first + stop]
        return self.source[self.first + row_numbers(index, self.shape[0])]


def run_of(matrix: Any, span: slice) -> Any:
    """Return a span of rows as a matrix. Rows in a file stay there until they are asked for."""
    if span == slice(0, matrix.shape[0]):
        return matrix
    if hasattr(matrix, "tocsr"):
        return matrix[span]
    return _Run(matrix, span.start, (span.stop - span.start, matrix.shape[1]))


def converted(source: Any, convert: Callable[[Any], np.ndarray], width: int) -> Rows:
    """Convert a matrix's rows at once if the result is small, and otherwise on demand."""
    rows = Converted(source, convert, (source.shape[0], width))
    if 4 * rows.shape[0] * width > HELD_BYTES:
        return rows
    held = np.empty(rows.shape, np.float32)
    for block in blocks(slice(0, len(held)), width):
        held[block] = rows[block]
    return held


def row_numbers(index: slice | np.ndarray, count: int) -> np.ndarray:
    """Return the rows that a slice, a mask or a list of numbers picks among `count`."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    index = np.asarray(index)
    rows = np.flatnonzero(index) if index.dtype == bool else index.astype(np.int64)
    if len(rows) and not -count <= rows.min() <= rows.max() < count:
        raise IndexError(f"Rows {rows.min()} to {rows.max()} were asked of {count}.")
    return np.where(rows < 0, rows + count, rows)
