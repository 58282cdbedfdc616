"""The GPU index in which faiss finds the candidates. Several GPUs may share the queries.

faiss is handed the addresses of tensors, so that nothing is copied for it. It runs on streams of
its own, so the GPUs are waited for before and after each call.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mdrl_scale.backend.arrays import Array
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.gpu import faiss_kinds
from mdrl_scale.graph.index.gpu.faiss_kinds import Cagra, InvertedLists, address, faiss
from mdrl_scale.graph.index.gpu.torch_index import TorchIndex
from mdrl_scale.runtime.job import Job

log = logging.getLogger("mdrl_scale")

_SHARED_FROM_ROWS = 100_000  # with fewer, waking another GPU costs more than it saves
_COPIES = 4  # of a part: as it is, centred, and an index that may take twice its size


class FaissIndex(TorchIndex):
    """Searches with faiss-gpu. A k or a breadth beyond faiss's limits is left to `TorchIndex`."""

    version = "faiss-gpu"
    part_share = 0.8 / _COPIES

    def __init__(self, points: Array, size: int, k: int | None, job: Job) -> None:
        super().__init__(points, size, k, job)
        rows, width = len(self.points) // self.parts, self.shard.width
        own = engine.current_gpu()
        needed = _COPIES * 4 * rows * width + 2 * faiss_kinds.SEARCH_BYTES
        others = engine.usable_gpus(job) if rows >= _SHARED_FROM_ROWS else []
        self.gpus = [own, *(g for g in others if g != own and engine.free_bytes(g) > needed)]
        self.kind = faiss_kinds.kind_for(rows, width, min(map(engine.free_bytes, self.gpus)) / 2)
        self.name = self.kind.name
        self._indexes: list[Any] = []
        self._indexed: list[Tensor] = []  # CAGRA only points to them

    def _load(self, points: Array) -> None:
        self._indexes, self._indexed = [], []  # frees the GPUs first
        super()._load(points)
        try:
            self._build(self._part - self.origin)
        except RuntimeError as error:  # as cuVS may on data with many copies
            if not isinstance(self.kind, Cagra):
                raise
            log.warning("Search uses inverted lists, as CAGRA failed: %s", str(error))
            self.kind, self.name = InvertedLists(), InvertedLists.name
            self._build(self._part - self.origin)

    def _build(self, points: Tensor) -> None:
        self._indexes = [self.kind.new_index(gpu, *points.shape) for gpu in self.gpus]
        plans = [
            self.kind.filling(index, gpu, points.to(f"cuda:{gpu}"), self.job.seed)
            for gpu, index in zip(self.gpus, self._indexes, strict=True)
        ]
        self._run([calls for calls, _ in plans])
        if isinstance(self.kind, Cagra):
            self._indexed = [tensors[0] for _, tensors in plans]

    def _candidates(self, queries: Tensor, k: int, breadth: float) -> Tensor:
        if not self.kind.allows(k, breadth):
            return super()._candidates(queries, k, breadth)
        calls: list[list[Callable[[], None]]] = []
        results = []
        shares = (queries - self.origin).tensor_split(min(len(self.gpus), len(queries)))
        step = self.kind.queries_at_once(queries.shape[1], k, breadth)
        for gpu, index, share in zip(self.gpus, self._indexes, shares, strict=False):
            share, settings = share.to(f"cuda:{gpu}"), self.kind.settings(index, k, breadth)
            squared = share.new_empty((len(share), k))
            results.append((share, squared, torch.empty_like(squared, dtype=torch.int64)))
            calls.append([])
            for some, *found in zip(*(part.split(step) for part in results[-1]), strict=True):
                outputs = address(found[0]), faiss.cast_integer_to_idx_t_ptr(found[1].data_ptr())
                calls[-1].append(
                    partial(index.search_c, len(some), address(some), k, *outputs, settings)
                )
        self._run(calls)
        return torch.cat([ids.to(queries.device) for _, _, ids in results])

    def _run(self, calls: Sequence[Sequence[Callable[[], None]]]) -> None:
        """Make each GPU's calls in order, on one thread a GPU, as an index is not thread-safe."""
        self._wait()
        with ThreadPoolExecutor(len(calls)) as pool:
            list(pool.map(lambda own: [call() for call in own], calls))
        self._wait()

    def _wait(self) -> None:
        for gpu in self.gpus:
            torch.cuda.synchronize(gpu)
