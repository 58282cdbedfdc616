"""Several real processes build the graph of one, and an interrupted search goes on."""

import shutil
from contextlib import contextmanager

import faiss  # noqa: F401  (only the threads of a library that is loaded can be limited)
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import Preempted
from mdrl_scale.graph import build_graph, given_graph, knn_graph
from mdrl_scale.graph.index.cpu.cells import CellIndex
from mdrl_scale.runtime.job import Job, Watcher
from tests.support.neighbours import MANY, blobs, in_input_order
from tests.support.ranks import on_ranks

POINTS = blobs(MANY, 40)
COPIES = np.where(np.arange(MANY)[:, None] % 50 > 0, POINTS[0], POINTS)
SPARSE = {
    "knn": (POINTS, GraphSettings()),
    "mutual": (POINTS, GraphSettings("mutual_knn", k=20, weights="gaussian")),
    "exact": (POINTS, GraphSettings(recall=1.0)),
    "epsilon": (POINTS, GraphSettings("epsilon")),
    "copies, which leave a rank empty": (COPIES, GraphSettings()),
    "few": (POINTS[:100], GraphSettings("epsilon")),
    "fewer than the ranks": (POINTS[:2], GraphSettings()),
}
COMPLETE = {
    "dense": (POINTS[:200], GraphSettings("complete")),
    "landmarks": (POINTS, GraphSettings("complete", dense_gb=0, landmarks=30)),
}


class StopAfter(Watcher):
    """Counts the blocks of a search, and signals the job after some."""

    def __init__(self, blocks):
        self.left, self.job = blocks, None

    @contextmanager
    def progress(self, title, total):
        def advance(units):
            self.left -= 1
            if self.left == 0 and self.job.ranks.first:
                self.job.stop.set()

        yield advance


def interrupt(points, settings, scratch, **surroundings):
    watcher = StopAfter(2)
    watcher.job = Job(scratch=scratch, watcher=watcher, **surroundings)
    with pytest.raises(Preempted):
        build_graph(points, settings, watcher.job)


@pytest.fixture(autouse=True)
def one_thread():
    """The regions come from matrix products, which round otherwise on another number of threads."""
    with threadpool_limits(1):
        yield


def build_all(ranks, folder):
    threadpool_limits(1)
    job, graphs = Job(ranks=ranks), {}
    for name, (points, settings) in (SPARSE | COMPLETE).items():
        graphs[name] = build_graph(points[ranks.local_rows(len(points))], settings, job)
    graphs["given"] = given_graph(knn_graph(POINTS[:100]), job)
    CellIndex.block_rows = 1000
    points, scratch = POINTS[ranks.local_rows(MANY)], folder / str(ranks.rank)
    interrupt(points, GraphSettings(), scratch, ranks=ranks)
    if ranks.rank == 1:  # as if it were killed before it had stored its block
        shutil.rmtree(next(scratch.glob("*/block-1")))
    graphs["resumed"] = build_graph(points, GraphSettings(), Job(ranks=ranks, scratch=scratch))
    return graphs


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    build_graph(*SPARSE["knn"], Job())  # compiles once, for all
    results = on_ranks(3, build_all, tmp_path_factory.mktemp("scratch"))
    return {name: [result[name] for result in results] for name in results[0]}


@pytest.mark.parametrize("name", SPARSE)
def test_ranks_build_exactly_the_graph_of_one_process(parts, name):
    alone = build_graph(*SPARSE[name], Job())
    np.testing.assert_array_equal(np.concatenate([part.rows for part in parts[name]]), alone.rows)
    assert (in_input_order(*parts[name]) != in_input_order(alone)).nnz == 0
    for part in parts[name]:
        assert part.diagnostics | {"components": 0} == alone.diagnostics | {"components": 0}


def test_ranks_get_even_shares_with_few_edges_between(parts):
    start = 0
    for part in parts["knn"]:
        stop = start + len(part.rows)
        assert len(part.rows) == pytest.approx(MANY / 3, rel=0.1)
        assert part.weights[:, start:stop].nnz > 0.85 * part.weights.nnz
        start = stop


def test_ranks_share_out_complete_and_given_graphs(parts):
    dense, low_rank = (build_graph(*case, Job()).weights for case in COMPLETE.values())
    # Products of other shapes round otherwise, which may move a weight's last bit.
    shared = np.vstack([part.weights for part in parts["dense"]])
    np.testing.assert_array_max_ulp(shared, dense, maxulp=1)
    factor = np.vstack([part.weights.factor for part in parts["landmarks"]])[::50]
    expected = low_rank.factor[::50] @ low_rank.factor[::50].T
    np.testing.assert_allclose(factor @ factor.T, expected, atol=1e-4)
    assert (in_input_order(*parts["given"]) != knn_graph(POINTS[:100])).nnz == 0


def test_ranks_resume_from_the_blocks_that_all_have(parts):
    assert (in_input_order(*parts["resumed"]) != in_input_order(*parts["knn"])).nnz == 0


@pytest.mark.parametrize(("name", "method"), [("knn", "nearest"), ("epsilon", "within")])
def test_a_resumed_search_repeats_no_query(name, method, tmp_path, monkeypatch):
    monkeypatch.setattr(CellIndex, "block_rows", 2500)
    points, settings = SPARSE[name]
    undisturbed = build_graph(points, settings, Job())
    interrupt(points, settings, tmp_path)
    searched, real = [], getattr(CellIndex, method)

    def counting(self, queries, *rest):
        searched.append(len(queries.points))
        return real(self, queries, *rest)

    monkeypatch.setattr(CellIndex, method, counting)
    resumed = build_graph(points, settings, Job(scratch=tmp_path))
    assert searched == [2500, 2500, 2000]
    assert (resumed.weights != undisturbed.weights).nnz == 0
    assert resumed.diagnostics == undisturbed.diagnostics


def test_other_points_do_not_reuse_the_blocks(tmp_path):
    build_graph(POINTS, GraphSettings(), Job(scratch=tmp_path))
    other = [build_graph(POINTS[::-1], GraphSettings(), Job(scratch=s)) for s in (tmp_path, None)]
    assert (other[0].weights != other[1].weights).nnz == 0
