import numpy as np
import pytest

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import EmbedSettings
from mdrl_scale.embed import sampler
from mdrl_scale.embed.classes import RowsByClass, hold_out
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.training_config import mdrl_config


def make(y, features=None, neighbours=None, rank=0, size=1, **settings):
    if features is None:
        features = np.random.default_rng(0).normal(size=(len(y), 4)).astype(np.float32)
    config = mdrl_config(EmbedSettings(**{"batch_size": 60, **settings}), 100, 4, 3, None)
    return sampler.Sampler(
        TrainingData(features, y, None, neighbours), config, 0, Ranks(rank, size)
    )


def test_batches_are_balanced_whatever_the_labels():
    y = np.repeat([0, -1, 2, 5], [500, 50, 10, 1])
    assert np.bincount(make(y).batch(3)[1]).tolist() == [20, 0, 20, 0, 0, 20]


def test_of_a_thousand_classes_each_batch_takes_a_few():
    batches = make(np.arange(3000) % 1000)
    labels = [batches.batch(step)[1] for step in range(100)]
    assert all(set(np.unique(each, return_counts=True)[1]) == {4} for each in labels)
    assert len(np.unique(labels)) > 700


@pytest.mark.parametrize("mining", ["all", "random"])
def test_ranks_slice_one_batch_that_depends_on_the_step_alone(mining):
    y = np.arange(90) % 3
    whole = make(y, mining=mining, batch_size=62)
    earlier, inputs = whole.batch(0)[0], whole.batch(7)[0]
    parts = [make(y, rank=rank, size=3, mining=mining, batch_size=62).batch(7) for rank in range(3)]
    np.testing.assert_array_equal(np.vstack([part[0] for part in parts]), inputs)
    assert not np.array_equal(earlier, inputs)


def test_random_triplets_are_anchors_then_positives_then_negatives():
    y = np.repeat([0, -1, 2, 3], [30, 10, 5, 20])
    anchors, positives, negatives = (
        make(y, mining="random", batch_size=900).batch(0)[1].reshape(3, -1)
    )
    assert (anchors == positives).all() and (anchors != negatives).all()
    assert set(anchors) == set(negatives) == {0, 2, 3}


def test_graph_triplets_take_a_neighbour_of_the_class_and_one_of_another():
    y = np.tile([0, 0, 1, 1, -1], 20)
    groups = np.arange(100) // 5 * 5
    neighbours = np.c_[
        groups[:, None] + (np.arange(100)[:, None] + np.arange(1, 5)) % 5, [-1] * 100
    ]
    anchors, positives, negatives = make(y, neighbours=neighbours).rows(0)[0][0].reshape(3, -1)
    assert (groups[positives] == groups[anchors]).all() and (positives != anchors).all()
    assert (groups[negatives] == groups[anchors]).all()
    assert (y[positives] == y[anchors]).all() and (y[negatives] == 1 - y[anchors]).all()


def test_rows_with_no_neighbours_get_rows_of_their_class():
    y = np.arange(90) % 3
    thirds = make(y, neighbours=np.full((90, 2), -1)).batch(0)[1].reshape(3, -1)
    assert (thirds == thirds[0]).all()


def test_rows_beyond_the_cache_are_read_a_few_steps_at_a_time(monkeypatch):
    y, reads = np.arange(5000) % 3, []
    values = np.random.default_rng(0).normal(size=(5000, 4)).astype(np.float32)

    class Counted:
        shape = values.shape

        def __getitem__(self, rows):
            reads.append(len(rows))
            return values[rows]

    preloaded = make(y, values)
    monkeypatch.setattr(sampler, "CACHE_BYTES", 16 * 900)
    lazy = make(y, Counted())
    for step in range(20):
        np.testing.assert_array_equal(lazy.batch(step)[0], preloaded.batch(step)[0])
    assert len(reads) == 4 and max(reads) <= 900


def test_holding_out_and_thinning_spare_small_classes():
    y = np.repeat([-1, 0, 1, 3], [9, 100, 10, 1])
    assert np.bincount(y[hold_out(y, 0.2, 0)], minlength=4).tolist() == [20, 2, 0, 0]
    counts = np.bincount(y[RowsByClass(y).at_most(40, np.random.default_rng(0))])
    assert counts[1:].tolist() == [10, 0, 1] and 35 <= counts.sum() <= 40
