"""Estimate how much GPU memory it takes to build a k-nn graph there."""

from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.graph.index import engine

_USED_SHARE = 0.7  # of the GPU's free memory
_COPIES = 5  # of the points: as given, in order, centred, and an index that grows
_BYTES_PER_LINK = 160  # for both directions of an edge, while they are sorted and joined
_WORK_BYTES = 3 << 30  # tiles of distances, or faiss's scratch


def has_room(rows: int, width: int, k: int, graphs: int = 1, placed: bool = True) -> bool:
    """Return whether this rank's GPU can build k-nn graphs on so many rows.

    `placed` says that the points are on it already.
    """
    release_gpu_caches()
    needed = rows * ((_COPIES - placed) * 4 * width + _BYTES_PER_LINK * k * graphs) + _WORK_BYTES
    return needed <= _USED_SHARE * engine.free_bytes(engine.current_gpu()) and 2 * rows * k < 2**31
