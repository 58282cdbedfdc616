"""Where a graph is built: whole on the GPU if it fits there, and otherwise in parts."""

from collections.abc import Sequence

from mdrl_scale.backend.arrays import Array
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.embed.embedded_rows import EmbeddedRows, SmoothedRows, embed_local_rows
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.room import has_room
from mdrl_scale.graph.sparse import KNN_NAMES, largest_k
from mdrl_scale.runtime.job import Job

_MOST_K = 500


def points_to_search(points: EmbeddedRows, settings: GraphSettings) -> Array:
    """A collective. Points that stay on a GPU get no stage file: they are quick to embed again."""
    job = points.job
    if job.device == "cuda" and not isinstance(points, SmoothedRows):
        width = points.read(slice(0, 1)).shape[1]
        if fits_on_gpu(points.scaled.shape[0], width, [settings], job):
            with job.clock.measure("embed"):
                return embed_local_rows(points.space, points.scaled, job, on_gpu=True)
    return points.local()


def fits_on_gpu(
    rows: int, width: int, many: Sequence[GraphSettings], job: Job, placed: bool = False
) -> bool:
    """A collective: whether every rank has room for its share of the `rows`.

    `placed` says that this rank's points are on its GPU already.
    """
    if job.device != "cuda" or rows <= neighbours.EXACT_ROWS:
        return False
    if not many or any(one.name not in KNN_NAMES or one.recall >= 1 for one in many):
        return False
    k, share = largest_k(many, rows), -(-rows // job.ranks.size)
    return k <= _MOST_K and not job.ranks.any(not has_room(share, width, k, len(many), placed))
