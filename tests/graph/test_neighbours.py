import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph import Searcher, build_graph, knn_graph, nearest_neighbours, search
from mdrl_scale.graph.index.cpu.cells import CellIndex
from mdrl_scale.graph.index.cpu.tiles import in_threads, nearest_ids, nearest_in_tiles, to_tiles
from mdrl_scale.graph.index.exact import kmeans
from mdrl_scale.graph.index.search_breadth import least_breadth
from mdrl_scale.graph.index.shard import make_shard
from mdrl_scale.runtime.job import Job
from tests.support.neighbours import MANY, blobs, checked_recall


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 150), st.integers(1, 40), st.integers(1, 70), st.booleans())
def test_small_inputs_are_searched_exactly(rows, width, k, ties):
    X = blobs(rows, width)
    X = X.round() if ties else X
    distances, ids = nearest_neighbours(X, k)
    assert ids.shape == (rows, min(k, rows - 1))
    assert checked_recall(X, distances, ids) == 1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 100), st.integers(1, 20) | st.integers(60, 200), st.integers(1, 70))
def test_the_kernel_keeps_the_nearest_and_gives_ties_to_the_lower_id(rows, width, k):
    points = np.random.default_rng(rows).integers(3, size=(rows + 7, width)).astype(np.float32)
    squared, ids = nearest_in_tiles(points[:7], to_tiles(points[7:]), k)
    truth = cdist(points[:7], points[7:], "sqeuclidean")
    np.testing.assert_array_equal(ids[:, :rows], np.argsort(truth, kind="stable")[:, :k])
    np.testing.assert_array_equal(squared[:, :rows], np.sort(truth)[:, :k])
    assert (ids[:, rows:] == -1).all()
    np.testing.assert_array_equal(nearest_ids(points[:7], to_tiles(points[7:])), ids[:, 0])


@pytest.mark.slow
def test_the_kernel_is_right_on_a_cpu_with_no_wide_vectors(tmp_path):
    script = """
import numpy as np
from mdrl_scale.graph.index.cpu.tiles import nearest_in_tiles, to_tiles
X = np.random.default_rng(0).normal(size=(99, 5)).astype("float32")
truth = np.argsort(np.square(X[:, None] - X).sum(2))[:, :20]
assert (nearest_in_tiles(X, to_tiles(X), 20)[1] == truth).all()
"""
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)


@pytest.mark.parametrize(
    ("width", "rank", "k", "target"),
    [(1, 1, 10, 0.95), (16, 16, 1, 0.95), (32, 8, 10, 0.99), (70, 12, 10, 0.95), (9, 9, 90, 0.95)],
)
def test_large_inputs_meet_the_recall_on_other_rows(width, rank, k, target):
    X = blobs(MANY, width, rank)
    assert checked_recall(X, *nearest_neighbours(X, k, recall=target)) >= target


def test_breadth_follows_the_target_and_recall_is_reported_truly():
    X = blobs(MANY, 20, 12)
    low, high = (build_graph(X, GraphSettings(recall=r), Job()).diagnostics for r in (0.7, 0.98))
    assert low["effort"] < high["effort"] and 0.7 <= low["recall"] < 0.98 <= high["recall"]
    outside = checked_recall(X, *nearest_neighbours(X, recall=0.7, device="cpu"))
    assert outside == pytest.approx(low["recall"], abs=0.03)


def test_search_turns_exact_when_no_breadth_is_enough():
    stuck = least_breadth(lambda breadth: np.full(100, 9), np.full(100, 10), 0.95, Ranks())
    assert stuck == {"effort": np.inf, "recall": 1.0}


def test_the_short_head_loses_no_neighbour():
    X = blobs(MANY, 64)
    assert make_shard(X, MANY, 10, CellIndex.plan, Job())[0].rotation.head == 8
    assert checked_recall(X, *nearest_neighbours(X, recall=1)) == 1


def test_sums_that_are_given_up_early_lose_no_neighbour():
    X = blobs(600, 300)
    expected = np.argsort(cdist(X, X), axis=1)[:, :5]
    np.testing.assert_array_equal(nearest_in_tiles(X, to_tiles(X), 5)[1], expected)


@pytest.mark.slow
def test_rows_as_wide_as_images_get_a_short_head():
    X = blobs(MANY, 800, 40)
    assert make_shard(X, MANY, 10, CellIndex.plan, Job())[0].rotation.head <= 40
    assert checked_recall(X, *nearest_neighbours(X)) >= 0.95


def fading(rows, width):
    """Rows whose variance falls slowly from axis to axis, so that the tails matter."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(width, width)))[0]
    X = random.normal(size=(rows, width)) * np.arange(1, width + 1) ** -0.8
    return (X @ axes).astype(np.float32)


def test_wide_rows_keep_their_own_columns_and_lose_no_neighbour_to_the_head():
    X = fading(MANY, 300)
    X[1:40] = X[0]
    shard = make_shard(X, MANY, 10, CellIndex.plan, Job())[0]
    assert shard.rotation.whole_tails and shard.width == 300 + shard.rotation.head
    assert checked_recall(X, *nearest_neighbours(X, recall=1)) == 1
    distances, ids = nearest_neighbours(X)
    assert checked_recall(X, distances, ids) >= 0.95 and not distances[:40].any()
    truth = np.sort(cdist(X[100:200] * 1.1, X))[:, :5]
    assert np.mean(search(X[100:200] * 1.1, X, 5)[0] <= truth[:, 4:] * 1.0001) >= 0.95


@pytest.mark.parametrize("width", [5, 64, 300])
@pytest.mark.parametrize("k", [1, 11, 70])
def test_the_first_look_bounds_the_kth_distance(width, k):
    index = CellIndex(fading(MANY, width), MANY, k, Job())
    positions = np.arange(0, MANY, 50)
    points = index.points_at(np.arange(MANY))
    bounds = index.prepare(points[positions], index.shard.region_at(positions), k).bounds
    rows = points[:, -width:]
    kth = np.sort(cdist(rows[positions], rows, "sqeuclidean"))[:, k - 1]
    assert (bounds > kth * (1 - 1e-6)).all() and np.median(bounds - 2 * kth) < 1e-30


@pytest.mark.parametrize("width", [3, 200])
def test_kmeans_takes_lloyds_steps(width):
    X = blobs(900, width, 3)
    first = X[np.random.default_rng(0).permutation(900)[:40]]
    expected = KMeans(40, init=first, max_iter=8, tol=0).fit(X).cluster_centers_
    np.testing.assert_allclose(kmeans(X, 40, Job(seed=0)), expected, atol=1e-3)


def test_tasks_may_start_tasks_and_their_errors_arrive(monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: 300)  # more than the pool has
    sums = in_threads(lambda count: sum(in_threads(abs, range(count))), range(300))
    assert sums == [sum(range(count)) for count in range(300)]
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda number: 1 / number, range(-9, 9))


def test_the_threads_of_the_scan_change_nothing(monkeypatch):
    X, results = blobs(MANY, 40), []
    for threads in (1, 5):
        monkeypatch.setattr(numba, "get_num_threads", lambda threads=threads: threads)
        results.append(nearest_neighbours(X, device="cpu"))
    np.testing.assert_array_equal(*results)


def far_apart(X):
    return X + np.float32(3e4) * (np.arange(len(X)) % 3)[:, None].astype(np.float32)


def with_outliers(X):
    X[:5] *= 1e9
    return X


@pytest.mark.parametrize("rows", [500, MANY])
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda X: X + np.float32(1e5), id="float32 offset"),
        pytest.param(lambda X: X.astype(np.float64) + 1e12, id="float64 offset"),
        pytest.param(lambda X: (X * 100).astype(np.int64) - 2**52, id="int64 offset"),
        pytest.param(lambda X: X.astype(np.float64) * 1e100, id="huge"),
        pytest.param(lambda X: X * np.float32(1e-30), id="tiny"),
        pytest.param(lambda X: X.astype(np.float16), id="half"),
        pytest.param(lambda X: X > 0, id="bool"),
        pytest.param(np.asfortranarray, id="columns first"),
        far_apart,
        with_outliers,
    ],
)
def test_hard_numbers(spoil, rows):
    X = spoil(blobs(rows, 24))
    X.flags.writeable = False
    assert checked_recall(X, *nearest_neighbours(X)) >= (1 if rows < MANY else 0.95)


def test_sparse_input_gives_the_same_lists():
    X = sp.random(200, 30, 0.3, "csc", random_state=0)
    np.testing.assert_array_equal(nearest_neighbours(X), nearest_neighbours(X.toarray()))


@pytest.mark.parametrize("rows", [3000, MANY])
@pytest.mark.parametrize("mutual", [False, True])
def test_copies_are_connected_closely_and_make_no_hubs(rows, mutual):
    X = blobs(rows, 32)
    X[::2] = X[0]
    distances, ids = nearest_neighbours(X)
    assert checked_recall(X, distances, ids) >= 0.95 and not distances[::2].any()
    W = knn_graph(X, mutual=mutual)
    copies = W[::2][:, ::2]
    assert (copies.data == 1).all() and np.diff(W.indptr).max() < 60
    assert connected_components(copies)[0] == 1
    assert shortest_path(copies, unweighted=True, indices=0).max() < 20


def test_identical_rows_are_not_all_compared():
    X = np.ones((MANY, 4), np.float32)
    assert np.sum(CellIndex(X, MANY, 10, Job()).directory.cells >= 0) == 1
    assert (np.diff(knn_graph(X).indptr) == 10).all()


@pytest.mark.parametrize(
    ("X", "k", "message"),
    [
        ([[0, 1], [2, np.nan]], 1, "Row 1, column 1 holds nan"),
        (np.array([[0, 1], [-np.inf, 1]], np.float16), 1, "Row 1, column 0 holds -inf"),
        (np.arange(5), 1, r"shape \(rows, columns\)"),
        ([["a"], ["b"]], 1, "real numbers"),
        ([[1], [2, 3]], 1, "matrix of numbers"),
        (np.empty((0, 3)), 1, "rows"),
        (sp.csr_matrix((10**6, 10**8)), 1, "TruncatedSVD"),
        (np.eye(3), 0, "k must be"),
        (np.eye(3), 1.5, "k must be"),
    ],
)
def test_bad_input_is_refused(X, k, message):
    for function in (nearest_neighbours, knn_graph):
        with pytest.raises(InputError, match=message):
            function(X, k)


def test_one_row_has_no_neighbours():
    assert nearest_neighbours([[1.0]])[1].shape == (1, 0)
    assert knn_graph([[1.0]]).toarray().tolist() == [[0]]


@pytest.mark.parametrize("rows", [700, MANY])
def test_new_rows_find_their_neighbours_in_any_batch(rows):
    points = blobs(rows + 300, 48)
    queries, reference = points[:300].copy(), points[300:]
    queries[:10] += 50
    searcher = Searcher(reference, Job())
    distances, ids = searcher.search(queries, 7)
    truth = cdist(queries, reference)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, ids, 1), rtol=1e-4)
    assert np.mean(distances <= np.sort(truth)[:, 6:7] * 1.0001) >= 0.95
    np.testing.assert_array_equal(searcher.search(queries[40:43], 7)[1], ids[40:43])
    assert searcher.search(queries[:0], 7)[1].shape == (0, 7)


def test_new_rows_get_no_padding_and_must_match():
    assert search(np.zeros((1, 2)), [[3, 4], [0, 1]], 5, Job())[0].tolist() == [[1, 5]]
    with pytest.raises(InputError, match="3 columns"):
        search(np.zeros((1, 3)), np.eye(2), 1, Job())
