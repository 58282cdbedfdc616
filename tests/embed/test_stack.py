import numpy as np
import torch

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.embed import trainer
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.mining import triplet_loss
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.embed.stack import _stacked, fit_stack
from mdrl_scale.runtime.job import Job
from tests.support.embedding import blobs

X, Y = blobs()
FOLDS = [TrainingData(X, np.where(np.arange(120) % 4 == n, -1, Y)) for n in range(3)]


def fit(data, steps):
    settings = EmbedSettings(name="mdrl", steps=steps, hidden=[16], batch_size=30)
    return fit_stack(data, 90, settings, TrainerSettings(), Job())


def test_a_stack_has_the_losses_and_gradients_of_its_networks():
    architecture = {"kind": "mdrl", "inputs": 6, "hidden": [8], "width": 3}
    encoders = [build_encoder(architecture, seed) for seed in range(4)]
    inputs, labels = torch.from_numpy(X).view(4, 30, 6), Y.reshape(4, 30)
    stack = _stacked(encoders)
    losses = triplet_loss(stack(inputs), labels, 0.4, "all", relative=True)
    losses.sum().backward()
    for place, encoder in enumerate(encoders):
        loss = triplet_loss(encoder(inputs[place]), labels[place], 0.4, "all", relative=True)
        loss.backward()
        torch.testing.assert_close(losses[place], loss)
        torch.testing.assert_close(stack[0].weight.grad[place].T, encoder[0].weight.grad)


def test_a_network_learns_nothing_from_the_others_in_its_stack():
    together, (alone,) = fit(FOLDS, 10), fit(FOLDS[1:2], 10)
    np.testing.assert_allclose(together[1].transform(X), alone.transform(X), atol=1e-3)
    assert not np.allclose(together[0].transform(X), alone.transform(X), atol=1e-2)


def test_the_bare_loop_takes_the_steps_of_the_trainer(monkeypatch):
    bare = fit(FOLDS, 25)
    monkeypatch.setattr(trainer, "run_bare", trainer.run_steps)
    for one, other in zip(bare, fit(FOLDS, 25), strict=True):
        np.testing.assert_array_equal(one.transform(X), other.transform(X))
        assert one.history == other.history and one.history[-1]["step"] == 25


def test_every_network_of_a_stack_finds_the_classes():
    new, truth = blobs(seed=1)
    for network in fit(FOLDS, 100):
        assert embedding_quality(network.transform(new), truth)["precision_at_1"] > 0.95
