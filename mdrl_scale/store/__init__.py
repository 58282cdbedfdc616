"""Write files atomically, store arrays without pickle, and hash content into short keys."""

from mdrl_scale.store.atomic import atomic_file, atomic_folder, write_json, write_text
from mdrl_scale.store.bundle import (
    FORMAT_VERSION,
    Bundle,
    DamagedError,
    checked_index,
    has_checksums,
    has_zeroed_block,
    load_bundle,
    load_if_whole,
    save_bundle,
)
from mdrl_scale.store.keys import content_key, file_key

__all__ = [
    "FORMAT_VERSION",
    "Bundle",
    "DamagedError",
    "atomic_file",
    "atomic_folder",
    "checked_index",
    "content_key",
    "file_key",
    "has_checksums",
    "has_zeroed_block",
    "load_bundle",
    "load_if_whole",
    "save_bundle",
    "write_json",
    "write_text",
]
