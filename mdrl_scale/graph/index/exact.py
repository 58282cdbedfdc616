"""Exact search and k-means: in tiles for narrow rows on a CPU, else on faiss or torch."""

import functools
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, to_host, to_tensor
from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import squared_gap
from mdrl_scale.graph.index.cpu.tiles import (
    chunks,
    for_kernels,
    in_threads,
    nearest_ids,
    nearest_in_tiles,
    to_tiles,
)
from mdrl_scale.graph.index.engine import choose_engine, current_gpu
from mdrl_scale.runtime.job import Job

GPU_MOST_K = 2048
_KMEANS_STEPS = 8
_TILES_MOST_COLUMNS, _TILES_MOST_K = 192, 64
# Products lose about 1e-7 of |x|², which may reorder neighbours nearer than this share of it.
_DOUBTFUL = 1e-3


def middle(points: np.ndarray) -> np.ndarray:
    """A centre that outliers do not move."""
    return np.median(points[:: max(1, len(points) // 255)], axis=0)


def exact_search(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and int32 ids of the k nearest, ascending. k is at most the rows."""
    queries, reference = for_kernels(queries), for_kernels(reference)
    if _suits_tiles(reference, job) and k <= _TILES_MOST_K:
        return nearest_in_tiles(queries, to_tiles(reference), k)
    centre = middle(reference)
    centred = queries - centre
    ids = _by_products(centred, reference - centre, k, job).astype(np.int32)
    squared = np.empty(ids.shape, np.float32)
    _measure_pairs(queries, reference, ids, squared)
    order = np.argsort(squared, axis=1, kind="stable")
    squared, ids = np.take_along_axis(squared, order, 1), np.take_along_axis(ids, order, 1)
    reach = squared[:, -1]
    doubtful = (reach > 0) & (reach < _DOUBTFUL * np.einsum("ij,ij->i", centred, centred))
    if doubtful.any():
        redone = nearest_in_tiles(queries[doubtful], to_tiles(reference), k)
        squared[doubtful], ids[doubtful] = redone
    return squared, ids


def kmeans(points: np.ndarray, count: int, job: Job) -> np.ndarray:
    """`count` centres, float32."""
    centre = middle(points)
    points = for_kernels(points - centre)
    centres = points[np.random.default_rng(job.seed).permutation(len(points))[:count]]
    if _suits_tiles(points, job):
        return _kmeans_in_tiles(points, centres) + centre
    if choose_engine(job) == "faiss":
        import faiss

        # The caller has sampled already: faiss is neither to sample again nor to warn of few rows.
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
        model = faiss.Kmeans(points.shape[1], count, niter=_KMEANS_STEPS, **limits)
        model.train(points, init_centroids=centres)
        return model.centroids + centre
    for _ in range(_KMEANS_STEPS):
        nearest = _by_products(points, centres, 1, job)[:, 0]
        order = np.argsort(nearest, kind="stable")
        used, starts, sizes = np.unique(nearest[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(points[order], starts, dtype=np.float64) / sizes[:, None]
    return centres + centre


def _suits_tiles(points: np.ndarray, job: Job) -> bool:
    """For narrow rows, picking the least of a matrix product takes longer than the product."""
    return job.device == "cpu" and points.shape[1] <= _TILES_MOST_COLUMNS


def _kmeans_in_tiles(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    runs = [points[run] for run in chunks(len(points), len(points))]
    for _ in range(_KMEANS_STEPS):
        nearest = in_threads(functools.partial(nearest_ids, tiles=to_tiles(centres)), runs)
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        _add_up(points, np.concatenate(nearest), sums, sizes)
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres


@kernel(_nrt=False)
def _add_up(points: np.ndarray, groups: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> None:
    for i, group in enumerate(groups):
        sizes[group] += 1
        for j in range(points.shape[1]):
            sums[group, j] += points[i, j]


@functools.cache
def gpu_resources(gpu: int) -> Any:
    import faiss

    resources = faiss.StandardGpuResources()
    resources.setTempMemory(1 << 28)  # torch and cupy share the GPU
    return resources


def _by_products(queries: np.ndarray, reference: np.ndarray, k: int, job: Job) -> np.ndarray:
    engine = choose_engine(job)
    if engine == "faiss":
        import faiss

        return faiss.knn(queries, reference, k)[1]
    if engine == "faiss-gpu" and k <= GPU_MOST_K:
        import faiss

        gpu = current_gpu()
        return faiss.knn_gpu(gpu_resources(gpu), queries, reference, k, device=gpu)[1]
    return nearest_on_torch(queries, reference, k, np.zeros_like(reference[0]), job)


def nearest_on_torch(
    queries: Array, reference: np.ndarray, k: int, origin: np.ndarray, job: Job
) -> np.ndarray:
    """The ids of the k nearest, by products about `origin` on the job's device."""
    from mdrl_scale.graph.index.gpu.distances import nearest_by_products

    points, about = to_tensor(reference, job.device), to_tensor(origin, job.device)
    return to_host(nearest_by_products(queries, points, k, about)[1])


@kernel(_nrt=False)
def _measure_pairs(
    queries: np.ndarray, reference: np.ndarray, ids: np.ndarray, squared: np.ndarray
) -> None:
    for i in range(len(ids)):
        for place in range(ids.shape[1]):
            squared[i, place] = squared_gap(queries, i, reference, ids[i, place])
