"""Build the graph that the settings name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mdrl_scale.backend.arrays import Array, is_on_gpu
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.graph import Graph
from mdrl_scale.graph.placement import fits_on_gpu
from mdrl_scale.graph.points import checked_on_gpu, checked_points
from mdrl_scale.graph.radius import find_within_radius
from mdrl_scale.graph.sparse import KNN_NAMES, from_neighbours, from_radius_pairs, largest_k
from mdrl_scale.graph.weights import weights_name
from mdrl_scale.runtime.job import Job


def build_graph(points: Any, settings: GraphSettings, job: Job) -> Graph:
    """A collective: build one graph on this rank's local rows. `auto` is the k-nn graph."""
    return build_graphs(points, [settings], job)[0]


def build_graphs(points: Any, many: Sequence[GraphSettings], job: Job) -> list[Graph]:
    """A collective: build several graphs, from one search for all k and one for all ε.

    Parameters
    ----------
    points : array-like of shape (rows, columns)
        This rank's local rows. In a single process, those are all the rows.
    many : sequence of GraphSettings
        The settings of each graph.
    job : Job
        Gives the device, the seed and the ranks.

    Examples
    --------
    >>> many = [GraphSettings("knn", k=k) for k in (1, 2)]
    >>> [graph.diagnostics["edges"] for graph in build_graphs([[0], [1], [3]], many, Job())]
    [2, 3]
    """
    ranks = job.ranks
    size = int(ranks.sum(len(points)))
    _check_settings(size, many)
    points = _checked_and_placed(points, size, many, job)
    if ranks.size > 1 and size <= neighbours.EXACT_ROWS:
        # So few rows are not worth sharding: each rank builds it all and keeps its run.
        whole = build_graphs(
            ranks.concatenate(points), many, replace(job.alone(), warnings=job.warnings)
        )
        return [graph.part(ranks.local_rows(size)) for graph in whole]

    graphs: dict[GraphSettings, Graph] = {}
    if knn := [settings for settings in many if settings.name in KNN_NAMES]:
        recall = max(settings.recall for settings in knn)
        lists = neighbours.find_neighbours(points, size, largest_k(knn, size), recall, job)
        graphs |= {settings: from_neighbours(lists, settings, job) for settings in knn}
    if radii := [settings for settings in many if settings.name == "epsilon"]:
        near = find_within_radius(points, size, radii, job)
        for settings, epsilon in zip(radii, near.epsilons, strict=True):
            graphs[settings] = from_radius_pairs(near, epsilon, settings, job)
    for settings in many:
        if settings.name == "complete":
            from mdrl_scale.graph.complete import build_complete

            graphs[settings] = build_complete(points, size, settings, job)
    return [graphs[settings] for settings in many]


def _checked_and_placed(points: Any, size: int, many: Sequence[GraphSettings], job: Job) -> Array:
    """A collective: check the points, and put them on every rank's GPU or on none.

    A bad value in one rank's rows raises the same error on all.
    """
    ranks, fault = job.ranks, None
    shape: tuple[int, ...] = getattr(points, "shape", ())
    placed = is_on_gpu(points)
    on_gpu = not ranks.any(len(shape) != 2) and fits_on_gpu(size, shape[1], many, job, placed)
    check = checked_on_gpu if on_gpu else checked_points
    try:
        points = check(points, ranks.local_rows(size).start)
    except InputError as error:
        fault = str(error)
    faults = [message for message in ranks.gather(fault) if message]
    if faults:
        raise InputError(faults[0])
    return points


def _check_settings(size: int, many: Sequence[GraphSettings]) -> None:
    if not 0 < size < 2**31:
        raise InputError(f"A graph takes from 1 to {2**31 - 1:,} rows, not {size:,}.")
    for settings in many:
        weights_name(settings)
        if settings.name == "given":
            raise InputError("graph=given needs data.edges, the file of your graph's edges.")
