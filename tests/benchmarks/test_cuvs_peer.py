"""The cuVS peer's tuning, on a stand-in with the signatures of cuVS's Python API."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks import gpu_check_parts
from benchmarks.cuvs_peer import cuvs_peers
from benchmarks.graphs import K, Task
from tests.support.cupy_double import DeviceArray, pretend_gpu
from tests.support.neighbours import blobs


def build(dataset, k, params, *, indices, resources):
    """Exact from a degree of 20, and otherwise half wrong."""
    ids = np.argsort(cdist(dataset.get(), dataset.get()), axis=1)
    stride = 1 if params.nn_descent_params.graph_degree >= 20 else 2
    indices[:] = DeviceArray(ids[:, : stride * k : stride])


@pytest.fixture
def cuvs(monkeypatch):
    space = SimpleNamespace
    modules = {
        "cuvs": space(),
        "cuvs.common": space(Resources=lambda: space(sync=lambda: None)),
        "cuvs.neighbors": space(
            all_neighbors=space(AllNeighborsParams=space, build=build),
            nn_descent=space(IndexParams=space),
        ),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)


def test_the_peer_is_timed_at_the_least_degree_that_meets_the_recall(cuvs):
    with pretend_gpu():
        (run,) = cuvs_peers(Task(blobs(200, 8)), K, 0.95).values()
        assert run()[1] == {"graph_degree": 23, "recall": 1}


def test_without_cuvs_the_peer_is_left_out_aloud(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuvs", None)
    with pretend_gpu():
        assert cuvs_peers(None, K, 0.95) == {}
    assert "left out" in capsys.readouterr().out


def test_the_gpu_check_times_our_graph_beside_the_peer(cuvs, emulated, tmp_path):
    gpu_check_parts.cuvs(tmp_path, "300")
    facts = json.loads((tmp_path / "facts.jsonl").read_text().splitlines()[-1])
    assert (facts["graph_degree"], facts["recall"]) == (23, 1)
    assert facts["seconds"].keys() == {"ours", "cuVS"}
