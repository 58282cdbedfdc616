"""cuVS's all-neighbours build, the peer of the k-nn graph on a GPU. It has not been run on one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import median_seconds

_MOST_DEGREE = 128


def cuvs_peers(task: Any, k: int, target: float) -> dict[str, Callable[[], tuple[float, Any]]]:
    """The peer by its name, or none without cuVS. Its breadth is the length of its inner lists.

    Like ours, its time runs from points on the host to neighbours on the host.
    """
    try:
        import cupy
        from cuvs.common import Resources
        from cuvs.neighbors import all_neighbors, nn_descent
    except ImportError as error:
        print(f"cuVS's all-neighbours build is left out: {error}", flush=True)
        return {}

    def lists(degree: int) -> np.ndarray:
        descent = nn_descent.IndexParams(
            metric="sqeuclidean", graph_degree=degree, intermediate_graph_degree=2 * degree
        )
        settings = all_neighbors.AllNeighborsParams(
            algo="nn_descent", n_clusters=1, overlap_factor=0, nn_descent_params=descent
        )
        points, resources = cupy.asarray(task.points), Resources()
        ids = cupy.empty((len(points), k + 1), np.int64)  # a row may list itself
        all_neighbors.build(points, k + 1, settings, indices=ids, resources=resources)
        resources.sync()
        return ids.get()

    def run(degree: int) -> tuple[float, dict[str, Any]]:
        seconds, ids = median_seconds(partial(lists, degree), 1)
        return seconds, {"graph_degree": degree, "recall": round(task.recall(ids[task.rows]), 4)}

    degree = k + 1  # these runs are not counted, and warm it up
    while run(degree)[1]["recall"] < target and degree < _MOST_DEGREE:
        degree = math.ceil(degree * 1.4)
    return {"cuVS all-neighbours": partial(run, degree)}
