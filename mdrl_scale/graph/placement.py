"""Where a graph is built: whole on the GPU if it fits there, and otherwise in parts."""

from collections.abc import Sequence

from mdrl_scale.backend.arrays import Array
from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.embed.embedded_rows import EmbeddedRows, SmoothedRows, embed_local_rows
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.engine import current_gpu, free_bytes
from mdrl_scale.graph.sparse import KNN_NAMES, largest_k
from mdrl_scale.runtime.job import Job

_USED_SHARE = 0.7  # of the GPU's free memory
_COPIES = 5  # of the points: as given, in order, centred, and an index that grows
_BYTES_PER_LINK = 160  # both its directions, while they are sorted and joined
_WORK_BYTES = 3 << 30  # tiles of distances, or faiss's scratch
_MOST_K = 500


def points_to_search(points: EmbeddedRows, settings: GraphSettings) -> Array:
    """Points that stay on a GPU get no stage file: embedding again is as quick as reading."""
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
    """`placed` says that the points are on the GPU already."""
    if job.device != "cuda" or job.ranks.size > 1 or rows <= neighbours.EXACT_ROWS:
        return False
    if not many or any(one.name not in KNN_NAMES or one.recall >= 1 for one in many):
        return False
    k = largest_k(many, rows)
    release_gpu_caches()
    needed = rows * ((_COPIES - placed) * 4 * width + _BYTES_PER_LINK * k * len(many)) + _WORK_BYTES
    fits = needed <= _USED_SHARE * free_bytes(current_gpu())
    return fits and k <= _MOST_K and 2 * rows * k < 2**31
