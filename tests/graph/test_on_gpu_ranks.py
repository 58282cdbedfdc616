"""Two real processes build a graph on a stand-in for a GPU each. gloo carries what NCCL would."""

import shutil
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mdrl_scale.config import GraphSettings
from mdrl_scale.embed.embedded_rows import EmbeddedRows
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.graph import Graph, build_graph, build_graphs, knn_graph
from mdrl_scale.graph.index import engine, room, shard
from mdrl_scale.graph.index.gpu.torch_index import TorchIndex
from mdrl_scale.graph.neighbours import Neighbours, find_neighbours
from mdrl_scale.graph.placement import points_to_search
from mdrl_scale.graph.sparse import from_neighbours
from mdrl_scale.runtime.job import Job, Watcher
from tests.support import faiss_gpu
from tests.support.cupy_double import pretend_gpu
from tests.support.neighbours import blobs, in_input_order
from tests.support.ranks import on_ranks
from tests.support.torch_gpu import pretend_torch_gpus

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")

ROWS = 9001
X, KNN = blobs(ROWS, 48), GraphSettings("knn", weights="binary")
KINDS = [GraphSettings("knn", k=7), GraphSettings("mutual_knn", weights="gaussian"), KNN]
SAME = np.ones((ROWS, 8), np.float32)


class StopInSearch(Watcher):
    def __init__(self, signalled):
        self.signalled, self.job = signalled, None

    @contextmanager
    def progress(self, title, total):
        yield lambda units: self.signalled and self.job.stop.set()


def embedded(job):
    space = SimpleNamespace(from_scaled=lambda block, device: 2 * block)
    return EmbeddedRows(space, X, job, lambda: pytest.fail("the points came from the host"))


def summary(graph, job):
    """The graph, where it was built, and its operator's product with each row's first columns."""
    operator = graph.operator(job)
    return SimpleNamespace(
        graph=Graph.from_state(graph.state()),
        on_gpu=graph.on_gpu is not None,
        product=operator.multiply(X[graph.rows, :3]),
    )


def from_embedding(job, own, patch):
    patch.setitem(sys.modules, "faiss", None)
    patch.setattr("mdrl_scale.data.rows.BLOCK_BYTES", 4 * 48 * 1500)  # one rank has a block more
    patch.setattr(shard, "_MOVED_ON_GPU", 4 * 48 * 1500)
    patch.setattr(TorchIndex, "block_rows", 3000)
    return summary(build_graph(points_to_search(embedded(job), KNN), KNN, job), job)


def by_faiss(job, own, patch):
    graphs = build_graphs(torch.tensor(X[own], device="cuda"), KINDS, job)
    summary(graphs[0], job)  # a second operator finds the graph as it was
    return [summary(graph, job) for graph in graphs]


def from_the_same_lists(job, own, patch):
    found = find_neighbours(torch.tensor(X[own], device="cuda"), ROWS, 10, 0.9, job)
    squared, ids = found.squared.cpu().numpy(), found.ids.cpu().numpy()
    both = found, Neighbours(found.rows, found.bounds, squared, ids, found.facts)
    return [[from_neighbours(one, kind, job).weights for one in both] for kind in KINDS]


def one_gpu_is_full(job, own, patch):
    if job.ranks.rank == 1:
        patch.setattr(engine, "free_bytes", lambda gpu: 1 << 30)
    return summary(build_graph(X[own], KNN, job), job)


def copies(job, own, patch):
    return summary(build_graph(SAME[own], KNN, job), job)


def copies_that_crowd_a_gpu(job, own, patch):
    patch.setattr(room, "_WORK_BYTES", 0)
    patch.setattr(engine, "free_bytes", lambda gpu: 2000 * ROWS)  # for half the rows, not all
    return copies(job, own, patch)


def bad_value(job, own, patch):
    points, messages = X.copy(), []
    points[8000, 3] = np.nan
    for given in (torch.tensor(points[own], device="cuda"), points[own]):
        for settings in (KNN, GraphSettings("epsilon")):
            with pytest.raises(InputError) as caught:
                build_graph(given, settings, job)
            messages.append(str(caught.value))
    return messages


def stopped(job, own, patch):
    patch.setattr(TorchIndex, "block_rows", 1000)
    watcher = StopInSearch(signalled=job.ranks.rank == 1)
    watcher.job = Job("cuda", ranks=job.ranks, watcher=watcher)
    try:
        build_graph(X[own], KNN, watcher.job)
    except Preempted:
        return True


CASES = [
    from_embedding,
    by_faiss,
    from_the_same_lists,
    one_gpu_is_full,
    copies,
    copies_that_crowd_a_gpu,
    bad_value,
    stopped,
]


def run_cases(ranks):
    results = {}
    for case in CASES:
        with pretend_gpu() as cupy, pretend_torch_gpus() as record:
            with pytest.MonkeyPatch.context() as patch:
                faiss_gpu.install(patch)
                record.result = case(Job("cuda", ranks=ranks), ranks.local_rows(ROWS), patch)
            record.cupy = list(cupy)
        results[case.__name__] = record
    return results


@pytest.fixture(scope="module")
def records():
    first, second = on_ranks(2, run_cases)
    return {name: (first[name], second[name]) for name in first}


def whole_matrix(parts):
    """Of the ranks' summaries, once their operators are seen to multiply by it."""
    W = in_input_order(*(part.graph for part in parts))
    assert (W != W.T).nnz == 0
    for part in parts:
        np.testing.assert_allclose(part.product, (W @ X[:, :3])[part.graph.rows], atol=1e-3)
    return W


def results(records, name):
    return [record.result for record in records[name]]


def test_ranks_build_the_graph_of_one_up_to_the_recall(records):
    exact = knn_graph(X, weights="binary", recall=1, device="cpu")
    found = {
        ("regions", True): results(records, "from_embedding"),
        ("ivf", True): [graphs[-1] for graphs in results(records, "by_faiss")],
        ("ivf", False): results(records, "one_gpu_is_full"),
    }
    for (index, on_gpu), parts in found.items():
        W = whole_matrix(parts)
        assert W.multiply(exact).nnz >= 0.95 * max(exact.nnz, W.nnz)
        for part in parts:
            assert (part.graph.diagnostics["index"], part.on_gpu) == (index, on_gpu)


def test_several_graphs_share_one_search(records):
    for parts in zip(*results(records, "by_faiss"), strict=True):
        assert all(part.on_gpu for part in parts) and whole_matrix(parts).nnz > ROWS


def test_the_same_lists_give_the_matrix_of_the_host(records):
    for kinds in results(records, "from_the_same_lists"):
        for on_gpu, on_host in kinds:
            assert on_gpu.has_canonical_format and on_gpu.nnz == on_host.nnz
            assert abs(on_gpu - on_host).max() < 1e-6


def test_neither_points_nor_edges_go_through_the_host(records):
    for record in records["from_embedding"]:
        rows, edges = len(record.result.graph.rows), record.result.graph.weights.nnz
        centres = ROWS // 288 * 48
        sample = 32 * centres  # k-means's, which goes up for each of its steps
        # Beside the features, only these and a few numbers a row go up.
        up = sum(size for size in record.up if size not in (sample, centres))
        assert X.size // 2 - 48 < up < X.size // 2 + 3 * rows
        assert sum(record.down) < sample + 4 * rows
        # The columns and the weights are copied once, for the stage file.
        assert [size for size in record.cupy if size > edges / 3] == [edges, edges]
        sent = {gpu: sum(size for on, size in record.sent if on == gpu) for gpu in (False, True)}
        assert sent[True] > 2 * 4 * 48 * rows  # each point to its rank, and again as a query
        assert sent[False] < 2 * 4 * sample + 8 * 4 * rows


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_ranks_use_nccl_or_gloo_alike(records, case):
    first, second = ([gpu for gpu, _ in record.sent] for record in records[case.__name__])
    assert first == second


@pytest.mark.parametrize(("name", "on_gpu"), [("copies", True), ("copies_that_crowd_a_gpu", False)])
def test_copies_may_leave_a_rank_empty(records, name, on_gpu):
    parts = sorted(results(records, name), key=lambda part: len(part.graph.rows))
    assert [len(part.graph.rows) for part in parts] == [0, ROWS] and parts[1].on_gpu == on_gpu
    assert (np.diff(whole_matrix(parts).indptr) == 10).all()


def test_every_rank_names_one_ranks_bad_value(records):
    for messages in results(records, "bad_value"):
        assert [message[:18] for message in messages] == ["Row 8000, column 3"] * 4


def test_a_signal_to_one_rank_stops_both(records):
    assert results(records, "stopped") == [True, True]
