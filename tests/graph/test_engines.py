"""The GPU's host code on doubles and on torch's CPU device; and on a real card, if any."""

import sys

import faiss
import numpy as np
import pytest
import torch

from mdrl_scale.backend import resolve_device
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.graph import build_graph, complete_graph, nearest_neighbours
from mdrl_scale.graph.index import engine, faiss_kinds, sharded, torch_index
from mdrl_scale.graph.neighbours import find_neighbours
from mdrl_scale.runtime.job import Job
from tests.support import faiss_gpu as double
from tests.support.neighbours import (
    MANY,
    blobs,
    checked_radius_recall,
    checked_recall,
    in_input_order,
)
from tests.support.torch_card import pretend_cards

X = blobs(MANY, 10) + np.float32(1000)
X[:300] = X[0]


def check_lists(points, job, k=10):
    found = find_neighbours(points, len(points), k, 0.95, job)
    position = np.argsort(found.rows)
    distances, ids = np.sqrt(found.squared[position]), found.rows[found.ids[position]]
    assert checked_recall(points, distances, ids) >= 0.95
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


@pytest.mark.parametrize("free", [1 << 30, 1 << 17])
def test_the_torch_index_in_ample_and_in_scant_memory(free, monkeypatch):
    indexes = []

    def on_torch(cells, job):
        indexes.append(torch_index.TorchIndex(cells, "cpu"))
        return indexes[-1]

    monkeypatch.setattr(sharded, "_index_on_device", on_torch)
    monkeypatch.setattr(torch_index, "free_bytes", lambda device: free)
    monkeypatch.setattr(torch_index, "_BLOCK_ENTRIES", free // 4)
    assert check_lists(X, Job())["index"] == "regions"
    check_radius(X, Job())
    for index in indexes:
        assert 0 < sum(points.nbytes for points, _ in index.resident.values()) < free


def test_faiss_gpu_uses_every_card(monkeypatch):
    record = double.install(monkeypatch, cards=3)
    assert check_lists(X[:500], Job("cuda"))["engine"] == "faiss-gpu"
    assert check_lists(X, Job("cuda"))["index"] == "ivf"
    assert {card for card, _ in record.searches} == {0, 1, 2}


def test_faiss_gpu_takes_a_large_shard_in_parts(monkeypatch):
    record = double.install(monkeypatch, free_bytes=400_000)
    check_lists(X, Job("cuda"))
    assert max(record.built) < MANY / 2


def test_faiss_gpu_takes_cagra_where_there_is_one(monkeypatch):
    double.install(monkeypatch, cagra="1.16")
    monkeypatch.setattr(faiss_kinds, "_CAGRA_LEAST_ROWS", 0)
    with pretend_cards():
        assert check_lists(blobs(MANY, 10), Job("cuda"))["index"] == "cagra"


def test_faiss_gpu_lengthens_full_lists_even_past_its_limit(monkeypatch):
    record = double.install(monkeypatch)
    check_radius(X, Job("cuda"))
    assert {64, 256, 1024} <= {k for _, k in record.searches}
    points = blobs(MANY, 10)
    points[:1300] = points[0]
    graph = build_graph(points, GraphSettings("epsilon", epsilon=0.01), Job("cuda"))
    assert graph.diagnostics["edges"] > 0.99 * 1300**2 / 2  # lists of 1,024 would hold fewer


def test_faiss_padding_never_passes_for_a_row(monkeypatch):
    double.install(monkeypatch)
    monkeypatch.setattr(faiss_kinds, "probes_for", lambda effort: 1)  # a list holds about 40 rows
    check_lists(X, Job("cuda"), k=150)


@pytest.mark.parametrize(
    ("cards", "probe", "expected"),
    [(0, "pass", "torch"), (1, "import os; os._exit(134)", "torch"), (1, "pass", "faiss-gpu")],
)
def test_a_faiss_that_cannot_use_the_card_is_passed_over(cards, probe, expected, monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: cards)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(engine, "_runs_on", engine._runs_on.__wrapped__)
    monkeypatch.setattr(engine, "_PROBE", probe)
    assert engine.choose_engine(Job("cuda")) == expected


@pytest.fixture
def card():
    if resolve_device("auto") != "cuda":
        pytest.skip("no GPU")


@pytest.mark.gpu
@pytest.mark.parametrize("with_faiss", [True, False])
def test_a_real_gpu_finds_the_neighbours(card, with_faiss, monkeypatch):
    if not with_faiss:
        monkeypatch.setitem(sys.modules, "faiss", None)
    assert checked_recall(X[:2000], *nearest_neighbours(X[:2000], device="cuda")) == 1
    check_lists(blobs(150_000, 32), Job("cuda"))
    check_radius(X, Job("cuda"))


@pytest.mark.gpu
def test_a_real_gpu_builds_the_complete_graphs_of_the_cpu(card):
    exact = complete_graph(X[:2000], device="cpu")
    np.testing.assert_allclose(complete_graph(X[:2000], device="cuda"), exact, atol=1e-5)
    factor, diagonal = (w := complete_graph(X[:2000], dense_gb=0, device="cuda")).factor, w.diagonal
    assert np.linalg.norm(factor @ factor.T - np.diag(diagonal) - exact) < 0.02 * np.linalg.norm(
        exact
    )
