import itertools

import numpy as np
import pytest

from mdrl_scale.embed.quality import embedding_quality


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_follow_their_definitions(seed):
    random = np.random.default_rng(seed)
    points, y = random.normal(size=(18, 3)), np.r_[random.integers(3, size=17), 5]
    d = np.linalg.norm(points[:, None] - points, axis=2)
    triplets = itertools.permutations(range(18), 3)
    violated = [d[a, p] >= d[a, n] for a, p, n in triplets if y[a] == y[p] != y[n]]
    firsts, averages = [], []
    for row in range(18):
        hits = y[np.argsort(d[row])[1:]] == y[row]
        if count := hits.sum():
            firsts.append(hits[0])
            averages.append(sum(hits[i] * hits[: i + 1].mean() for i in range(count)) / count)
    quality = embedding_quality(np.r_[points, points], np.r_[y, [-1] * 18])
    assert list(quality.values()) == pytest.approx(list(map(np.mean, (violated, firsts, averages))))


def test_a_collapsed_embedding_gets_the_worst_marks():
    quality = embedding_quality(np.zeros((9, 2)), np.arange(9) % 3)
    assert quality == {"violated_triplets": 1, "precision_at_1": 0, "map_at_r": 0}


@pytest.mark.parametrize("y", [[0, 1, 2], [1, 1, 1], [-1, -1, -1]])
def test_with_no_triplet_there_is_no_figure(y):
    assert set(embedding_quality(np.eye(3), np.array(y)).values()) == {None}


def test_many_rows_are_sampled():
    points = np.random.default_rng(0).normal(size=(200_000, 2))
    quality = embedding_quality(points, np.arange(200_000) // 100_000)
    assert quality["violated_triplets"] == pytest.approx(0.5, abs=0.02)
