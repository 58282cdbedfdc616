"""Choose among the communities of several resolutions, with no label.

Modularity alone cuts any large group of a k-nn graph into patches, and the silhouette alone favours
two clusters. Their product is high where clusters are apart both in the graph and in the space.
Of resolutions that tie, the one nearest to modularity's own, 1, is taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numba
import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import distinct
from mdrl_scale.cluster.background import map_until_stopped
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.errors import InputError
from mdrl_scale.graph.communities import largest_first, leiden, modularity
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

_RESOLUTIONS = tuple(2.0**power for power in range(3, -9, -1))
# A score within this share of the best, and this much more, ties with it.
_TIED_SHARE, _TIED_GAP = 0.1, 0.01
_SILHOUETTE_ROWS = 3000
_MOST_PIECES_A_CLUSTER = 4
_MOST_AT_ONCE = 4  # each run of Leiden copies the graph


@dataclass(frozen=True)
class Partition:
    clusters: np.ndarray  # by node, the largest first
    resolution: float
    modularity: float
    silhouette: float | None = None

    @property
    def count(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def score(self) -> float:
        return max(self.modularity, 0) * max(self.silhouette or 0, 0)

    def facts(self) -> Bundle:
        figures = {name: value for name, value in vars(self).items() if name != "clusters"}
        return {"count": self.count, **figures}


@dataclass(frozen=True)
class Partitioner:
    """Finds the communities of a graph in which every node has an edge."""

    weights: sp.csr_matrix
    points: np.ndarray  # of the nodes
    given: bool  # the graph is the user's, and not built from the points
    job: Job  # of one rank

    def best(self, count: int | None) -> tuple[Partition, list[Partition]]:
        """Return the partition that is chosen, and all that were tried."""
        if count is not None:
            tried = self._with_count(count)
            return max(tried, key=lambda one: one.modularity), tried
        if self.given:  # the features need not say anything of its communities
            only = self._at(1.0)
            return only, [only]
        tried = []
        for partition in self._at_each_resolution():
            tried.append(self._with_silhouette(partition))
            if partition.resolution <= 1 and self._is_coarsest(partition):
                break
        least = (1 - _TIED_SHARE) * max(one.score for one in tried) - _TIED_GAP
        good = (one for one in tried if one.score >= least)
        return min(good, key=lambda one: abs(np.log(one.resolution))), tried

    def _with_count(self, count: int) -> list[Partition]:
        """Make `count` clusters at each resolution that gives enough, but not far too many."""
        if count > (most := len(np.unique(self.first_copy))):
            raise InputError(
                f"cluster.count={count} is more than the {most:,} different rows that the graph "
                "joins. Lower it, or leave it out."
            )
        found = [self._at(1.0)]
        while found[-1].count < 2 * count and found[-1].count < most:
            found.append(self._at(2 * found[-1].resolution))
        while (
            found[0].count > count
            and found[0].resolution > _RESOLUTIONS[-1]
            and not self._is_coarsest(found[0])
        ):
            found.insert(0, self._at(found[0].resolution / 2))
        enough = [one for one in found if one.count >= count]
        limit = max(_MOST_PIECES_A_CLUSTER * count, *(one.count for one in enough[:2]))
        return [self._merged(one, count) for one in enough if one.count <= limit]

    def _at_each_resolution(self) -> Iterator[Partition]:
        """Yield ever coarser partitions. Leiden takes one thread, so several run side by side."""
        step = min(numba.get_num_threads(), _MOST_AT_ONCE)
        for start in range(0, len(_RESOLUTIONS), step):
            yield from self._at_once(_RESOLUTIONS[start : start + step])

    def _at(self, resolution: float) -> Partition:
        return self._at_once((resolution,))[0]

    def _at_once(self, resolutions: tuple[float, ...]) -> list[Partition]:
        """Return the partition at each resolution. A job that is stopped later keeps them."""

        def search() -> Bundle:
            run = partial(leiden, self.weights, seed=self.job.seed)
            return {"communities": map_until_stopped(run, resolutions, self.job.stop)}

        found = self.job.resumable(f"leiden-{content_key(resolutions)}", search)["communities"]
        partitions = (largest_first(one[self.first_copy]) for one in found)
        return [
            Partition(clusters, resolution, modularity(self.weights, clusters))
            for clusters, resolution in zip(partitions, resolutions, strict=True)
        ]

    def _merged(self, partition: Partition, count: int) -> Partition:
        """Merge communities down to `count` by k-means on their centres, edge or no edge."""
        from sklearn.cluster import KMeans

        if partition.count == count:
            return partition
        self.job.stop_if_asked()
        sizes, middles = np.bincount(partition.clusters), centres(self.points, partition.clusters)
        possible = min(count, len(distinct(middles)[0]))
        means = KMeans(possible, n_init=10, random_state=self.job.seed)
        groups = means.fit_predict(middles, sample_weight=sizes)
        # Communities of a given graph can share a centre. The largest of them then stay apart.
        spare = np.delete(np.arange(len(groups)), np.unique(groups, return_index=True)[1])
        lacking = count - len(np.unique(groups))
        groups[spare[:lacking]] = count + np.arange(lacking)
        clusters = largest_first(groups[partition.clusters])
        return Partition(clusters, partition.resolution, modularity(self.weights, clusters))

    def _with_silhouette(self, partition: Partition) -> Partition:
        from sklearn.metrics import silhouette_score

        rows, distances = self._sample
        clusters = partition.clusters[rows]
        if not 1 < len(np.unique(clusters)) < len(rows):
            return partition
        found = silhouette_score(distances, clusters, metric="precomputed")
        return replace(partition, silhouette=float(found))

    def _is_coarsest(self, partition: Partition) -> bool:
        """Tell whether no edge joins two clusters, so that no lower resolution would merge any."""
        own = np.repeat(partition.clusters, np.diff(self.weights.indptr))
        return bool((own == partition.clusters[self.weights.indices]).all())

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.metrics import pairwise_distances

        rows = draw_rows(len(self.points), _SILHOUETTE_ROWS, self.job.seed)
        return rows, pairwise_distances(self.points[rows])

    @cached_property
    def first_copy(self) -> np.ndarray:
        """The first node with each node's point. Leiden would cut a ring of identical rows."""
        if self.given:
            return np.arange(len(self.points))
        copy_of = distinct(self.points)[1]
        return np.unique(copy_of, return_index=True)[1][copy_of]


def centres(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the mean point of each cluster."""
    shares = (1 / np.bincount(clusters)[clusters]).astype(np.float32)
    return sp.csr_matrix((shares, (clusters, np.arange(len(clusters))))) @ points
