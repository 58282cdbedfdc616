"""Whether a graph can be built whole on the GPU. Other graphs are searched in parts."""

from collections.abc import Sequence

from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.engine import current_gpu, free_bytes
from mdrl_scale.graph.sparse import KNN_NAMES, largest_k
from mdrl_scale.runtime.job import Job

_USED_SHARE = 0.7  # of the GPU's free memory
_COPIES = 5  # of the points: as given, in order, centred, and an index that grows
_BYTES_PER_LINK = 160  # both its directions, while they are sorted and joined
_WORK_BYTES = 3 << 30  # tiles of distances, or faiss's scratch
_MOST_K = 500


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
