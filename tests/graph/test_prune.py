"""The two worked examples of Wauquier (2017): section 3.2, and tables 5.1 and 5.2."""

import numpy as np
import pytest
import scipy.sparse as sp

from mdrl_scale.errors import InputError
from mdrl_scale.graph import knn_graph, prune
from mdrl_scale.propagate import harmonic

FIVE = np.array(
    [
        [0, 0.8, 0.7, 0.1, 0.3],
        [0.8, 0, 0.8, 0.2, 0.3],
        [0.7, 0.8, 0, 0.3, 0.4],
        [0.1, 0.2, 0.3, 0, 0.9],
        [0.3, 0.3, 0.4, 0.9, 0],
    ]
)
LABELS = np.array([0, 0, 0, 1, -1])


def edges(W):
    return " ".join(f"{i}{j}" for i, j in zip(*np.triu(W.toarray()).nonzero(), strict=True))


@pytest.mark.parametrize(("mutual", "kept"), [(True, "01 13 23"), (False, "01 03 12 13 23")])
def test_four_nodes(mutual, kept):
    # The thesis gives each node's two nearest, and no coordinates. These points have its lists.
    points = np.array([[0.0], [1.0], [3.3], [2.1]])
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = np.sort(np.argsort(distances)[:, 1:3])
    assert nearest.tolist() == [[1, 3], [0, 3], [1, 3], [1, 2]]
    assert edges(prune(distances, k=2, mutual=mutual, distances=True)) == kept
    assert edges(knn_graph(points, 2, mutual=mutual)) == kept


def test_the_complete_graph_mislabels_the_fifth_node():
    assert harmonic(FIVE, LABELS).scores[4] == pytest.approx([0.53, 0.47], abs=0.005)


@pytest.mark.parametrize(
    ("options", "kept", "label"),
    [
        ({"epsilon": 0.25}, "01 02 04 12 14 23 24 34", 0),
        ({"epsilon": 0.55}, "01 02 12 34", 1),
        ({"epsilon": 0.91}, "", None),
        ({"k": 1}, "01 12 34", 1),
        ({"k": 2}, "01 02 12 23 24 34", 1),
        ({"k": 1, "mutual": True}, "01 34", 1),
        ({"k": 2, "mutual": True}, "01 02 12 34", 1),
    ],
)
def test_five_nodes(options, kept, label):
    W = prune(FIVE, **options)
    assert edges(W) == kept
    np.testing.assert_array_equal(W.toarray(), FIVE * (W.T.toarray() > 0))
    if label is not None:
        assert harmonic(W, LABELS).labels[4] == label


def test_what_a_sparse_matrix_leaves_out_is_no_edge():
    chain = sp.diags([[1.0, 2.0], [1.0, 2.0]], [1, -1])
    assert edges(prune(chain, k=2, distances=True)) == edges(prune(chain, k=2)) == "01 12"
    assert edges(prune(chain, epsilon=2, distances=True)) == "01"


@pytest.mark.parametrize(
    ("matrix", "options"),
    [(FIVE, {}), (FIVE, {"k": 1, "epsilon": 1}), (np.triu(FIVE), {"k": 1}), (-FIVE, {"k": 1})],
)
def test_bad_input_is_refused(matrix, options):
    with pytest.raises(InputError):
        prune(matrix, **options)
