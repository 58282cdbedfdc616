import numpy as np

from mdrl_scale.graph.picking import rows_to_label
from mdrl_scale.review.next_rows import first_rows_to_label
from tests.support.labelling import clusters


def test_suggestions_cover_every_cluster_before_repeating_one():
    X, _, truth = clusters((60,) * 5, apart=15)
    assert set(truth[first_rows_to_label(X, np.zeros(300, bool), 5)]) == set(range(5))


def test_suggestions_go_where_the_doubt_is_and_skip_labelled_rows():
    X, y, truth = clusters(apart=15)
    rows = rows_to_label(X, np.where(truth == 1, 0.5, 1e-4), y >= 0, 4)
    assert (truth[rows] == 1).all() and (y[rows] == -1).all() and len(set(rows)) == 4


def test_the_choice_takes_no_gpu(monkeypatch):
    """The job may have been told to use none."""
    monkeypatch.setattr("mdrl_scale.backend.device.why_no_cuda", None)
    points = np.random.default_rng(0).normal(size=(30, 2)).astype(np.float32)
    assert len(rows_to_label(points, np.ones(30), np.zeros(30, bool), 3)) == 3
