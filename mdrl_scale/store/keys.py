"""Short keys that change whenever the content behind them does."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import xxhash


def content_key(*parts: Any) -> str:
    """A key for arrays, settings dataclasses and plain values, nested in any way."""
    digest = xxhash.xxh3_128()
    _feed(digest, parts)
    return digest.hexdigest()[:20]


def file_key(path: Path) -> str:
    """A key for the bytes of a file, read in blocks."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()[:20]  # type: ignore[arg-type]


def _feed(digest: xxhash.xxh3_128, value: Any) -> None:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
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
