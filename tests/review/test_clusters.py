"""The parts of `task=cluster`: the choice of a partition, the space, and the descriptions."""

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from mdrl_scale.backend.arrays import to_device, to_host
from mdrl_scale.cluster.communities import NO_CLUSTER, find_communities
from mdrl_scale.cluster.describe import label_mix
from mdrl_scale.cluster.space import (
    Whitened,
    neighbourhood_means,
    on_a_sphere,
    within_class_whitening,
)
from mdrl_scale.cluster.telling import telling_columns
from mdrl_scale.embed.linear import Linear
from mdrl_scale.errors import InputError
from mdrl_scale.graph import knn_graph
from mdrl_scale.labels.labels import Labels
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.labelling import clusters
from tests.support.networks import ring_of_cliques


def found_in(points, count=None, k=10):
    return find_communities(knn_graph(points, k=k), points, False, count, Job())


def test_large_groups_are_not_cut_into_the_patches_that_modularity_prefers():
    X, _, truth = clusters((500, 400, 300), apart=8, width=3)
    found = found_in(X)
    (plain,) = (one for one in found.tried if one["resolution"] == 1)
    assert plain["count"] > 6 and plain["modularity"] > found.chosen["modularity"]
    assert (found.clusters == truth).all()


def test_threads_change_nothing(monkeypatch):
    X, found = clusters(apart=3)[0], []
    graph = knn_graph(X, k=10)
    for threads in (1, 3):
        monkeypatch.setattr(numba, "get_num_threads", lambda threads=threads: threads)
        found.append(find_communities(graph, X, False, None, Job()))
    assert (found[0].clusters == found[1].clusters).all() and found[0].tried == found[1].tried


def test_a_count_joins_the_nearest_groups_though_they_share_no_edge():
    random, groups = np.random.default_rng(0), np.arange(200) % 4
    X = (random.normal(size=(200, 2)) + np.array([0, 20, 200, 220])[groups, None]).astype("f4")
    assert adjusted_rand_score(groups // 2, found_in(X, count=2).clusters) == 1


@pytest.mark.parametrize("count", [2, 7, 59, 60])
def test_any_count_up_to_the_rows_is_met(count):
    X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    assert np.unique(found_in(X, count).clusters).tolist() == list(range(count))


def test_copies_of_a_row_share_a_cluster_and_are_typical_once():
    groups = np.repeat(np.arange(3), [300, 200, 100])
    X = np.eye(3, dtype=np.float32)[groups]
    found = found_in(X)
    assert (found.clusters == groups).all()
    assert found.typical.tolist() == [[first, -1, -1, -1] for first in (0, 300, 500)]
    with pytest.raises(InputError, match="more than the 3 different rows"):
        found_in(X, count=4)


def test_typical_rows_are_those_nearest_the_mean():
    X, _, truth = clusters((60, 50), apart=9)
    for number, typical in enumerate(found_in(X).typical):
        rows = np.flatnonzero(truth == number)
        gaps = np.linalg.norm(X[rows] - X[rows].mean(axis=0), axis=1)
        assert typical.tolist() == rows[np.argsort(gaps)[:4]].tolist()


def test_a_row_with_no_edge_joins_the_nearest_unless_the_graph_is_given():
    graph, cliques = ring_of_cliques(3, 6)
    graph = sp.block_diag([sp.csr_matrix((1, 1), dtype=np.float32), graph], "csr")
    points = np.append(2, cliques)[:, None] + np.linspace(0, 0.1, 19)[:, None]
    built, given = (
        find_communities(graph, points.astype("f4"), g, None, Job()) for g in (False, True)
    )
    assert built.clusters.tolist() == [2, *cliques]
    assert given.clusters.tolist() == [NO_CLUSTER, *cliques]
    assert (given.clusters[given.typical] == np.arange(3)[:, None]).all()


@pytest.mark.parametrize("count", [2, 4, 10])
def test_a_given_graph_meets_a_count_where_the_features_say_nothing(count):
    graph = ring_of_cliques(4, 5)[0]
    found = find_communities(graph, np.zeros((20, 2), np.float32), True, count, Job()).clusters
    assert len(np.unique(found)) == count


def test_whitening_evens_out_the_spread_within_classes_as_far_as_labels_show_it():
    random, groups = np.random.default_rng(0), np.arange(20_000) % 4
    noise = random.normal(size=(20_000, 3)) @ [[3, 1, 0], [0, 1, 0], [1, 0, 1]]
    points = noise + 50 * random.normal(size=(4, 3))[groups]
    spread = np.cov((noise @ within_class_whitening(points, groups)).T)
    np.testing.assert_allclose(spread / spread[0, 0], np.eye(3), atol=0.02)
    np.testing.assert_allclose(within_class_whitening(points[:4], groups[:4]), np.eye(3), atol=1e-6)


def test_a_labelled_row_stands_for_the_mean_of_its_nearest():
    X, rows = clusters()[0], np.array([250, 3])
    nearest = np.linalg.norm(X[rows, None] - X, axis=2).argsort(axis=1)[:, :15]
    np.testing.assert_allclose(neighbourhood_means(X, rows, 0), X[nearest].mean(axis=1), atol=1e-5)


def test_only_rows_of_unit_length_are_on_a_sphere():
    X = clusters()[0]
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    unit[:9] = 0  # as an empty text is
    assert on_a_sphere(unit.astype(np.float16), 0)
    assert not any(on_a_sphere(rows, 0) for rows in (X, X + 1e6, sp.csr_matrix(X)))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_whitened_rows_return_to_the_sphere(emulated, device):
    network, whitening = Linear(np.ones((2, 1), "f4")), Linear(np.diag([3, 2]).astype("f4"))
    rows = to_device(np.array([[1, 2], [0, 0]], "f4"), device)
    found = to_host(Whitened(network, 0.5, whitening, unit=True).transform(rows, device))
    np.testing.assert_allclose(found, [[1.5, 0.6, 0.8], [0, 0, 0]], rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_telling_columns_are_those_far_from_the_usual_in_deviations(form):
    X = np.zeros((100, 4), np.float32)
    X[:20, 1], X[10:60, 3], X[::2, 0] = 5, -1, 1000
    groups = [np.arange(10), np.arange(100)]
    some, whole = telling_columns(dataset_from_arrays(form(X)), groups, np.arange(100))
    assert [one["deviations"] for one in some] == pytest.approx([2, 1])
    assert [(one["mean"], one["overall"]) for one in some] == [("5", "1"), ("0", "-0.5")]
    assert whole == []


def mix(labels):
    return [(one["label"], one["rows"]) for one in label_mix(labels)]


def test_the_mix_counts_classes():
    labels = Labels.of(np.array([2, -1, 0, 2, 1]), np.array(["a", "b", "c"]))
    assert mix(labels.take(slice(4))) == [("c", 2), ("a", 1)]
    assert mix(labels.take(slice(1, 2))) == []


def test_the_mix_counts_every_tag_of_a_row():
    y = np.array([[1, 1, 0], [0, 1, -1], [-1, -1, -1], [0, 0, 0], [1, 1, 0]], np.int8)
    assert mix(Labels.of(y, np.array(list("abc")), "multilabel")) == [
        ("b", 3),
        ("a", 2),
        ("(no label)", 1),
    ]


def test_the_mix_counts_values_by_the_ranges_of_all_labels():
    labels = Labels.of(np.append(np.arange(1.0, 31), np.nan), np.empty(0), "regression")
    assert mix(labels.take(np.array([0, 27, 28, 29, 30]))) == [("over 20", 3), ("up to 10", 1)]
