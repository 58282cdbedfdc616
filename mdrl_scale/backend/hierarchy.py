"""Group strongly joined rows, then group the groups, until few are left.

The levels precondition the solvers, and give the connected components almost for nothing: a group
is connected, so the graph has the components of its top level, plus those that closed on the way.
Each rank groups its own rows. The few groups left are then pooled, and held by every rank.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mdrl_scale.backend.exchange import Halo
from mdrl_scale.backend.kernels import Array, Csr, Kernels, Matrix

_STRONG_SHARE = 0.25  # of a row's heaviest edge
# Each wave makes seeds of this share of the rows still alone, and grows them by so many edges.
_WAVES = ((0.06, 2), (0.3, 1))
_CLOSED = 0.01  # cut over volume, as a share of the level's largest
_MOST_LEVELS = 32


@dataclass(frozen=True)
class Level:
    """One step of coarsening: the groups into which the rows of the level below are merged."""

    groups: np.ndarray  # for each row of the level below; −1 for one with no edge left
    groups_on_device: Array
    members: Matrix  # ones, groups by rows below
    cuts: np.ndarray  # each group's weight to all others
    volumes: np.ndarray  # the sum of its rows' degrees
    merged: np.ndarray  # whether it differs from a row of the level below
    pooled: bool = False  # whether the level below is split between ranks, and this one is not


@dataclass(frozen=True)
class Hierarchy:
    """A graph's ever coarser levels, and its connected components."""

    levels: list[Level]
    top: np.ndarray | None  # the dense weights between the last level's groups, if they are few
    components: np.ndarray  # each row's component
    count: int  # components that this rank knows of
    shared: int  # the first so many have the same number on every rank; the rest are its own


def coarsen(
    kernels: Kernels, matrix: Matrix, degrees: np.ndarray, size: int, halo: Halo | None
) -> Hierarchy:
    """A collective: build the hierarchy of a graph of `size` rows from this rank's `matrix`."""
    # Few enough that inverting the top level costs less than some iterations.
    few = int(np.clip(np.sqrt(size), 48, 1200))
    levels: list[Level] = []
    if halo is None:
        graph = _climb(kernels, matrix, degrees, 0, few, levels)
        own_levels = len(levels)
    else:
        share = max(4 * few // halo.link.ranks.size, 16)
        graph = _climb(kernels, matrix, degrees, len(halo.ghosts), share, levels)
        own_levels = len(levels)
        graph = _pool(kernels, graph, halo, levels)
        if graph.shape[0] > few:
            graph = _climb(kernels, kernels.matrix(graph), levels[-1].cuts, 0, few, levels)
    count, components = connected_components(graph, directed=False)
    shared = count
    for depth in reversed(range(len(levels))):
        groups = levels[depth].groups
        closed = np.flatnonzero(groups < 0)
        components = np.append(components, -1).astype(np.int32)[groups]
        components[closed] = count + np.arange(len(closed))
        count += len(closed)
        if depth > own_levels:  # what closed below the pooling is one rank's own
            shared = count
    top = graph.toarray().astype(np.float64) if 0 < graph.shape[0] <= few else None
    return Hierarchy(levels, top, components, count, shared)


def from_components(kernels: Kernels, ids: np.ndarray, count: int) -> Hierarchy:
    """Build one level from component numbers that all ranks share. −1 marks an isolated row."""
    groups, alone = ids.astype(np.int32), ids < 0
    level = _level(kernels, groups, np.zeros(count), np.zeros(count), pooled=True)
    level = replace(level, merged=np.ones(count, bool))  # the same on every rank
    components = np.where(alone, count + np.cumsum(alone) - 1, ids)
    return Hierarchy([level], None, components, count + int(alone.sum()), count)


def members_of(groups: np.ndarray, count: int) -> Csr:
    """Return the membership matrix, of groups by rows, with a one where a row is in a group."""
    rows = np.flatnonzero(groups >= 0).astype(np.int32)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (groups[rows], rows)), (count, len(groups)))


def sum_by_group(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(groups + 1, values, count + 1)[1:].astype(np.float64)


def row_sums(matrix: Csr) -> np.ndarray:
    """Return the row sums in float64, by blocks, so the weights are never all widened at once."""
    sums = np.zeros(matrix.shape[0])
    for first in range(0, len(sums), 1 << 14):
        starts = matrix.indptr[first : first + (1 << 14) + 1]
        filled = np.flatnonzero(np.diff(starts))
        data = matrix.data[starts[0] : starts[-1]].astype(np.float64)
        sums[first + filled] = np.add.reduceat(data, starts[filled] - starts[0])
    return sums


def _climb(
    kernels: Kernels, matrix: Matrix, cuts: np.ndarray, ghosts: int, few: int, levels: list[Level]
) -> Csr:
    """Add levels until `few` groups are left, and return their graph. Ghosts stay ungrouped."""
    random = np.random.default_rng(0)  # every rank must group a pooled graph alike
    volumes = levels[-1].volumes if levels else cuts
    for _ in range(_MOST_LEVELS):
        openness = cuts / np.maximum(volumes, 1e-300)
        groups, count = _group(kernels, matrix, openness, ghosts, random)
        columns = np.concatenate([groups, count + np.arange(ghosts, dtype=np.int32)])
        graph = kernels.contract(matrix, columns, (count, count + ghosts))
        cuts = row_sums(graph)
        volumes = sum_by_group(groups, volumes, count)
        levels.append(_level(kernels, groups, cuts, volumes))
        if count <= few or (ghosts and count > 0.9 * len(groups)):  # the rest lean on other ranks
            break
        matrix = kernels.matrix(graph)
    return graph


def _group(
    kernels: Kernels, matrix: Matrix, openness: np.ndarray, ghosts: int, random: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Grow groups from random seeds along strong edges, so that none straddles a weak link."""
    joined = openness > 0
    # A finished cluster waits for the others. Joined to part of one, its labels would pin it.
    waiting = openness < _CLOSED * openness.max(initial=0)
    columns = np.full(len(joined) + ghosts, -1, np.int32)
    groups = columns[: len(joined)]
    count = 0
    for share, steps in (*_WAVES, (1, 0)):
        alone = np.flatnonzero(joined & (groups < 0))
        seeds = alone[(random.random(len(alone)) < share) | waiting[alone]]
        groups[seeds] = count + np.arange(len(seeds))
        count += len(seeds)
        for _ in range(steps):
            groups[:] = kernels.adopt(matrix, columns, _STRONG_SHARE)
    return groups, count


def _pool(kernels: Kernels, graph: Csr, halo: Halo, levels: list[Level]) -> Csr:
    """Add a level that numbers every rank's groups in one run, and return their whole graph."""
    ranks = halo.link.ranks
    joined = levels[-1].cuts > 0
    bounds = np.cumsum([0, *ranks.gather(int(joined.sum()))])
    groups = np.where(joined, bounds[ranks.rank] + np.cumsum(joined) - 1, -1).astype(np.int32)
    by_row = groups
    for level in reversed(levels):
        by_row = np.append(by_row, np.int32(-1))[level.groups]
    columns = np.concatenate([groups, halo.fetch(by_row)])
    edges = graph.tocoo()
    shape = (int(bounds[-1]),) * 2
    own = sparse.csr_array((edges.data, (groups[edges.row], columns[edges.col])), shape).tocoo()
    data, row, column = (
        ranks.concatenate(part.astype(kind))
        for part, kind in ((own.data, np.float32), (own.row, np.int32), (own.col, np.int32))
    )
    whole = sparse.csr_array((data, (row, column)), shape)
    volumes = ranks.concatenate(levels[-1].volumes[joined])
    levels.append(_level(kernels, groups, row_sums(whole), volumes, pooled=True))
    return whole


def _level(
    kernels: Kernels,
    groups: np.ndarray,
    cuts: np.ndarray,
    volumes: np.ndarray,
    pooled: bool = False,
) -> Level:
    members = members_of(groups, len(cuts))
    merged = np.diff(members.indptr) > 1
    on_device = kernels.upload(groups, np.int32)
    return Level(groups, on_device, kernels.matrix(members), cuts, volumes, merged, pooled)
