"""The two kinds of faiss-gpu index: how each is made and searched, and its limits."""

import importlib
import math
from typing import Any

import numpy as np

from mdrl_scale.graph.index.effort import probes_for
from mdrl_scale.graph.index.exact import GPU_MOST_K, gpu_resources

faiss: Any = importlib.import_module("faiss")  # its stubs lack the GPU classes

_CAGRA_LEAST_ROWS = 100_000
_CAGRA_MOST_ITOPK = 512
_CAGRA_BYTES_PER_ROW = 1024  # its graphs, while it is built
_TRAINING_PER_LIST = 40


class Cagra:
    name = "cagra"

    def new_index(self, card: int, rows: int, width: int) -> Any:
        config = faiss.GpuIndexCagraConfig()
        config.device = card
        return faiss.GpuIndexCagra(gpu_resources(card), width, faiss.METRIC_L2, config)

    def training_rows(self, rows: int, seed: int) -> np.ndarray | None:
        """None: it trains on all the rows, which also adds them."""
        return None

    def allows(self, k: int, effort: float) -> bool:
        return self._itopk(k, effort) <= _CAGRA_MOST_ITOPK

    def settings(self, index: Any, k: int, effort: float) -> Any:
        settings = faiss.SearchParametersCagra()
        settings.itopk_size = self._itopk(k, effort)
        return settings

    def _itopk(self, k: int, effort: float) -> int:
        return 32 * math.ceil(max(k, (32 + k) * effort) / 32)


class InvertedLists:
    name = "ivf"

    def new_index(self, card: int, rows: int, width: int) -> Any:
        config = faiss.GpuIndexIVFFlatConfig()
        config.device = card
        index = faiss.GpuIndexIVFFlat(
            gpu_resources(card), width, self._lists(rows), faiss.METRIC_L2, config
        )
        index.cp.min_points_per_centroid = 1
        return index

    def training_rows(self, rows: int, seed: int) -> np.ndarray | None:
        drawn = np.random.default_rng(seed).permutation(rows)
        return drawn[: self._lists(rows) * _TRAINING_PER_LIST]

    def allows(self, k: int, effort: float) -> bool:
        return max(k, probes_for(effort)) <= GPU_MOST_K

    def settings(self, index: Any, k: int, effort: float) -> Any:
        return faiss.SearchParametersIVF(nprobe=min(probes_for(effort), index.nlist))

    def _lists(self, rows: int) -> int:
        return max(1, min(4 * math.isqrt(rows), rows // _TRAINING_PER_LIST))


def kind_for(rows: int, width: int, room: float) -> Cagra | InvertedLists:
    """CAGRA where the build has it, the rows are many, and it fits in `room` bytes."""
    fits = rows * (8 * width + _CAGRA_BYTES_PER_ROW) <= room
    has_cagra = hasattr(faiss, "GpuIndexCagra") and rows >= _CAGRA_LEAST_ROWS
    return Cagra() if has_cagra and fits else InvertedLists()
