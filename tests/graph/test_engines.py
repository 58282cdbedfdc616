"""The GPU's search of points that the host holds: on stand-ins, and on a real GPU if any."""

import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph import (
    Searcher,
    build_graph,
    complete_graph,
    epsilon_graph,
    knn_graph,
    nearest_neighbours,
)
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.gpu import distances
from mdrl_scale.graph.index.gpu.torch_index import TorchIndex
from mdrl_scale.graph.neighbours import find_neighbours
from mdrl_scale.runtime.job import Job
from tests.support import faiss_gpu as double
from tests.support.neighbours import (
    MANY,
    blobs,
    checked_radius_recall,
    checked_recall,
    in_input_order,
    in_input_rows,
)
from tests.support.ranks import on_ranks
from tests.support.torch_gpu import pretend_torch_gpus

X = blobs(MANY, 10) + np.float32(1000)
X[:300] = X[0]


def check_lists(points, job, k=10):
    found = find_neighbours(points, len(points), k, 0.95, job)
    assert checked_recall(points, *in_input_rows(found)) >= 0.95
    return found.facts


def check_radius(points, job):
    graph = build_graph(points, GraphSettings("epsilon", degree=20), job)
    W = in_input_order(graph)
    assert checked_radius_recall(points, W, graph.diagnostics["epsilon"]) >= 0.95
    assert W[:300, :300].nnz >= 0.95 * 300 * 299


def test_with_no_faiss_torch_searches_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setattr(engine, "_said", set())
    assert check_lists(X[:900], Job()) == {"engine": "torch", "index": "exact", "recall": 1}
    assert check_lists(X, Job())["index"] == "cells"
    assert caplog.text.count("Search runs on torch") == 1


@pytest.mark.parametrize("free", [1 << 30, 1 << 19])
@pytest.mark.slow
def test_the_torch_index_in_ample_and_in_scant_memory(emulated, free, monkeypatch):
    monkeypatch.setattr(engine, "free_bytes", lambda gpu: free)
    monkeypatch.setattr(distances, "TILE_ENTRIES", free // 8)
    monkeypatch.setattr(TorchIndex, "block_rows", 5000)
    assert check_lists(X, Job("cuda"))["index"] == "regions"
    check_radius(X, Job("cuda"))
    assert 4 * max(emulated.up) <= free / 2


def test_too_many_edges_are_refused_on_the_sample(gpu, monkeypatch):
    monkeypatch.setattr(TorchIndex, "within", lambda *_: pytest.fail("pairs were listed"))
    with pytest.raises(InputError, match=r"graph\.max_edges"):
        epsilon_graph(X, 9.0, max_edges=200_000, device="cuda")


def test_new_rows_find_their_neighbours(gpu):
    queries, reference = X[-300:], X[:-300]
    found, ids = Searcher(reference, Job("cuda")).search(queries, 7)
    truth = cdist(queries, reference)
    np.testing.assert_allclose(found, np.take_along_axis(truth, ids, 1), rtol=1e-4)
    assert np.mean(found <= np.sort(truth)[:, 6:7] * 1.0001) >= 0.95


def build_on_stand_ins(ranks):
    """By each engine: k-nn and ε graphs, and one of copies, which leave a rank empty."""
    job, local, graphs = Job("cuda", ranks=ranks), ranks.local_rows(MANY), []
    with pretend_torch_gpus(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdrl_scale.graph.placement.has_room", lambda *_: False)
        for with_faiss in (False, True):
            if with_faiss:
                double.install(patch)
            graphs.append(build_graph(X[local], GraphSettings(weights="binary"), job))
            graphs.append(build_graph(X[local], GraphSettings("epsilon", degree=20), job))
            graphs.append(build_graph(np.ones((MANY, 2))[local], GraphSettings(), job))
    return graphs


@pytest.mark.slow
def test_ranks_search_on_a_gpu_each():
    results = list(zip(*on_ranks(2, build_on_stand_ins), strict=True))
    exact = knn_graph(X, weights="binary", recall=1, device="cpu")[300:, 300:]
    for name, (knn, near, copies) in {"regions": results[:3], "ivf": results[3:]}.items():
        assert knn[0].diagnostics["index"] == near[0].diagnostics["index"] == name
        assert in_input_order(*knn)[300:, 300:].multiply(exact).nnz >= 0.95 * exact.nnz
        epsilon = near[0].diagnostics["epsilon"]
        assert checked_radius_recall(X, in_input_order(*near), epsilon) >= 0.95
        assert sorted(len(part.rows) for part in copies) == [0, MANY]
        assert (np.diff(in_input_order(*copies).indptr) == 10).all()


def test_a_search_resumes_only_with_the_index_that_began_it(emulated, tmp_path, monkeypatch):
    for _ in range(2):
        check_lists(X, Job("cuda", scratch=tmp_path))
        assert len(list(tmp_path.glob("*/block-0"))) == 1
    record = double.install(monkeypatch)
    check_lists(X, Job("cuda", scratch=tmp_path))
    assert len(list(tmp_path.glob("*/block-0"))) == 2 and record.searches


def test_faiss_gpu_uses_every_gpu(emulated, monkeypatch):
    record = double.install(monkeypatch, gpus=3)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_index._SHARED_FROM_ROWS", 0)
    assert check_lists(X[:500], Job("cuda"))["engine"] == "faiss-gpu"
    assert check_lists(X, Job("cuda"))["index"] == "ivf"
    assert {gpu for gpu, _ in record.searches} == {0, 1, 2}


def test_faiss_gpu_takes_a_large_shard_in_parts(emulated, monkeypatch):
    record = double.install(monkeypatch, free_bytes=400_000)
    check_lists(X, Job("cuda"))
    assert max(record.built) < MANY / 2


def test_faiss_gpu_takes_cagra_where_there_is_one(emulated, monkeypatch):
    double.install(monkeypatch, cagra="1.16")
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_kinds._CAGRA_LEAST_ROWS", 0)
    assert check_lists(blobs(MANY, 10), Job("cuda"))["index"] == "cagra"


def test_faiss_gpu_lengthens_full_lists_even_past_its_limit(emulated, monkeypatch):
    record = double.install(monkeypatch)
    check_radius(X, Job("cuda"))
    assert {64, 256, 1024} <= {k for _, k in record.searches}
    points = blobs(MANY, 10)
    points[:1300] = points[0]
    graph = build_graph(points, GraphSettings("epsilon", epsilon=0.01), Job("cuda"))
    assert graph.diagnostics["edges"] > 0.99 * 1300**2 / 2  # lists of 1,024 would hold fewer


def test_faiss_padding_never_passes_for_a_row(emulated, monkeypatch):
    double.install(monkeypatch)
    monkeypatch.setattr(
        "mdrl_scale.graph.index.gpu.faiss_kinds.probes_for", lambda breadth: 1
    )  # a list holds about 40 rows
    check_lists(X, Job("cuda"), k=150)


@pytest.mark.parametrize(
    ("gpus", "probe", "expected"),
    [(0, "pass", "torch"), (1, "import os; os._exit(134)", "torch"), (1, "pass", "faiss-gpu")],
)
def test_a_faiss_that_cannot_use_the_gpu_is_passed_over(gpus, probe, expected, monkeypatch, caplog):
    monkeypatch.setattr("faiss.get_num_gpus", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(engine.faiss_probe, "failure", engine.faiss_probe.failure.__wrapped__)
    monkeypatch.setattr(engine.faiss_probe, "_PROBE", probe)
    monkeypatch.setattr(engine, "_said", set())
    assert engine.choose_engine(Job("cuda")) == expected
    assert ("exit status 134" in caplog.text) == ("134" in probe)


@pytest.mark.gpu
@pytest.mark.parametrize("with_faiss", [True, False])
def test_a_real_gpu_finds_the_neighbours(real_gpu, with_faiss, monkeypatch):
    if with_faiss:
        pytest.importorskip("faiss")
    else:
        monkeypatch.setitem(sys.modules, "faiss", None)
    assert checked_recall(X[:2000], *nearest_neighbours(X[:2000], device="cuda")) == 1
    check_lists(blobs(150_000, 32), Job("cuda"))
    check_radius(X, Job("cuda"))


@pytest.mark.gpu
def test_a_real_gpu_builds_the_complete_graphs_of_the_cpu(real_gpu):
    exact = complete_graph(X[:2000], device="cpu")
    np.testing.assert_allclose(complete_graph(X[:2000], device="cuda"), exact, atol=1e-5)
    factor, diagonal = (w := complete_graph(X[:2000], dense_gb=0, device="cuda")).factor, w.diagonal
    assert np.linalg.norm(factor @ factor.T - np.diag(diagonal) - exact) < 0.02 * np.linalg.norm(
        exact
    )
