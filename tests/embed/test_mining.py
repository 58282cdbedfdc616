import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.embed import mining
from mdrl_scale.embed.mining import LOCAL_POSITIVES, triplet_loss

MINERS = ["all", "semi_hard", "batch_hard", "local"]


def by_listing(points, labels, margin, name, relative):
    """Every triplet written out, and differentiated by autograd."""
    if relative:
        points = points / points.var(0, correction=0).sum().sqrt()
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")
    d, triplets = distances.detach().numpy(), []
    for a, code in enumerate(labels):
        mates = sorted((p for p in np.flatnonzero(labels == code) if p != a), key=d[a].__getitem__)
        others = sorted(np.flatnonzero(labels != code), key=d[a].__getitem__)
        if name == "batch_hard":
            mates, others = mates[-1:], others[:1]
        for p in mates[: LOCAL_POSITIVES if name == "local" else None]:
            least = d[a, p] if name == "semi_hard" else 0
            triplets += [(a, p, n) for n in others if least <= d[a, n] < d[a, p] + margin]
    if name == "random":
        triplets = np.arange(len(labels)).reshape(3, -1).T
    if len(triplets) == 0:
        return 0 * points.sum()
    a, p, n = np.transpose(triplets)
    return (margin + distances[a, p] - distances[a, n]).relu().mean()


def with_gradient(loss, points, *arguments, **options):
    points = points.clone().requires_grad_()
    value = loss(points, *arguments, **options)
    (2 * value).backward()
    return value.item(), points.grad.numpy() / 2


@pytest.mark.parametrize("name", [*MINERS, "random"])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 8), st.integers(1, 6), st.booleans())
def test_loss_and_gradient_are_those_of_the_listed_triplets(name, seed, thirds, classes, relative):
    random = np.random.default_rng(seed)
    labels = 7 * random.integers(classes, size=3 * thirds)
    points = torch.from_numpy(random.normal(size=(len(labels), 4)))
    value, gradient = with_gradient(triplet_loss, points, labels, 0.5, name, relative=relative)
    expected, slope = with_gradient(by_listing, points, labels, 0.5, name, relative)
    assert value == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(gradient, slope, atol=1e-4)


def test_a_batch_worked_by_hand():
    # Active: (0, 1, 2) with loss 1 + 1 − 1.5, and (1, 0, 2) with 1 + 1 − 0.5.
    points, labels = torch.tensor([[0.0], [1.0], [1.5]]), np.array([0, 0, 1])
    assert triplet_loss(points, labels, 1.0, "all").item() == pytest.approx(1.0)
    assert triplet_loss(points, labels, 1.0, "semi_hard").item() == pytest.approx(0.5)


@pytest.mark.parametrize("name", MINERS)
def test_blocks_of_anchors_and_a_far_offset_change_nothing(name, monkeypatch):
    points = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)).mul(64).round() / 64
    labels = np.arange(40) % 3
    value, gradient = with_gradient(triplet_loss, points, labels, 0.5, name)
    monkeypatch.setitem(mining._PAIRS_AT_ONCE, "cpu", 7 * 40)
    blocked, slope = with_gradient(triplet_loss, points + 4096, labels, 0.5, name)
    assert blocked == pytest.approx(value, rel=1e-4)
    np.testing.assert_allclose(slope, gradient, atol=1e-4)


@pytest.mark.parametrize("name", MINERS)
def test_no_active_triplet_gives_zero_and_still_a_backward_pass(name):
    points = torch.tensor([[0.0], [0.1], [9.0], [9.1]])
    value, gradient = with_gradient(triplet_loss, points, np.array([0, 0, 1, 1]), 1.0, name)
    assert value == 0 and not gradient.any()


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("name", [*MINERS, "random"])
def test_zero_distances_give_the_margin_and_a_zero_gradient(name, relative):
    labels = np.array([0, 1, 0, 1, 1, 0])
    value, gradient = with_gradient(
        triplet_loss, torch.ones(6, 2), labels, 0.5, name, relative=relative
    )
    assert value == 0.5 and not gradient.any()


def test_mining_stays_in_float32_under_mixed_precision():
    points = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    labels = np.arange(30) % 3
    with torch.autocast("cpu", torch.bfloat16):
        mixed = triplet_loss(points, labels, 0.5, "all")
    assert mixed == triplet_loss(points.float(), labels, 0.5, "all")
