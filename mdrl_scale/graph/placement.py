"""Decide whether a graph is built whole on the GPU, or from points that the host holds."""

from collections.abc import Sequence

from mdrl_scale.backend.arrays import Array
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.embed.embedded_rows import EmbeddedRows, SmoothedRows, embed_local_rows
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.engine import on_gpu
from mdrl_scale.graph.index.room import has_room
from mdrl_scale.graph.sparse import KNN_NAMES, largest_k
from mdrl_scale.runtime.job import Job

_MOST_K = 500


def points_to_search(points: EmbeddedRows, settings: GraphSettings) -> Array:
    """A collective: return this rank's embedded rows, on the GPU if the graph fits there.

    Points that stay on a GPU get no stage file, as they are quick to embed again.
    """
    job = points.job
    if on_gpu(job) and not isinstance(points, SmoothedRows):
        width = points.read(slice(0, 1)).shape[1]
        if fits_on_gpu(points.scaled.shape[0], width, [settings], job):
            with job.clock.measure("embed"):
                return embed_local_rows(points.space, points.scaled, job, on_gpu=True)
    return points.local()


def fits_on_gpu(
    rows: int, width: int, many: Sequence[GraphSettings], job: Job, placed: bool = False
) -> bool:
    """A collective: return whether every rank's GPU can build these graphs on its share of `rows`.

    `placed` says that this rank's points are on its GPU already.
    """
    if not on_gpu(job) or rows <= neighbours.EXACT_ROWS:
        return False
    if not many or any(one.name not in KNN_NAMES or one.recall >= 1 for one in many):
        return False
    k, share = largest_k(many, rows), -(-rows // job.ranks.size)
    return k <= _MOST_K and not job.ranks.any(not has_room(share, width, k, len(many), placed))
