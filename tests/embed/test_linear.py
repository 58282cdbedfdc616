import numpy as np
import pytest
import torch

from mdrl_scale.embed import lmnn, load_embedding
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.embedding import blobs, fit

X, Y = blobs()


def test_selection_keeps_the_columns_that_carry_the_class():
    np.testing.assert_array_equal(fit(X, Y, name="selected").transform(X), X[:, :2])


def test_selection_keeps_everything_where_nothing_differs():
    assert fit(np.ones_like(X), Y, name="selected").width == 6


def test_lmnn_minimises_the_published_loss(monkeypatch):
    monkeypatch.setattr(lmnn, "_BLOCK", 7)
    random = np.random.default_rng(0)
    points, y = random.normal(size=(16, 4)), np.repeat([0, 1, 2, 3], [8, 5, 2, 1])
    matrix = torch.tensor(random.normal(size=(4, 3)), requires_grad=True)
    mapped = torch.from_numpy(points) @ matrix
    d, expected = (mapped[:, None] - mapped).square().sum(2), 0
    for i in range(16):
        nearest = np.argsort(np.linalg.norm(points - points[i], axis=1))[1:]
        for j in nearest[y[nearest] == y[i]][:3]:
            expected += (d[i, j] + (1 + d[i, j] - d[i, y != y[i]]).relu().sum()) / 16
    expected.backward()
    targets = lmnn.target_neighbours(points, y)
    loss, gradient = lmnn.objective(matrix.detach().numpy(), points, y, targets)
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, matrix.grad)


@pytest.mark.parametrize("width", [None, 2])
def test_lmnn_drops_the_noise(width):
    embedding, (new, y) = fit(X, Y, name="lmnn", width=width, steps=None), blobs(seed=1)
    assert embedding.width == (width or 6)
    assert embedding_quality(embedding.transform(new), y)["precision_at_1"] > 0.95


def test_lmnn_with_one_label_a_class_changes_nothing():
    embedding = fit(X, np.where(np.arange(len(Y)) < 3, Y, -1), name="lmnn")
    np.testing.assert_allclose(embedding.transform(X), X)


@pytest.mark.parametrize("name", ["selected", "lmnn"])
def test_they_are_saved_and_ignore_held_out_labels(name, tmp_path):
    held_out = np.arange(len(Y)) < 60
    embedding = fit(np.where(held_out[:, None], np.nan, X), Y, name=name, held_out=held_out)
    save_bundle(tmp_path / "model", embedding.state())
    points = load_embedding(load_bundle(tmp_path / "model")).transform(X)
    np.testing.assert_array_equal(points, fit(X[60:], Y[60:], name=name).transform(X))
