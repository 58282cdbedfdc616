"""Approximate search of a shard on faiss-gpu: CAGRA where the build has it, else inverted lists.

A shard that is too large for the cards is cut into *parts*, runs of regions, which take turns.
"""

import itertools
import math

import numpy as np
import torch

from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.base import BOUND, Lists, Pairs, reaching
from mdrl_scale.graph.index.cells import CellIndex
from mdrl_scale.graph.index.exact import middle
from mdrl_scale.graph.index.faiss_cards import FaissCards
from mdrl_scale.graph.index.faiss_kinds import kind_for
from mdrl_scale.graph.index.lanes import LANES
from mdrl_scale.graph.index.tiles import to_tiles
from mdrl_scale.runtime.job import Job

_USED_SHARE = 0.5  # of a card's free memory
_FIRST_K = 64  # of a search within a radius
_BLOCK_ENTRIES = 1 << 24


class FaissGpuIndex:
    """What passes faiss's limits on k and effort goes to the CPU index, which has none."""

    block_rows = 1 << 20

    def __init__(self, cells: CellIndex, job: Job) -> None:
        self.cells, cards = cells, engine.cards(job)
        shard = cells.shard
        centres = shard.centres[shard.regions.start : shard.regions.stop]
        self.origin, self.width = middle(shard.centres), centres.shape[1]
        room = min(map(engine.free_bytes, cards)) * _USED_SHARE
        sizes = np.array([len(region) * LANES for region in cells.cells_by_region], np.int64)
        part_of = np.cumsum(sizes) * (4 * self.width + 8) // room
        cuts = [0, *(np.flatnonzero(np.diff(part_of)) + 1), len(sizes)]
        self.parts = [
            (np.concatenate(cells.cells_by_region[a:b]), to_tiles(centres[a:b]))
            for a, b in itertools.pairwise(cuts)
            if sizes[a:b].any()
        ]
        self.index = FaissCards(kind_for(int(sizes.sum()), self.width, room), cards, job.seed)
        self.loaded, self.positions = -1, np.empty(0, np.int32)

    @property
    def name(self) -> str:
        return self.index.kind.name

    def nearest(self, queries: np.ndarray, limits: np.ndarray, k: int, effort: float) -> Lists:
        if not self._can(k, effort):
            return self.cells.nearest(queries, limits, k, effort)
        lists = Lists.empty(len(queries), k)
        for part, rows in self._turns(queries, limits):
            lists.absorb(rows, self._search(part, queries[rows], k, effort))
        return lists

    def within(self, queries: np.ndarray, limits: np.ndarray, effort: float) -> Pairs:
        """faiss has no range search on a GPU. A query whose list is full asks for a longer one."""
        found, rows, k = [], np.arange(len(queries), dtype=np.int32), _FIRST_K
        while len(rows) and self._can(k, effort):
            full = []
            for some in np.array_split(rows, -(-len(rows) * k // _BLOCK_ENTRIES)):
                squared, ids = self.nearest(queries[some], limits[some], k, effort)
                inside = squared < limits[some, BOUND, None]
                full.append(some[inside[:, -1]])
                inside &= ~inside[:, -1:]
                found.append(Pairs(some[inside.nonzero()[0]], ids[inside], squared[inside]))
            rows, k = np.concatenate(full), 4 * k
        rest = self.cells.within(queries[rows], limits[rows], effort)
        return Pairs.joined([*found, rest._replace(query=rows[rest.query])])

    def _can(self, k: int, effort: float) -> bool:
        return math.isfinite(effort) and self.index.kind.allows(k, effort)

    def _turns(self, queries: np.ndarray, limits: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """The parts that have visitors, with their visitors. The part on the cards goes first."""
        if len(self.parts) == 1:
            return [(0, np.arange(len(queries)))] if len(queries) else []
        turns = [(i, reaching(queries, limits, part[1])) for i, part in enumerate(self.parts)]
        return sorted((turn for turn in turns if len(turn[1])), key=lambda t: t[0] != self.loaded)

    def _search(self, part: int, queries: np.ndarray, k: int, effort: float) -> Lists:
        self._load(part)
        found = self.index.search(torch.from_numpy(queries - self.origin), k, effort)
        squared, ids = (part.numpy() for part in found)
        padding = (ids < 0) | (ids >= len(self.positions))
        positions = np.where(padding, -1, self.positions[np.where(padding, 0, ids)])
        return Lists(np.where(padding, np.inf, np.maximum(squared, 0)), positions)

    def _load(self, part: int) -> None:
        if part == self.loaded:
            return
        points, self.positions = self.cells.shard.contents(self.parts[part][0])
        points -= self.origin
        self.index.load(torch.from_numpy(points))
        self.loaded = part
