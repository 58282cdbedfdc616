"""Points that the GPU holds a part at a time. The stand-in for faiss counts the rows indexed."""

import shutil
from contextlib import contextmanager

import pytest

from mdrl_scale.config import GraphSettings
from mdrl_scale.errors import Preempted
from mdrl_scale.graph import build_graph, knn_graph, neighbours
from mdrl_scale.graph.index import engine, search_breadth
from mdrl_scale.graph.index.gpu.torch_index import TorchIndex
from mdrl_scale.runtime.job import Job, Watcher
from tests.support import faiss_gpu
from tests.support.neighbours import (
    blobs,
    checked_radius_recall,
    checked_recall,
    in_input_order,
    in_input_rows,
)
from tests.support.ranks import on_ranks
from tests.support.torch_gpu import pretend_torch_gpus

ROWS = 9000
X = blobs(ROWS, 10)
X[:100] = X[0]
KNN, EPSILON = GraphSettings("knn", weights="binary"), GraphSettings("epsilon", degree=20)


def room_for(parts, rows=ROWS):
    return int(4 * 10 * rows / 0.2 / (parts - 0.5))


def scant_gpu(patch, parts, rows=ROWS):
    patch.setattr(TorchIndex, "block_rows", 2000)
    return faiss_gpu.install(patch, free_bytes=room_for(parts, rows))


class StopIn(Watcher):
    """Signals the job after the first block of one pass."""

    def __init__(self, title):
        self.title, self.job = title, None

    @contextmanager
    def progress(self, title, total):
        yield lambda units: title == self.title and self.job.stop.set()


def interrupt(points, settings, title, **surroundings):
    watcher = StopIn(title)
    watcher.job = Job("cuda", watcher=watcher, **surroundings)
    with pytest.raises(Preempted):
        build_graph(points, settings, watcher.job)


def check_graph(settings, *parts):
    W = in_input_order(*parts)
    assert parts[0].diagnostics["index"] == "ivf" and (W != W.T).nnz == 0
    if settings is EPSILON:
        assert checked_radius_recall(X, W, parts[0].diagnostics["epsilon"]) >= 0.95
        assert W[:100, :100].nnz == 100 * 99 and W.max() <= 1
    else:
        exact = knn_graph(X, weights="binary", recall=1, device="cpu")[100:, 100:]
        assert W[100:, 100:].multiply(exact).nnz >= 0.95 * exact.nnz and W.max() == 1


@pytest.mark.parametrize(("settings", "parts"), [(KNN, 2), (KNN, 5), (EPSILON, 3)])
def test_each_part_is_indexed_once_to_tune_and_once_to_search(
    emulated, settings, parts, monkeypatch
):
    record = scant_gpu(monkeypatch, parts)
    check_graph(settings, build_graph(X, settings, Job("cuda")))
    assert record.built == [ROWS // parts] * (2 * parts - 1)


def test_the_recall_that_is_reported_is_the_one_reached(emulated, monkeypatch):
    scant_gpu(monkeypatch, 3)
    monkeypatch.setattr(search_breadth, "_LADDERS", (range(-8, -6), range(-6, 9)))
    found = neighbours.find_neighbours(X, ROWS, 10, 0.9, Job("cuda"))
    measured = checked_recall(X, *in_input_rows(found))
    assert 0.9 <= measured < 0.99 and measured == pytest.approx(found.facts["recall"], abs=0.03)


def test_lists_that_the_parts_leave_short_are_searched_exactly(emulated, monkeypatch):
    scant_gpu(monkeypatch, 2)
    monkeypatch.setattr(neighbours, "tune", lambda *_: {"effort": 0.1, "recall": 1.0})  # one probe
    found = neighbours.find_neighbours(X, ROWS, 150, 0.95, Job("cuda"))
    assert checked_recall(X, *in_input_rows(found)) > 0.95


@pytest.mark.parametrize("settings", [KNN, EPSILON])
def test_a_resumed_search_indexes_no_part_that_was_finished(
    emulated, settings, tmp_path, monkeypatch
):
    record = scant_gpu(monkeypatch, 3)
    undisturbed = build_graph(X, settings, Job("cuda"))
    interrupt(X, settings, "search 3/3", scratch=tmp_path)
    record.built.clear()
    resumed = build_graph(X, settings, Job("cuda", scratch=tmp_path))
    assert record.built == [ROWS // 3] and (resumed.weights != undisturbed.weights).nnz == 0


def test_a_search_resumes_on_a_gpu_of_another_size(emulated, tmp_path, monkeypatch):
    scant_gpu(monkeypatch, 3)
    interrupt(X, KNN, "search 2/3", scratch=tmp_path)
    monkeypatch.setattr(engine, "free_bytes", lambda gpu: room_for(2))
    check_graph(KNN, build_graph(X, KNN, Job("cuda", scratch=tmp_path)))


def build_on_unlike_gpus(ranks, folder):
    points, scratch, results = X[ranks.local_rows(ROWS)], folder / str(ranks.rank), []
    with pretend_torch_gpus(), pytest.MonkeyPatch.context() as patch:
        record = scant_gpu(patch, 3 if ranks.first else 1, ROWS // 2)
        for settings in (KNN, EPSILON):
            record.built.clear()
            graph = build_graph(points, settings, Job("cuda", ranks=ranks))
            results.append((graph, list(record.built)))
        interrupt(points, KNN, "search 2/3", ranks=ranks, scratch=scratch)
        if ranks.first:  # as if it were killed before it had stored its block
            shutil.rmtree(next(scratch.glob("*/part-1-of-3-0")))
        resumed = build_graph(points, KNN, Job("cuda", ranks=ranks, scratch=scratch))
        assert (resumed.weights != results[0][0].weights).nnz == 0
    return results


def test_ranks_take_their_parts_in_step(tmp_path):
    results = zip(*on_ranks(2, build_on_unlike_gpus, tmp_path), strict=True)
    for settings, ranks in zip((KNN, EPSILON), results, strict=True):
        check_graph(settings, *(graph for graph, _ in ranks))
        for graph, built in ranks:
            assert len(built) == 5 and sum(built) < 2 * len(graph.rows)
