"""Exact search and k-means: in tiles for narrow rows on a CPU, else on faiss or torch."""

import functools
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import to_host, to_tensor
from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import squared_gap
from mdrl_scale.graph.index.cpu.scan import Tiles
from mdrl_scale.graph.index.cpu.tiles import (
    chunks,
    for_kernels,
    in_threads,
    nearest_ids,
    nearest_in_tiles,
    to_tiles,
)
from mdrl_scale.graph.index.engine import choose_engine, current_gpu, on_gpu
from mdrl_scale.runtime.job import Job

GPU_MOST_K = 2048
_KMEANS_STEPS = 8
_TILES_MOST_COLUMNS, _TILES_MOST_K = 192, 64
# Products lose about 1e-7 of |x|², which may reorder neighbours nearer than this share of it.
_DOUBTFUL = 1e-3


def middle(points: np.ndarray) -> np.ndarray:
    """Return each column's median on a sample, as a centre that outliers do not move."""
    return np.median(points[:: max(1, len(points) // 255)], axis=0)


def exact_search(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Return squared distances, ascending, and int32 ids of the k nearest, for k up to the rows."""
    return ExactRows(reference).search(queries, k, job)


class ExactRows:
    """Rows to search among exactly. Each form of them that a search needs is made once."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = for_kernels(reference)

    def search(self, queries: np.ndarray, k: int, job: Job) -> tuple[np.ndarray, np.ndarray]:
        """Return what `exact_search` does."""
        queries, reference = for_kernels(queries), self.reference
        if suits_tiles(reference, job) and k <= _TILES_MOST_K:
            return nearest_in_tiles(queries, self.tiles, k)
        centre, centred_reference = self._centred
        centred = queries - centre
        ids = _by_products(centred, centred_reference, k, job)
        squared = np.empty(ids.shape, np.float32)
        _measure_pairs(queries, reference, ids, squared)
        order = np.argsort(squared, axis=1, kind="stable")
        squared, ids = np.take_along_axis(squared, order, 1), np.take_along_axis(ids, order, 1)
        reach = squared[:, -1]
        doubtful = (reach > 0) & (reach < _DOUBTFUL * np.einsum("ij,ij->i", centred, centred))
        if doubtful.any():
            squared[doubtful], ids[doubtful] = nearest_in_tiles(queries[doubtful], self.tiles, k)
        return squared, ids

    @functools.cached_property
    def tiles(self) -> Tiles:
        return to_tiles(self.reference)

    @functools.cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        centre = middle(self.reference)
        return centre, self.reference - centre


def kmeans(points: np.ndarray, count: int, job: Job) -> np.ndarray:
    """Return `count` float32 centres, after a few of Lloyd's steps from randomly chosen points."""
    centre = middle(points)
    points = for_kernels(points - centre)
    centres = points[np.random.default_rng(job.seed).permutation(len(points))[:count]]
    in_tiles = suits_tiles(points, job)
    if not in_tiles and choose_engine(job) == "faiss":
        return _kmeans_by_faiss(points, centres) + centre
    runs = [points[run] for run in chunks(len(points), len(points))]
    for _ in range(_KMEANS_STEPS):
        if in_tiles:
            assign = functools.partial(nearest_ids, tiles=to_tiles(centres))
            nearest = np.concatenate(in_threads(assign, runs))
        else:
            nearest = _by_products(points, centres, 1, job)[:, 0]
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        _add_up(points, nearest, sums, sizes)
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres + centre


def suits_tiles(points: np.ndarray, job: Job, most_columns: int = _TILES_MOST_COLUMNS) -> bool:
    """Return whether the CPU's kernels should search these rows, and not a matrix product."""
    # Exact search of 5,000 rows takes `faiss.knn` 9 times as long at 8 columns, and twice at 128.
    return not on_gpu(job) and points.shape[1] <= most_columns


def _kmeans_by_faiss(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    import faiss

    # The caller has sampled already: faiss is neither to sample again nor to warn of few rows.
    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
    model = faiss.Kmeans(points.shape[1], len(centres), niter=_KMEANS_STEPS, **limits)
    model.train(points, init_centroids=centres)
    return np.asarray(model.centroids)


@kernel(_nrt=False)
def _add_up(points: np.ndarray, groups: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> None:
    """Add each point to the sum of its group, and count it there."""
    for i, group in enumerate(groups):
        sizes[group] += 1
        for j in range(points.shape[1]):
            sums[group, j] += points[i, j]


@functools.cache
def gpu_resources(gpu: int) -> Any:
    """Return faiss's scratch memory and streams for this GPU, which all its indexes share."""
    import faiss

    resources = faiss.StandardGpuResources()
    resources.setTempMemory(1 << 28)  # torch and cupy share the GPU
    return resources


def _by_products(queries: np.ndarray, reference: np.ndarray, k: int, job: Job) -> np.ndarray:
    """Return the int32 ids of the k nearest rows, by matrix products on the job's engine."""
    engine = choose_engine(job)
    if engine == "faiss":
        import faiss

        ids = faiss.knn(queries, reference, k)[1]
    elif engine == "faiss-gpu" and k <= GPU_MOST_K:
        import faiss

        gpu = current_gpu()
        ids = faiss.knn_gpu(gpu_resources(gpu), queries, reference, k, device=gpu)[1]
    else:
        from mdrl_scale.graph.index.gpu.distances import nearest_by_products

        points = to_tensor(reference, job.device)
        origin = to_tensor(np.zeros_like(reference[0]), job.device)
        ids = to_host(nearest_by_products(queries, points, k, origin)[1])
    return ids.astype(np.int32)


@kernel(_nrt=False)
def _measure_pairs(
    queries: np.ndarray, reference: np.ndarray, ids: np.ndarray, squared: np.ndarray
) -> None:
    for i in range(len(ids)):
        for place in range(ids.shape[1]):
            squared[i, place] = squared_gap(queries, i, reference, ids[i, place])
