"""Put all rows in a space on the GPU, and leave them there for the search."""

import numpy as np
import torch
from torch import Tensor

from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.network import Network
from mdrl_scale.embed.space import Space
from mdrl_scale.runtime.job import Job


def embed_on_gpu(space: Space, scaled: Rows, width: int, job: Job) -> Tensor:
    """What `Space.from_scaled` gives, `width` wide, as one tensor."""
    points = torch.empty((scaled.shape[0], width), dtype=torch.float32, device=job.device)
    with job.watcher.progress("embed", len(points)) as advance:
        for block in blocks(slice(0, len(points)), max(scaled.shape[1], width)):
            job.stop_if_asked()
            _fill(points[block], space, scaled[block], job.device)
            advance(block.stop - block.start)
    return points


def _fill(points: Tensor, space: Space, scaled: np.ndarray, device: str) -> None:
    network = space.embedding
    if not isinstance(network, Network):
        points[:] = torch.tensor(space.from_scaled(scaled), device=device)
        return
    inputs = torch.tensor(scaled, dtype=torch.float32, device=device)
    points[:, : network.width] = network.transform_tensor(inputs)
    if space.join_factor is not None:
        points[:, network.width :] = inputs * space.join_factor
