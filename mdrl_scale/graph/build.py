"""Build the graph that the settings name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.card.room import fits_on_gpu
from mdrl_scale.graph.graph import Graph
from mdrl_scale.graph.points import checked_points
from mdrl_scale.graph.radius import find_near
from mdrl_scale.graph.sparse import DEFAULT_K, KNN_NAMES, from_near, from_neighbours
from mdrl_scale.graph.weights import weights_name
from mdrl_scale.runtime.job import Job


def build_graph(points: Any, settings: GraphSettings, job: Job) -> Graph:
    """A collective. `points` are this rank's local rows. `auto` is the symmetric k-nn graph."""
    return build_graphs(points, [settings], job)[0]


def build_graphs(points: Any, many: Sequence[GraphSettings], job: Job) -> list[Graph]:
    """A collective: a graph for each of the settings, from one search for all k and one for ε."""
    ranks = job.ranks
    size = int(ranks.sum(len(points)))
    _check(size, many)
    shape: tuple[int, ...] = getattr(points, "shape", ())
    placed = hasattr(points, "detach") and points.device.type == "cuda"
    on_gpu = len(shape) == 2 and fits_on_gpu(size, shape[1], many, job, placed)
    if on_gpu and (built := _build_on_gpu(points, size, many, job)):
        return built
    points = checked_points(points, ranks.local_rows(size).start)
    if ranks.size > 1 and size <= neighbours.EXACT_ROWS:
        # So few rows are not worth sharding: each rank builds it all and keeps its run.
        whole = build_graphs(
            ranks.concatenate(points), many, replace(job.alone(), warnings=job.warnings)
        )
        return [graph.part(ranks.local_rows(size)) for graph in whole]

    graphs: dict[GraphSettings, Graph] = {}
    if knn := [settings for settings in many if settings.name in KNN_NAMES]:
        lists = neighbours.find_neighbours(points, size, *_k_and_recall(knn, size), job)
        graphs |= {settings: from_neighbours(lists, settings, job) for settings in knn}
    if radii := [settings for settings in many if settings.name == "epsilon"]:
        near = find_near(points, size, radii, job)
        for settings, epsilon in zip(radii, near.epsilons, strict=True):
            graphs[settings] = from_near(near, epsilon, settings, job)
    for settings in many:
        if settings.name == "complete":
            from mdrl_scale.graph.complete import build_complete

            graphs[settings] = build_complete(points, size, settings, job)
    return [graphs[settings] for settings in many]


def _build_on_gpu(points: Any, size: int, many: Sequence[GraphSettings], job: Job) -> list[Graph]:
    """No graphs, if the card's search cannot reach the recall."""
    from mdrl_scale.graph.card.lists import find_on_gpu

    lists = find_on_gpu(points, *_k_and_recall(many, size), job)
    release_gpu_caches()
    return [from_neighbours(lists, settings, job) for settings in many] if lists else []


def _k_and_recall(many: Sequence[GraphSettings], size: int) -> tuple[int, float]:
    k = min(max(settings.k or DEFAULT_K for settings in many), size - 1)
    return k, max(settings.recall for settings in many)


def _check(size: int, many: Sequence[GraphSettings]) -> None:
    if not 0 < size < 2**31:
        raise InputError(f"A graph takes from 1 to {2**31 - 1:,} rows, not {size:,}.")
    for settings in many:
        weights_name(settings)
        if settings.name == "given":
            raise InputError("graph=given needs data.edges, the file of your graph's edges.")
