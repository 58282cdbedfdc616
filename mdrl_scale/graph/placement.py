"""Put the points of a graph where they will be searched: on the GPU if it all fits there."""

from typing import Any

from mdrl_scale.config import GraphSettings
from mdrl_scale.embed.embedded_rows import EmbeddedRows, SmoothedRows, embed_local_rows
from mdrl_scale.graph import fits_on_gpu


def points_to_search(points: EmbeddedRows, settings: GraphSettings) -> Any:
    """Points that stay on a GPU get no stage file: embedding again is as quick as reading."""
    job = points.job
    if job.device == "cuda" and not isinstance(points, SmoothedRows):
        width = points.read(slice(0, 1)).shape[1]
        if fits_on_gpu(points.scaled.shape[0], width, [settings], job):
            with job.clock.measure("embed"):
                return embed_local_rows(points.space, points.scaled, job, on_gpu=True)
    return points.local()
