"""Store a bundle, which is nested dicts and lists of arrays and JSON values, without pickle.

On disk it is a folder with `index.json` and one `.npy` file for each array. Since format 2 the
index holds a checksum of each array's file, and one of itself.
"""

import json
import logging
import mmap
import re
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.store.atomic import atomic_folder
from mdrl_scale.store.keys import content_key, file_key

Bundle = dict[str, Any]

log = logging.getLogger("mdrl_scale")

FORMAT_VERSION = 3  # model/migrations.py has the step from each format to the next
_ARRAY = "$array"
_MAPPED_FROM_BYTES = 1 << 24
_ZEROED_BLOCK = bytes(4096)


class DamagedError(InputError):
    """A stored folder has missing, unreadable or changed files."""

    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(folder, cause)
        self.folder, self.cause = folder, cause

    def __str__(self) -> str:
        return (
            f"{self.folder} is damaged or incomplete ({self.cause}). Copy it again, or delete it "
            "and rerun."
        )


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
        index["checksums"] = {name: file_key(partial / name) for name in written.values()}
        index["checksum"] = content_key(json.dumps(index))
        (partial / "index.json").write_text(json.dumps(index), encoding="utf-8")


def load_bundle(folder: Path) -> Bundle:
    """Read and check a bundle. Large arrays are mapped read-only, and tuples come as lists."""

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _ARRAY in value:
            return _load_array(folder / Path(value[_ARRAY]).name)
        # With no checksum, a damaged marker shows as a dict whose only value names an array's file.
        if unchecked and len(value) == 1 and (name := str(*value.values())) in unchecked:
            raise ValueError(f"index.json has a wrong key for {name}")
        return {key.removeprefix("$"): decode(item) for key, item in value.items()}

    index = checked_index(folder)
    unchecked = () if "checksums" in index else {path.name for path in folder.glob("*.npy")}
    try:
        for name, checksum in index.get("checksums", {}).items():
            if file_key(folder / Path(name).name) != checksum:
                raise ValueError(f"{name} does not match its checksum")
        return decode(index["content"])
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise DamagedError(folder, error) from None


def load_if_whole(folder: Path) -> Bundle | None:
    """Read a bundle that can be computed again. Return None if it is absent or damaged."""
    if not folder.exists():
        return None
    try:
        return load_bundle(folder)
    except DamagedError as error:
        log.warning("%s is damaged (%s), so it is computed again.", folder, error.cause)
        return None


def has_checksums(folder: Path) -> bool:
    return "checksums" in checked_index(folder)


def has_zeroed_block(folder: Path) -> bool:
    """Return whether an array's file has 4 KB of zeros, as a crash or a bad disk may leave.

    A sound array can hold such a block too, so this is a sign of damage and no proof.
    """
    for path in folder.glob("*.npy"):
        if path.stat().st_size >= len(_ZEROED_BLOCK):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as m:
                if m.find(_ZEROED_BLOCK) >= 0:
                    return True
    return False


def checked_index(folder: Path) -> dict[str, Any]:
    """Return the content of a bundle's `index.json`. Refuse a damaged one, or a newer format."""
    try:
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        version, checksum = int(index["format"]), index.pop("checksum", None)
    except OSError as error:
        raise DamagedError(folder, error) from None
    except (ValueError, KeyError, TypeError):
        raise DamagedError(folder, "index.json cannot be read") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade mdrl_scale."
        )
    format_1 = version == 1 and checksum is None and index.keys() == {"format", "content"}
    if not format_1 and checksum != content_key(json.dumps(index)):
        raise DamagedError(folder, "index.json does not match its checksum")
    return index


def _load_array(path: Path) -> np.ndarray:
    large = path.stat().st_size >= _MAPPED_FROM_BYTES
    try:
        return np.load(path, mmap_mode="r" if large else None, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError):  # numpy parses the header as Python
        raise ValueError(f"{path.name} is not a whole array") from None
