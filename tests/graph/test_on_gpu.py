"""Graphs that stay on the GPU: on stand-ins for a GPU, and on a real one if there is any."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mdrl_scale.backend import cuda
from mdrl_scale.config import Config, GraphSettings, PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.doctor.checks import check_search
from mdrl_scale.embed import load_embedding
from mdrl_scale.embed.embedded_rows import embed_local_rows
from mdrl_scale.embed.feature_set import FeatureSet, Scalings
from mdrl_scale.embed.scaling import fit_scaling
from mdrl_scale.embed.space import Space
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.graph import build_graph, build_graphs, neighbours
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.gpu import distances
from mdrl_scale.graph.index.gpu.torch_index import TorchIndex
from mdrl_scale.graph.neighbours import Neighbours, find_neighbours
from mdrl_scale.graph.placement import fits_on_gpu
from mdrl_scale.graph.sparse import from_neighbours
from mdrl_scale.runtime.job import Job
from mdrl_scale.stages import Stages
from tests.support import embedding, faiss_gpu
from tests.support.cupy_double import pretend_gpu
from tests.support.labelling import multiclass
from tests.support.neighbours import MANY, blobs, checked_recall, in_input_rows
from tests.support.torch_gpu import pretend_torch_gpus

X, KNN = blobs(MANY, 10), GraphSettings("knn", k=10)


def find_on_gpu(points, k=10, recall=0.95):
    return find_neighbours(torch.tensor(points, device="cuda"), len(points), k, recall, Job("cuda"))


def on_host(found):
    squared, ids = found.squared.cpu().numpy(), found.ids.cpu().numpy()
    return Neighbours(found.rows, found.bounds, squared, ids, found.facts)


def check_lists(points, k=10, recall=0.95):
    found = on_host(find_on_gpu(points, k, recall))
    measured = checked_recall(points, *in_input_rows(found))
    assert measured >= recall and measured == pytest.approx(found.facts["recall"], abs=0.03)
    return found.facts


@pytest.mark.parametrize(("width", "k", "offset"), [(1, 1, 0), (10, 10, 1000), (40, 60, 0)])
def test_torch_alone_meets_the_recall(gpu, width, k, offset, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert check_lists(blobs(MANY, width) + np.float32(offset), k)["index"] == "regions"


def test_tiles_and_blocks_change_nothing(emulated, monkeypatch):
    whole = on_host(find_on_gpu(X))
    monkeypatch.setattr(distances, "TILE_ENTRIES", 100_000)
    monkeypatch.setattr(TorchIndex, "block_rows", 5000)
    tiled = on_host(find_on_gpu(X))
    # Products of other shapes round otherwise, which may move a row that lies on a border.
    assert tiled.facts == pytest.approx(whole.facts, abs=1e-3)
    assert (in_input_rows(tiled)[1] == in_input_rows(whole)[1]).mean() > 0.999


@pytest.mark.parametrize(
    ("cagra", "kind"), [(None, "ivf"), ("1.15", "cagra"), ("1.16", "cagra"), ("failing", "ivf")]
)
def test_faiss_searches_on_every_gpu(emulated, cagra, kind, monkeypatch):
    record = faiss_gpu.install(monkeypatch, gpus=3, scratch_bytes=1 << 20, cagra=cagra)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_kinds._CAGRA_LEAST_ROWS", 0)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_kinds.SEARCH_BYTES", 1 << 20)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_index._SHARED_FROM_ROWS", 0)
    assert check_lists(X + np.float32(1000))["index"] == kind
    assert {gpu for gpu, _ in record.searches} == {0, 1, 2} and record.built == [MANY] * 3


def test_a_busy_gpu_is_left_out(emulated, monkeypatch):
    record = faiss_gpu.install(monkeypatch, gpus=3)
    monkeypatch.setattr("mdrl_scale.graph.index.gpu.faiss_index._SHARED_FROM_ROWS", 0)
    monkeypatch.setattr(engine, "free_bytes", lambda gpu: 1 << (28 if gpu == 1 else 34))
    check_lists(X)
    assert {gpu for gpu, _ in record.searches} == {0, 2}


@pytest.mark.gpu
def test_a_real_gpu_meets_the_recall_with_the_engine_it_has(real_gpu):
    check_lists(blobs(300_000, 32))


def test_padding_never_passes_for_a_row(emulated, monkeypatch):
    faiss_gpu.install(monkeypatch)
    monkeypatch.setattr(
        "mdrl_scale.graph.index.gpu.faiss_kinds.probes_for", lambda breadth: 1
    )  # a list holds about 40 rows
    monkeypatch.setattr(neighbours, "tune", lambda *_: {"effort": 1.0, "recall": 1.0})
    check_lists(X, k=150)


@pytest.mark.parametrize("name", ["knn", "mutual_knn"])
@pytest.mark.parametrize("weights", ["local", "gaussian", "binary"])
def test_the_same_lists_give_the_matrix_of_the_cpu(gpu, name, weights):
    points = X.copy()
    points[:300] = points[0]
    found = find_on_gpu(points, recall=0.9)
    settings = GraphSettings(name, k=7, weights=weights)
    graph, expected = (from_neighbours(one, settings, Job()) for one in (found, on_host(found)))
    assert graph.diagnostics == expected.diagnostics and graph.weights.has_canonical_format
    assert abs(graph.weights - expected.weights).max() < 1e-6
    copies = np.flatnonzero(graph.rows < 300)
    assert np.diff(graph.weights[copies][:, copies].indptr).max() <= 8  # none is a hub


def test_the_solver_multiplies_by_the_matrix_where_it_lies(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "BLOCK_ENTRIES", 50_000)
    for graph in build_graphs(X, [KNN, GraphSettings("mutual_knn", k=3)], Job("cuda")):
        assert graph.on_gpu is not None and replace(graph, weights=None).on_gpu is None
        found = graph.operator(Job("cuda")).multiply(X)
        np.testing.assert_allclose(found, graph.weights @ X, rtol=1e-4, atol=1e-4)


def test_a_search_that_cannot_reach_the_recall_turns_exact(emulated, monkeypatch):
    def the_first_rows(index, queries, k, breadth):
        return torch.arange(k, device="cuda").repeat(len(queries), 1)

    monkeypatch.setattr(TorchIndex, "_candidates", the_first_rows)
    monkeypatch.setattr(distances, "TILE_ENTRIES", 119_950)  # the last run has fewer than k rows
    # Clusters so far apart that float32 products could not order a row's neighbours.
    points = X + np.float32(3e4) * (np.arange(MANY, dtype=np.float32) % 3)[:, None]
    assert check_lists(points, recall=0.999) == {"engine": "torch", "index": "exact", "recall": 1}


def test_only_what_fits_stays():
    with pretend_gpu(), pretend_torch_gpus(78 * 2**30):
        assert fits_on_gpu(10**7, 96, [KNN], Job("cuda"))
        assert not fits_on_gpu(10**8, 96, [KNN], Job("cuda"))
        assert not fits_on_gpu(10**7, 96, [KNN, GraphSettings("epsilon")], Job("cuda"))
        assert not fits_on_gpu(10**7, 96, [GraphSettings("knn", recall=1)], Job("cuda"))
        assert not fits_on_gpu(10**7, 96, [KNN], Job("cpu"))


def test_a_bad_value_on_the_gpu_is_named(gpu):
    points = torch.tensor(X, device="cuda")
    points[77, 3] = torch.nan
    with pytest.raises(InputError, match="Row 77, column 3"):
        build_graph(points, KNN, Job("cuda"))


def test_the_doctor_checks_the_graph_on_the_gpu(gpu):
    assert {name: passed for name, _, passed in check_search("cuda")} == {
        "neighbours": True,
        "graph": True,
    }


def test_a_signal_stops_the_search(emulated):
    job = Job("cuda")
    job.stop.set()
    with pytest.raises(Preempted):
        build_graph(X, KNN, job)


def test_the_stand_in_refuses_to_mix_devices(emulated):
    first, second = (torch.ones(3, device=f"cuda:{gpu}") for gpu in (0, 1))
    for mistake in (
        lambda: first + second,
        lambda: first * torch.ones(3),
        lambda: first - np.ones(3),
        first.numpy,
    ):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


@pytest.mark.parametrize("name", ["mdrl", "lmnn", "selected"])
def test_every_embedding_gives_the_points_of_the_cpu(gpu, name):
    rows, y = embedding.blobs()
    learned = load_embedding(embedding.fit(rows, y, name=name).state())
    space = Space.joined(fit_scaling(rows, "none", None, 0), learned, rows)
    points = embed_local_rows(space, rows, Job("cuda"), on_gpu=True)
    assert points.device.type == "cuda" and points.dtype == torch.float32
    np.testing.assert_allclose(points.cpu().numpy(), space.from_scaled(rows), atol=1e-3)


@pytest.mark.parametrize("kind", ["raw", "learned", "joined"])
def test_points_and_edges_never_return_to_the_gpu(emulated, kind, tmp_path):
    features, y = blobs(MANY, 48), np.full(MANY, -1)
    y[:400] = np.arange(400) % 2
    source = FeatureSet(features, None, "key", Scalings(features, "key", Job()))
    space = SpaceChoice(kind, "common", round=int(kind != "raw"))
    candidate = Candidate(space, KNN, PropagateSettings("harmonic"))

    def new_stages(job):
        source.shared.clear()
        return Stages(source, multiclass(y), Config.from_dict({"embed": {"steps": 20}}), job)

    def graph_of(stages):
        return stages.graph(candidate, stages.rows_in(candidate.space))

    on_cpu = new_stages(Job())
    expected = on_cpu.run(candidate).scores.best()[0]
    on_gpu = new_stages(Job("cuda", cache=tmp_path))
    on_gpu.networks = on_cpu.networks  # Lightning's GPU is not emulated
    assert (on_gpu.run(candidate).scores.best()[0] == expected).mean() > 0.99

    edges = graph_of(on_gpu).weights.nnz
    assert [size for size in emulated.up if size > features.size / 4] == [features.size]
    assert sum(emulated.down) < features.size / 3  # k-means's sample, and a few numbers a row
    # The columns and the weights are copied once, for the stage file.
    assert [size for size in emulated.cupy if size > edges / 2] == [edges, edges]
    assert not list(tmp_path.glob("embed-*"))

    resumed = new_stages(Job("cuda", cache=tmp_path))
    resumed.networks = on_cpu.networks
    graph = graph_of(resumed)
    assert graph.on_gpu is None and (graph.weights != graph_of(on_gpu).weights).nnz == 0
