"""Embed each distinct cell of a column once, in blocks that the ranks share and store.

A block is named by the hashes of its cells, in a folder that is named by the embedder. So no later
job repeats one, whatever its labels, its settings or its number of ranks.
"""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from mdrl_scale.backbone.cells import OUT_OF_REACH, TOO_LONG, Cell, Unreadable
from mdrl_scale.backbone.spec import probes_agree, rounding
from mdrl_scale.backend.device import by_device
from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embedder import Embedder
from mdrl_scale.data.content.vector_cache import VectorCache
from mdrl_scale.data.formats.matrices import FileMatrix, Shards
from mdrl_scale.data.rows import Rows
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.store import Bundle, content_key, load_if_whole, save_bundle

_MOST_BLOCKS = 2000
_BLOCKS_AT_ONCE = by_device(cpu=1, gpu=8)  # embedded between two looks for a signal
_HELD_BYTES = 1 << 24
_Block = tuple[Rows, list, np.ndarray]  # its vectors, its faults and the backbone's probe


@dataclass(frozen=True, eq=False)
class Vectors:
    """A column's vectors as `Rows`. Copies of a cell share one."""

    distinct: Rows
    index: np.ndarray  # of each row among the distinct ones
    reasons: dict[int, str]  # why some distinct cells could not be read whole
    key: str  # of the backbone and its precision
    probe: np.ndarray  # `Backbone.probe`, of the backbone that made them

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.distinct.shape[1]

    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray:
        return self.distinct[self.index[rows]]

    @property
    def unreadable(self) -> np.ndarray:
        """A mask of the rows of which nothing could be read."""
        return self.failing(set(self.reasons.values()) - {TOO_LONG.reason})

    @property
    def partly_read(self) -> np.ndarray:
        """A mask of the rows of which only the start was read."""
        return self.failing([TOO_LONG.reason])

    def failing(self, reasons: Collection[str]) -> np.ndarray:
        """Return a mask of the rows that were not read whole for one of these reasons."""
        return np.isin(self.index, [n for n, why in self.reasons.items() if why in reasons])


def embed_column(
    content: Content, spec: Embedder, mixed_precision: bool, job: Job, cached_bytes: float = 0
) -> Vectors:
    """A collective: return the vectors of a column, from the job's stages as far as they have them.

    With `cached_bytes`, other cells are looked up in the user's cache, which may grow to that size.
    """
    firsts, index = _distinct(content.hashes)
    size = content.modality.block_rows
    while size * _MOST_BLOCKS < len(firsts):
        size *= 2
    blocks = [firsts[start : start + size] for start in range(0, len(firsts), size)]
    key = content_key(spec.key, rounding(spec.reading, job.device, mixed_precision))
    folder = job.cache and job.cache / f"backbone-{key}"
    paths = [folder and folder / content_key(content.hashes[rows]) for rows in blocks]
    done: dict[int, _Block] = {}

    def check_own() -> None:
        for number in range(job.ranks.rank, len(blocks), job.ranks.size):
            if (path := paths[number]) and "probe" in (stored := load_if_whole(path) or {}):
                rows, faults = blocks[number], stored["faults"]
                if not any(_is_transient(why, content, rows[at]) for at, why in faults):
                    done[number] = _on_disk(path, stored)

    def embed_own(numbers: list[int], cells: Iterator[Cell]) -> None:
        backbone = spec.load(job.device, mixed_precision)
        cache = VectorCache(backbone, spec, len(firsts), cached_bytes)
        total = sum(len(blocks[number]) for number in numbers)
        with job.watcher.progress(f"Embedding {content.kind}s", total) as advance:
            for number in numbers:
                block = _embed(cache, cells, blocks[number], content, job) | {
                    "probe": backbone.probe
                }
                done[number] = block["vectors"], block["faults"], block["probe"]
                if path := paths[number]:
                    save_bundle(path, block)
                    done[number] = _on_disk(path, block)
                advance(len(blocks[number]))
        if cache.reused and job.ranks.first:
            log.info("backbone: %d of %d vectors came from your cache", cache.reused, total)

    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with job.clock.measure("backbone"), job.turn(folder) if folder else nullcontext():
        check_own()
        stored = {number for part in job.ranks.gather(list(done)) for number in part}
        missing = [number for number in range(len(blocks)) if number not in stored]
        if stored and job.ranks.first:
            log.info("backbone: reused %d of %d blocks", len(stored), len(blocks))
        own = missing[job.ranks.local_rows(len(missing))]
        # Equal work matters most, so the blocks do not follow the ranks' shares of the files.
        rows = np.concatenate([firsts[:0], *(blocks[number] for number in own)])
        cells = content.borrowing(rows, job, whole_pass=True).stream(rows)
        gather_or_raise(lambda: embed_own(own, cells) if own else None, job.ranks)
    parts, faults, probes = zip(*job.ranks.gather_by_key(done), strict=True)
    if not all(probes_agree(probe, probes[0]) for probe in probes):
        raise InputError(
            f"{spec.name} no longer gives the vectors that are stored for some of these rows. Its "
            f"files, or the release of transformers, have changed. Delete {folder} and run again."
        )
    reasons = {n * size + place: why for n, found in enumerate(faults) for place, why in found}
    vectors = Shards(parts)
    small = 4 * vectors.shape[0] * vectors.shape[1] <= _HELD_BYTES
    return Vectors(vectors[:] if small else vectors, index, reasons, key, probes[0])


def _distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at which a cell first appears, and each row's place among those."""
    _, firsts, index = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[index]


def _embed(
    cache: VectorCache, cells: Iterator[Cell], rows: np.ndarray, content: Content, job: Job
) -> Bundle:
    """Embed the next of the `cells`, which are those of these rows."""
    step, faults = content.modality.block_rows * _BLOCKS_AT_ONCE[job.device], []
    parts: list[np.ndarray] = []
    for start in range(0, len(rows), step):
        if job.stop.is_set():
            raise Preempted
        hashes = content.hashes[rows[start : start + step]]
        vectors, reasons = cache.embed(list(islice(cells, len(hashes))), hashes)
        faults += [(start + place, reason) for place, reason in reasons.items()]
        parts.append(vectors)
    return {"vectors": np.concatenate(parts), "faults": faults}


def _is_transient(reason: str, content: Content, row: int) -> bool:
    """Return whether a file could be hashed but was then out of reach, so deserves another try."""
    if not reason.startswith(OUT_OF_REACH):
        return False
    return content.hashes[row] != content.modality.hash(Unreadable(reason))


def _on_disk(folder: Path, block: Bundle) -> _Block:
    path, vectors = folder / "vectors.npy", block["vectors"]
    header = path.stat().st_size - vectors.nbytes
    matrix = FileMatrix(path, header, vectors.dtype, vectors.shape)
    return matrix, block["faults"], np.array(block["probe"])
