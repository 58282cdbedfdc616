"""Each row's k nearest other rows, to a measured recall, as tensors on the card."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.card.distances import measured, truly_nearest
from mdrl_scale.graph.card.regions import Regions
from mdrl_scale.graph.copies import link_copies
from mdrl_scale.graph.index.effort import least_effort
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.graph.neighbours import SAMPLE, TIE, Neighbours
from mdrl_scale.graph.points import LARGEST, checked_points
from mdrl_scale.runtime.job import Job

_BLOCK_ROWS = 1 << 20


def find_on_gpu(given: Any, k: int, recall: float, job: Job) -> Neighbours | None:
    """None if no effort reaches the recall, as when products cannot tell near rows apart."""
    regions, engine = Regions(_checked(given, job), k, job), choose_engine(job)
    index: Any = regions
    if engine == "faiss-gpu":
        from mdrl_scale.graph.card.faiss_search import FaissSearch

        index = FaissSearch(regions, job)
    points, size = regions.points, len(regions.points)

    def exactly(own: Tensor) -> tuple[Tensor, Tensor]:
        return measured(points, own, truly_nearest(points[own], points, regions.origin, k + 1))

    def roughly(own: Tensor, effort: float) -> tuple[Tensor, Tensor]:
        return measured(points, own, index.search(own, k + 1, effort))

    sample = torch.as_tensor(draw_rows(size, SAMPLE, [job.seed, 1]), device=points.device)
    furthest = exactly(sample)[0][:, -1:] * TIE

    def hits_at(effort: float) -> np.ndarray:
        return (roughly(sample, effort)[0] <= furthest).sum(1).cpu().numpy()

    effort, reached = least_effort(hits_at, np.full(len(sample), k), recall, job.ranks)
    if math.isinf(effort):
        return None
    squared, ids = points.new_empty((size, k)), points.new_empty((size, k), dtype=torch.int64)
    with job.watcher.progress("search", size) as advance:
        for own in torch.arange(size, device=points.device).split(_BLOCK_ROWS):
            job.stop_if_asked()
            squared[own], ids[own] = roughly(own, effort)
            if len(short := own[squared[own, -1].isinf()]):
                squared[short], ids[short] = exactly(short)
            advance(len(own))
    _link_copies(points, squared, ids)
    facts = {"engine": engine, "index": index.name, "effort": effort, "recall": reached}
    return Neighbours(regions.rows.cpu().numpy(), np.array([0, size]), squared, ids, facts)


def _checked(given: Any, job: Job) -> Tensor:
    if not isinstance(given, Tensor) or not all(abs(float(x)) <= LARGEST for x in given.aminmax()):
        given = np.require(checked_points(given), requirements="W")  # which names a bad value
    return torch.as_tensor(given, dtype=torch.float32, device=job.device).detach().contiguous()


def _link_copies(points: Tensor, squared: Tensor, ids: Tensor) -> None:
    copies = (squared[:, -1] == 0).nonzero()[:, 0]
    rings = np.full((len(copies), ids.shape[1]), -1)
    link_copies(rings, np.arange(len(copies)), points[copies].cpu().numpy())
    linked = torch.as_tensor(rings, device=ids.device)
    ids[copies] = torch.where(linked < 0, ids[copies], copies[linked])
