"""faiss's GPU classes, played by its CPU ones, with the limits and gaps that the real ones have."""

import threading
from types import SimpleNamespace

import faiss
import numpy as np
import torch

from mdrl_scale.graph.index import engine, exact

MOST = 2048


def install(monkeypatch, *, cards=1, free_bytes=1 << 34, cagra=False):
    """Returns a record: the rows of each index built, and the (card, k) of each search."""
    record = SimpleNamespace(built=[], searches=[])

    class Resources:
        def setTempMemory(self, size):
            pass

    class OnCard:
        """It has no `range_search`."""

        def __init__(self, resources, config, index):
            assert isinstance(resources, Resources) and 0 <= config.device < cards
            self.card, self.index, self.busy = config.device, index, threading.Lock()

        def add(self, points):
            assert points.dtype == np.float32 and points.nbytes < free_bytes
            record.built.append(len(points))
            self.index.add(points)

        def search(self, queries, k, *, params):
            assert queries.dtype == np.float32 and len(queries) and k <= MOST
            assert self.busy.acquire(blocking=False), "two threads in one index"
            record.searches.append((self.card, k))
            result = self.index.search(queries, k, params=self.translated(params, k))
            self.busy.release()
            return result

        def add_c(self, count, points):
            record.built.append(count)
            self.index.add_c(count, points)

        def search_c(self, count, queries, k, squared, ids, params):
            assert count and k <= MOST
            record.searches.append((self.card, k))
            self.index.search_c(count, queries, k, squared, ids, self.translated(params, k))

    class InvertedLists(OnCard):
        def __init__(self, resources, width, lists, metric, config):
            super().__init__(
                resources, config, faiss.index_factory(width, f"IVF{lists},Flat", metric)
            )
            self.cp, self.nlist, self.train = self.index.cp, lists, self.index.train
            self.train_c = self.index.train_c

        def translated(self, params, k):
            assert params.nprobe <= MOST
            return params

    class Cagra(OnCard):
        def __init__(self, resources, width, metric, config):
            super().__init__(resources, config, faiss.IndexHNSWFlat(width, 8, metric))
            self.train, self.train_c = self.add, self.add_c

        def translated(self, params, k):
            assert k <= params.itopk_size <= 512
            return faiss.SearchParametersHNSW(efSearch=params.itopk_size)

    def knn_gpu(resources, queries, reference, k, *, device):
        assert isinstance(resources, Resources) and k <= MOST and 0 <= device < cards
        return faiss.knn(queries, reference, k)

    names = {"get_num_gpus": lambda: cards, "StandardGpuResources": Resources, "knn_gpu": knn_gpu}
    names |= {"GpuIndexIVFFlat": InvertedLists, "GpuIndexIVFFlatConfig": SimpleNamespace}
    names |= {"GpuIndexCagra": Cagra, "GpuIndexCagraConfig": SimpleNamespace}
    for name, value in (names | {"SearchParametersCagra": SimpleNamespace}).items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    if not cagra:
        monkeypatch.delattr(faiss, "GpuIndexCagra")
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda card=0: (free_bytes, free_bytes))
    monkeypatch.setattr(engine, "_runs_on", lambda card: True)
    monkeypatch.setattr(exact, "gpu_resources", exact.gpu_resources.__wrapped__)
    monkeypatch.setattr("mdrl_scale.graph.index.faiss_kinds.gpu_resources", exact.gpu_resources)
    return record
