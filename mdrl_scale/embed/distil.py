"""Train a small network, the student, to give the predictions that a costly teacher gave."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config import TrainerSettings
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training_config import TrainingConfig, student_config, token_student_config
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of outputs, the teacher's rows and weights
Tokens = tuple[int, np.ndarray]  # how many a row has, and the vector of each in the vocabulary


class _Batches:
    """Draws rows by `chances`, so that rare classes appear, and weighs them halfway back.

    At equal weight, a class of a few rows would add too little to the loss to be learnt.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        teacher: Any,
        chances: np.ndarray,
        config: TrainingConfig,
        seed: int,
    ) -> None:
        self.inputs, self.teacher, self.config, self.seed = inputs, teacher, config, seed
        self.edges = np.cumsum(chances) / chances.sum()
        mean = chances.sum() / np.count_nonzero(chances)
        self.weights = np.sqrt(mean / np.maximum(chances, 1e-30)).astype(np.float32)

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        lots = np.random.default_rng([self.seed, step]).random(self.config.batch_size)
        rows = np.searchsorted(self.edges[:-1], lots, side="right")
        return self.inputs[rows], np.column_stack([self.teacher[rows], self.weights[rows]])


class _Student(Siamese):
    series = "distil"
    summed_loss: Loss

    def loss(self, points: Tensor, labels: np.ndarray) -> Tensor:
        batch = torch.from_numpy(labels).to(points.device)
        return self.summed_loss(points.float(), batch[:, :-1], batch[:, -1:]) / len(points)


def distil(
    inputs: np.ndarray,
    teacher: Any,
    chances: np.ndarray,
    loss: Loss,
    trainer: TrainerSettings,
    job: Job,
    tokens: Tokens | None = None,
) -> Network:
    """A collective: return a network that has learnt the `teacher`'s prediction for each input.

    The first rank trains it, as summing so small a step's gradients takes longer than the step.
    With `tokens`, the last inputs are tokens.
    """
    alone = replace(job.alone(), watcher=job.watcher, stop=job.stop, scratch=job.scratch)

    def trained() -> Bundle:
        if not job.ranks.first:
            return {}
        config, encoder = _untrained(inputs.shape, teacher[:1].shape[1], tokens, job.seed)
        batches, architecture = (
            _Batches(inputs, teacher, chances, config, job.seed),
            config.architecture,
        )
        module = _Student(encoder, batches, trainer, alone, "student")
        module.summed_loss = loss
        train(module, bare=True)
        centre = np.zeros(architecture["width"], np.float32)
        return Network(architecture, encoder.cpu(), centre, history=module.progress.history).state()

    return Network.from_state(gather_or_raise(trained, job.ranks)[0])


def _untrained(
    shape: tuple[int, ...], outputs: int, tokens: Tokens | None, seed: int
) -> tuple[TrainingConfig, nn.Module]:
    rows, inputs = shape
    if tokens is None:
        config = student_config(rows, inputs, outputs)
        return config, build_encoder(config.architecture, seed)
    count, table = tokens
    config = token_student_config(rows, inputs, outputs, count, list(table.shape))
    encoder = build_encoder(config.architecture, seed)
    encoder.get_buffer("table").copy_(torch.from_numpy(table))
    return config, encoder
