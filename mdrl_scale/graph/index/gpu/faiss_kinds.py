"""The two kinds of faiss-gpu index: how each is made and searched, and its limits."""

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mdrl_scale.graph.index.exact import GPU_MOST_K, gpu_resources
from mdrl_scale.graph.index.search_breadth import probes_for

faiss: Any = importlib.import_module("faiss")  # its stubs lack the GPU classes

# The calls that put points in an index, and the tensors that they read: the points first.
Filling = tuple[list[Callable[[], None]], list[Tensor]]

SEARCH_BYTES = 1 << 30  # what one call may take for its own work
_CAGRA_LEAST_ROWS = 100_000
_CAGRA_MOST_ITOPK = 512
_CAGRA_BYTES_PER_ROW = 1024  # its graphs, while it is built
_TRAINING_PER_LIST = 40


def address(rows: Tensor) -> Any:
    return faiss.cast_integer_to_float_ptr(rows.data_ptr())


class Cagra:
    name = "cagra"

    def new_index(self, gpu: int, rows: int, width: int) -> Any:
        config = faiss.GpuIndexCagraConfig()
        config.device = gpu
        return faiss.GpuIndexCagra(gpu_resources(gpu), width, faiss.METRIC_L2, config)

    def filling(self, index: Any, gpu: int, points: Tensor, seed: int) -> Filling:
        rows, width = points.shape
        if not hasattr(faiss, "Dataset"):  # before faiss 1.16
            return [partial(index.train_c, rows, address(points))], [points]
        if width % 4:  # its rows are whole multiples of 16 bytes
            points = torch.nn.functional.pad(points, (0, -width % 4))
        place = faiss.cast_integer_to_void_ptr(points.data_ptr())
        view = faiss.Dataset.viewDevicePadded(
            place, rows, width, faiss.Float32, points.shape[1], gpu
        )
        return [partial(index.train, view)], [points]

    def queries_at_once(self, width: int, k: int, breadth: float) -> int:
        return max(1, SEARCH_BYTES // (4 * width + 64 * self._itopk(k, breadth)))

    def allows(self, k: int, breadth: float) -> bool:
        return self._itopk(k, breadth) <= _CAGRA_MOST_ITOPK

    def settings(self, index: Any, k: int, breadth: float) -> Any:
        settings = faiss.SearchParametersCagra()
        settings.itopk_size = self._itopk(k, breadth)
        return settings

    def _itopk(self, k: int, breadth: float) -> int:
        return 32 * math.ceil(max(k, (32 + k) * breadth) / 32)


class InvertedLists:
    name = "ivf"

    def new_index(self, gpu: int, rows: int, width: int) -> Any:
        config = faiss.GpuIndexIVFFlatConfig()
        config.device = gpu
        index = faiss.GpuIndexIVFFlat(
            gpu_resources(gpu), width, self._lists(rows), faiss.METRIC_L2, config
        )
        index.cp.min_points_per_centroid = 1
        return index

    def filling(self, index: Any, gpu: int, points: Tensor, seed: int) -> Filling:
        count = min(len(points), self._lists(len(points)) * _TRAINING_PER_LIST)
        drawn = np.random.default_rng(seed).choice(len(points), count, replace=False)
        sample = points[torch.as_tensor(drawn, device=points.device)]
        train = partial(index.train_c, count, address(sample))
        return [train, partial(index.add_c, len(points), address(points))], [points, sample]

    def queries_at_once(self, width: int, k: int, breadth: float) -> int:
        """Bound a call's queries, as faiss keeps a residual and a list for every probe of each."""
        return max(1, SEARCH_BYTES // (probes_for(breadth) * (4 * width + 12 * k + 12)))

    def allows(self, k: int, breadth: float) -> bool:
        return max(k, probes_for(breadth)) <= GPU_MOST_K

    def settings(self, index: Any, k: int, breadth: float) -> Any:
        return faiss.SearchParametersIVF(nprobe=min(probes_for(breadth), index.nlist))

    def _lists(self, rows: int) -> int:
        return max(1, min(4 * math.isqrt(rows), rows // _TRAINING_PER_LIST))


def kind_for(rows: int, width: int, room: float) -> Cagra | InvertedLists:
    """Choose CAGRA if the build has it, the rows are many and it fits in `room` bytes."""
    fits = rows * (8 * width + _CAGRA_BYTES_PER_ROW) <= room
    has_cagra = hasattr(faiss, "GpuIndexCagra") and rows >= _CAGRA_LEAST_ROWS
    return Cagra() if has_cagra and fits else InvertedLists()
