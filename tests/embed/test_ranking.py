"""Triplets that rank rows by how alike their labels are."""

from itertools import permutations

import numpy as np
import pytest
import torch

from mdrl_scale.embed.mining import triplet_loss
from mdrl_scale.embed.ranking import alike_rows


def gaps_of(values):
    return np.abs(values[:, None] - values)


@pytest.mark.parametrize("seed", range(5))
def test_every_positive_is_nearer_in_label_than_every_negative(seed):
    random = np.random.default_rng(seed)
    gaps = gaps_of(random.integers(3 + 10 * seed, size=40).astype(float))
    alike = alike_rows(gaps)
    assert alike.diagonal().all() and not alike.all(axis=1).any()
    assert (np.where(alike, gaps, 0).max(axis=1) < np.where(alike, np.inf, gaps).min(axis=1)).all()


def test_the_loss_and_its_gradient_are_those_of_every_triplet_in_turn():
    random = np.random.default_rng(0)
    alike = alike_rows(gaps_of(random.normal(size=14)))
    points = torch.tensor(random.normal(size=(14, 3)), dtype=torch.float32, requires_grad=True)
    losses = [
        (points[a] - points[p]).norm() - (points[a] - points[n]).norm() + 0.5
        for a, p, n in permutations(range(14), 3)
        if alike[a, p] and not alike[a, n]
    ]
    expected = torch.stack([loss for loss in losses if loss > 0]).mean()
    found = triplet_loss(points, alike, 0.5, "all")
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, points) for one in (found, expected)))
