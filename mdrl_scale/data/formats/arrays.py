"""Read array files: .npy, .npz (dense or scipy sparse), safetensors, .fvecs and .fbin."""

import json
import math
import tokenize
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.files import format_of, origin_of, reading
from mdrl_scale.data.formats.matrices import Converted, FileMatrix, Shards
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed

_TENSOR_TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "FIU"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("F", 1)
}
_ONLY = ""  # the name of the array in a format that holds just one


class ArrayFiles:
    """Shards that hold the same named arrays. A row of several axes is flattened."""

    from_text = untyped = False

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.origin = origin_of(paths)
        self._shapes = [_shapes(path) for path in paths]
        self.shapes = self._shapes[0]
        self.names = [name for name in self.shapes if name != _ONLY]
        self._starts = np.zeros(1, np.int64)

    def matrix(self, name: str) -> Any:
        """Return an array as a CSR matrix, or as something that gives rows in their stored type."""
        parts = []
        for path, shapes in zip(self.paths, self._shapes, strict=True):
            if name not in shapes:
                raise InputError(f"{path} has no array {name!r}, though {self.paths[0]} has.")
            with reading(path, KeyError, TypeError, NotImplementedError):
                parts.append(_open(path, name))
            if parts[-1].shape[1] != parts[0].shape[1]:
                raise InputError(
                    f"{path} has {parts[-1].shape[1]} columns, and {self.paths[0]} has "
                    f"{parts[0].shape[1]}. Shards must agree: pick them with a glob."
                )
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        if len(parts) == 1:
            return parts[0]
        if any(hasattr(part, "tocsr") for part in parts):
            import scipy.sparse

            return scipy.sparse.vstack(parts, format="csr")
        return Shards(parts)

    def values(self, name: str) -> np.ndarray:
        """Read a whole array into memory, as a dense matrix."""
        matrix = self.matrix(name)
        values = matrix.toarray() if hasattr(matrix, "tocsr") else matrix[:]
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def place(self, row: int) -> str:
        """Say where a row of the array that was last opened is."""
        shard = int(np.searchsorted(self._starts, row, side="right")) - 1
        return f"{self.paths[shard]}, row {row - self._starts[shard]} (counting from 0)"

    def only(self, candidates: Sequence[str], purpose: str, setting: str) -> str:
        """Return the only one of the `candidates`, or refuse the file if it has none or several."""
        if len(candidates) == 1:
            return candidates[0]
        shapes = listed(list(self.shapes.items())).replace(f"({_ONLY!r}, ", "(shape ")
        way_out = f" Name it with {setting}=NAME." if candidates else ""
        raise InputError(
            f"{self.origin} has {'several arrays' if candidates else 'no array'} that could hold "
            f"{purpose}: it has {shapes}.{way_out}"
        )


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    kind = format_of(path)
    with reading(path, KeyError, TypeError, AttributeError, SyntaxError, tokenize.TokenError):
        if kind == "npy":
            with path.open("rb") as file:
                return {_ONLY: _npy_header(file, path)[0]}
        if kind == "safetensors":
            return {name: tuple(entry["shape"]) for name, entry in _tensors(path)[0].items()}
        if kind != "npz":
            return {_ONLY: _open(path, _ONLY).shape}
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_expansion(path, path.stat().st_size, unpacked)
            if unpacked > psutil.virtual_memory().total // 2:
                raise InputError(
                    f"{path} holds {unpacked / 1e9:.1f} GB, and an .npz is read whole. "
                    "Save the features as .npy, which streams from disk."
                )
            shapes = {}
            for member in archive.infolist():
                with archive.open(member) as stream:
                    shape, _, dtype = _npy_header(stream, path)
                if math.prod(shape) * dtype.itemsize > member.file_size:
                    raise ValueError(f"{member.filename} is shorter than its shape")
                shapes[member.filename.removesuffix(".npy")] = shape
        if {"format", "shape", "data"} <= shapes.keys():
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return {_ONLY: tuple(arrays["shape"].tolist())}
        return shapes


def _open(path: Path, name: str) -> Any:
    kind = format_of(path)
    if kind == "npz":
        if name == _ONLY:
            return _sparse(path)
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            array = arrays[name]
        return array.reshape(_flat(array.shape))
    if kind == "npy":
        with path.open("rb") as file:
            shape, by_column, dtype = _npy_header(file, path)
            matrix = FileMatrix(path, file.tell(), dtype, _flat(shape), by_column=by_column)
            if 0 in matrix.shape or (by_column and len(shape) > 2):
                file.seek(0)
                return np.load(file, allow_pickle=False).reshape(matrix.shape)
        return matrix
    if kind == "safetensors":
        entries, start = _tensors(path)
        entry = entries[name]
        if entry["dtype"] not in _TENSOR_TYPES:
            raise InputError(f"{path} holds {entry['dtype']} values. Save them as F16 or F32.")
        dtype = np.dtype(_TENSOR_TYPES[entry["dtype"]])
        matrix = FileMatrix(path, start + entry["data_offsets"][0], dtype, _flat(entry["shape"]))
        return Converted(matrix, _widened, matrix.shape) if entry["dtype"] == "BF16" else matrix
    first, second = _integers(path, 0, 2)
    size = path.stat().st_size
    if kind == "fbin":
        if size != 8 + 4 * first * second or not second:
            raise ValueError(f"its header says {first:,} rows of {second:,}, in {size:,} bytes")
        return FileMatrix(path, 8, np.dtype("<f4"), (first, second))
    if not first or size % (4 + 4 * first):
        raise ValueError(f"{size:,} bytes are not whole rows of {first:,} values")
    rows = size // (4 + 4 * first)
    if _integers(path, size - 4 - 4 * first, 1) != [first]:
        raise ValueError("its rows differ in length")
    return FileMatrix(path, 0, np.dtype("<f4"), (rows, first), prefix=4)


def _integers(path: Path, start: int, count: int) -> list[int]:
    with path.open("rb") as file:
        file.seek(start)
        return np.frombuffer(file.read(4 * count), "<u4").tolist()


def _npy_header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    is_old = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which could run code and are never loaded. "
            "Save it with a plain type, such as array.astype(float) or array.astype(str)."
        )
    if dtype.names:
        raise InputError(f"{path} holds records. Save it as a table, such as Parquet or CSV.")
    return shape, by_column, dtype


def _tensors(path: Path) -> tuple[dict[str, Any], int]:
    """Return a safetensors header, and where the data starts. Its library would map the file."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > limits.LONGEST_LINE:
            raise ValueError("its header is too long")
        entries = json.loads(file.read(length))
    entries.pop("__metadata__", None)
    return entries, 8 + length


def _sparse(path: Path) -> Any:
    import scipy.sparse

    with path.open("rb") as file:
        matrix = scipy.sparse.load_npz(file)
    if matrix.ndim != 2:
        raise ValueError("it is not a matrix")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def _widened(bfloat16: np.ndarray) -> np.ndarray:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)


def _flat(shape: Sequence[int]) -> tuple[int, int]:
    return (shape[0] if shape else 1), math.prod(shape[1:])
