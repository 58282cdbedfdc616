"""Keep a frozen backbone's vectors in the user's cache, so that no later run embeds a cell again.

It is one SQLite file of hashes and vectors. Whatever goes wrong with it costs only time.
"""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import xxhash

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import Cell
from mdrl_scale.backbone.cleaning import cleaned
from mdrl_scale.data.content.embedder import Embedder
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import log
from mdrl_scale.store import content_key
from mdrl_scale.store.user_cache import user_cache

if TYPE_CHECKING:
    from sqlite3 import Connection

    from mdrl_scale.backbone.base import Backbone

SIZE_VARIABLE = "MDRL_SCALE_VECTORS_GB"
_USUAL_GB = 2.0
_PATIENCE = 10  # seconds, while another process writes
# A crash may damage it, which the checksums show, so no write waits for the disk.
_SETUP = "PRAGMA synchronous = OFF;"
_SCHEMA = """
PRAGMA page_size = 32768;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS vectors (
    backbone INTEGER, cell INTEGER, checksum BLOB, vector BLOB, UNIQUE (backbone, cell)
);
"""
_Vectors = dict[int, np.ndarray]  # by the hash of the cell


class VectorCache:
    """Embeds as a backbone does, but looks each cell up first, and stores what is new."""

    def __init__(self, backbone: "Backbone", spec: Embedder, cells: int, most_bytes: float) -> None:
        """The whole job has so many distinct `cells`. With `most_bytes` of 0, it only embeds."""
        self.reused = 0
        self._backbone, self._spec, self._most = backbone, spec, most_bytes
        # A job that would fill most of it would push out all other work, and soon its own.
        self._reads = self._writes = most_bytes > 0 and 4 * backbone.width * cells < most_bytes / 2
        if self._reads:
            # Which notices are skipped depends on the other rows, so a text is known by its rest.
            reading = {name: one for name, one in spec.reading.items() if name != "notices"}
            key = replace(cast(BackboneSpec, spec), reading=reading).key
            # The probe shows what the key cannot, such as another release of a tokenizer.
            probe = np.round(backbone.probe * 100).astype(np.int8)
            precision = backbone.device, str(backbone.embeds_in)
            self._key = int(content_key(key, precision, probe)[:15], 16)

    def embed(self, cells: Sequence[Cell], hashes: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
        """Return the cells' vectors, and why some were not read whole. Those are never stored."""
        if not (self._reads or self._writes):
            return self._backbone.embed(cells)
        if "notices" in (reading := self._spec.reading):
            rests = (cleaned(cell, reading) for cell in cells)
            hashes = np.fromiter(map(MODALITIES[self._spec.kind].hash, rests), np.uint64)
        names, found = hashes.view(np.int64).tolist(), _Vectors()
        self._reads = self._reads and _attempt(partial(self._fetch, names, found))
        self.reused += sum(name in found for name in names)
        faults: dict[int, str] = {}
        if new := [place for place, name in enumerate(names) if name not in found]:
            vectors, reasons = self._backbone.embed([cells[place] for place in new])
            faults = {new[number]: reason for number, reason in reasons.items()}
            found |= {names[place]: one for place, one in zip(new, vectors, strict=True)}
            whole = {names[place]: found[names[place]] for place in new if place not in faults}
            self._writes = self._writes and _attempt(partial(self._store, whole))
        return np.stack([found[name] for name in names]), faults

    def _fetch(self, names: list[int], found: _Vectors, database: "Connection") -> None:
        query = "SELECT checksum, CAST(vector AS BLOB) FROM vectors WHERE backbone = ? AND cell = ?"
        database.execute("BEGIN")  # one lock for all
        for name in names:
            checksum, data = database.execute(query, (self._key, name)).fetchone() or (None, None)
            if data and checksum == self._checksum(name, data):
                found[name] = np.frombuffer(data, np.float32)

    def _store(self, vectors: _Vectors, database: "Connection") -> None:
        cells = ((name, one.tobytes()) for name, one in vectors.items())
        rows = ((self._key, name, self._checksum(name, data), data) for name, data in cells)
        database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
        oldest = "SELECT rowid FROM vectors ORDER BY rowid LIMIT 64"
        while _bytes_in_use(database) > self._most:
            if not database.execute(f"DELETE FROM vectors WHERE rowid IN ({oldest})").rowcount:
                break

    def _checksum(self, name: int, data: bytes) -> bytes:
        return xxhash.xxh3_64_digest(data, seed=(self._key ^ name) % (1 << 64))


def allowed_bytes() -> float:
    """Return the size to which the user lets the cache grow. 0 turns it off."""
    given = os.environ.get(SIZE_VARIABLE) or _USUAL_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise InputError(f"{SIZE_VARIABLE} is {given!r}. Set it to a number of gigabytes, or to 0.")


def _attempt(work: Callable[["Connection"], None]) -> bool:
    """Do `work` in one transaction, and return whether it could be done."""
    try:
        import sqlite3  # a Python that was built by hand may lack it

        path = user_cache("vectors") / "vectors-1.sqlite"
        try:
            with closing(sqlite3.connect(path, _PATIENCE)) as database, database:
                database.executescript(_SETUP + _SCHEMA * (not _has_table(database)))
                work(database)
            return True
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                path.unlink(missing_ok=True)  # the next write starts a new one
            raise OSError(f"{path}: {error}") from None
    except (ImportError, OSError, UnicodeError) as error:
        log.info("backbone: going on without the cache of vectors (%s)", error)
        return False


def _has_table(database: "Connection") -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'vectors'").fetchall())


def _bytes_in_use(database: "Connection") -> int:
    names = "page_count", "freelist_count", "page_size"
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return (pages - free) * size
