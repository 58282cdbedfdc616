"""Hash values and files into short keys, which name stage files and serve as checksums."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

_SAMPLES, _SAMPLE_BYTES = 256, 1 << 16


def content_key(*parts: Any) -> str:
    """Return a hash of arrays, dataclasses and plain values, nested in any way.

    A change to how they are hashed would orphan every stored checkpoint. So would a new field in
    the settings of training, unless its metadata has `omit_default_from_key`.
    """
    digest = xxhash.xxh3_128()
    _feed(digest, parts)
    return digest.hexdigest()[:20]


def file_key(path: Path) -> str:
    """Return a hash of all the bytes of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()[:20]  # type: ignore[arg-type]


def span_key(path: Path, start: int, length: int) -> str:
    """Return a hash of `length` bytes of a file, from `start` on."""
    with path.open("rb") as file:
        file.seek(start)
        return xxhash.xxh3_128_hexdigest(file.read(length))[:20]


def sampled_key(paths: Sequence[Path]) -> str:
    """Return a hash of large files from their paths, sizes, times and samples of their bytes.

    Copying tools restore the time of modification, but none can restore that of the last change.
    Objects at an address need no samples, since their store gives each a version.
    """
    stats: list[Any] = [path.stat() for path in paths]
    if stats and hasattr(stats[0], "version"):
        return content_key(list(map(str, paths)), [(one.st_size, one.version) for one in stats])
    parts = []
    total = max(sum(stat.st_size for stat in stats), 1)
    for path, stat in zip(paths, stats, strict=True):
        count = 2 + _SAMPLES * stat.st_size // total
        starts = np.unique(np.linspace(0, max(stat.st_size - _SAMPLE_BYTES, 0), count, dtype=int))
        pieces = [span_key(path, start, _SAMPLE_BYTES) for start in starts.tolist()]
        parts.append(
            (str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, pieces)
        )
    return content_key(parts)


def _feed(digest: xxhash.xxh3_128, value: Any) -> None:
    if dataclasses.is_dataclass(value):
        value = {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if not field.metadata.get("omit_default_from_key")
            or getattr(value, field.name) != field.default
        }
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    elif isinstance(value, list | tuple | np.ndarray):
        digest.update(f"[{len(value)}".encode())
        for item in value:
            _feed(digest, item)
    elif value is None or isinstance(value, str | bytes | int | float | np.generic):
        digest.update(f"{value.item() if isinstance(value, np.generic) else value!r},".encode())
    else:
        raise TypeError(f"No stable key for a {type(value).__name__}.")
