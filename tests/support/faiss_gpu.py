"""faiss's GPU classes, played by its CPU ones, with the limits and gaps that the real ones have.

They are used beside the stand-in for torch's GPU.
"""

import ctypes
import threading
from types import SimpleNamespace

import numpy as np

from mdrl_scale.graph.index import engine, exact

MOST = 2048


def install(monkeypatch, *, gpus=1, free_bytes=1 << 34, scratch_bytes=1 << 31, cagra=None):
    """Returns a record: the rows of each index built, and the (GPU, k) of each search.

    `cagra` is the release of faiss whose CAGRA there is, "1.15" or "1.16", or "failing".
    """
    import faiss  # here, so that the tests of a real GPU load without it

    record = SimpleNamespace(built=[], searches=[])

    class Resources:
        def setTempMemory(self, size):
            pass

    class OnGpu:
        """It has no `range_search`."""

        def __init__(self, resources, config, index):
            assert isinstance(resources, Resources) and 0 <= config.device < gpus
            self.gpu, self.index, self.busy = config.device, index, threading.Lock()

        def add_c(self, count, points):
            assert 4 * count * self.index.d < free_bytes
            record.built.append(count)
            self.index.add_c(count, points)

        def search_c(self, count, queries, k, squared, ids, params):
            assert count and k <= MOST
            assert self.busy.acquire(blocking=False), "two threads in one index"
            record.searches.append((self.gpu, k))
            self.index.search_c(count, queries, k, squared, ids, self.translated(params, k, count))
            self.busy.release()

    class InvertedLists(OnGpu):
        def __init__(self, resources, width, lists, metric, config):
            super().__init__(
                resources, config, faiss.index_factory(width, f"IVF{lists},Flat", metric)
            )
            self.cp, self.nlist, self.train_c = self.index.cp, lists, self.index.train_c

        def translated(self, params, k, count):
            assert params.nprobe <= MOST
            assert count * params.nprobe * (4 * self.index.d + 12 * k + 12) <= scratch_bytes
            return params

    class Cagra(OnGpu):
        def __init__(self, resources, width, metric, config):
            super().__init__(resources, config, faiss.IndexHNSWFlat(width, 8, metric))

        def train_c(self, count, points):
            assert cagra != "1.16", "it takes only a Dataset"
            if cagra == "failing":
                raise RuntimeError("too many invalid or duplicated neighbor nodes")
            self.add_c(count, points)

        def train(self, dataset):
            self.add_c(len(dataset), faiss.swig_ptr(dataset))

        def translated(self, params, k, count):
            assert k <= params.itopk_size <= 512
            return faiss.SearchParametersHNSW(efSearch=params.itopk_size)

    def view_device_padded(place, rows, width, number_type, stride, gpu):
        assert number_type == faiss.Float32 and stride == -(-width // 4) * 4
        memory = (ctypes.c_float * (rows * stride)).from_address(int(place))
        values = np.frombuffer(memory, np.float32).reshape(rows, stride)
        assert int(place) % 16 == 0 and not values[:, width:].any()
        return values[:, :width].copy()

    def knn_gpu(resources, queries, reference, k, *, device):
        assert isinstance(resources, Resources) and k <= MOST and 0 <= device < gpus
        return faiss.knn(queries, reference, k)

    names = {"get_num_gpus": lambda: gpus, "StandardGpuResources": Resources, "knn_gpu": knn_gpu}
    names |= {"GpuIndexIVFFlat": InvertedLists, "GpuIndexIVFFlatConfig": SimpleNamespace}
    names |= {"GpuIndexCagra": Cagra, "GpuIndexCagraConfig": SimpleNamespace}
    for name, value in (names | {"SearchParametersCagra": SimpleNamespace}).items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    if cagra == "1.16":
        dataset = SimpleNamespace(viewDevicePadded=view_device_padded)
        monkeypatch.setattr(faiss, "Dataset", dataset, raising=False)
    if not cagra:
        monkeypatch.delattr(faiss, "GpuIndexCagra")
    monkeypatch.setattr(engine, "free_bytes", lambda gpu: free_bytes)
    monkeypatch.setattr(engine.faiss_probe, "failure", lambda gpu: None)
    monkeypatch.setattr(exact, "gpu_resources", exact.gpu_resources.__wrapped__)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_kinds.gpu_resources", exact.gpu_resources)
    return record
