"""A bundle is nested dicts and lists of arrays and JSON values, stored with no pickle.

On disk it is a folder: `index.json`, and one `.npy` file an array, named by its place.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.store.atomic import atomic_folder

Bundle = dict[str, Any]

FORMAT_VERSION = 1
_ARRAY = "$array"
_MAPPED_FROM_BYTES = 1 << 24


def save_bundle(folder: Path, bundle: Bundle) -> None:
    """Write `bundle` atomically, replacing any earlier one."""
    with atomic_folder(folder) as partial:
        taken: set[str] = set()
        written: dict[int, str] = {}  # an array that stands in several places is stored once

        def encode(value: Any, place: str) -> Any:
            if isinstance(value, np.ndarray) and id(value) not in written:
                name = re.sub(r"[^a-z0-9_.]", "_", place.lower().strip("."))[-120:]
                while name in taken:
                    name += "_"
                taken.add(name)
                np.save(partial / f"{name}.npy", value, allow_pickle=False)
                written[id(value)] = f"{name}.npy"
            if isinstance(value, np.ndarray):
                return {_ARRAY: written[id(value)]}
            if isinstance(value, dict):
                # A doubled $ keeps a user's key, such as a column's name, apart from the marker.
                return {
                    re.sub(r"^\$", "$$", key): encode(item, f"{place}.{key}")
                    for key, item in value.items()
                }
            if isinstance(value, list | tuple):
                return [encode(item, f"{place}.{index}") for index, item in enumerate(value)]
            return value.item() if isinstance(value, np.generic) else value

        index = {"format": FORMAT_VERSION, "content": encode(bundle, "")}
        (partial / "index.json").write_text(json.dumps(index), encoding="utf-8")


def load_bundle(folder: Path) -> Bundle:
    """Read a bundle back. Large arrays are memory-mapped and read-only; tuples return as lists."""

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _ARRAY in value:
            path = folder / Path(value[_ARRAY]).name
            large = path.stat().st_size >= _MAPPED_FROM_BYTES
            return np.load(path, mmap_mode="r" if large else None, allow_pickle=False)
        return {key.removeprefix("$"): decode(item) for key, item in value.items()}

    try:
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        if index["format"] <= FORMAT_VERSION:
            return decode(index["content"])
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(
            f"{folder} is damaged or incomplete ({error}). Copy it again, or delete it and rerun."
        ) from None
    raise InputError(
        f"{folder} has format {index['format']}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade mdrl_scale."
    )
