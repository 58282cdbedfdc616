"""Train a small network, the student, to give the probabilities that a costly teacher gave."""

import numpy as np
import torch
from torch import Tensor

from mdrl_scale.config import TrainerSettings
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training_config import student_config
from mdrl_scale.runtime.job import Job


class _Batches:
    """Rows are drawn by `chances`, and weighed back to equal, so that no class is starved."""

    def __init__(self, inputs: np.ndarray, teacher: Rows, chances: np.ndarray, job: Job) -> None:
        self.inputs, self.teacher, self.job = inputs, teacher, job
        self.config = student_config(len(inputs), inputs.shape[1], teacher[:1].shape[1])
        self.edges = np.cumsum(chances) / chances.sum()
        mean = chances.sum() / np.count_nonzero(chances)
        self.weights = (mean / np.maximum(chances, 1e-30)).astype(np.float32)

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        ranks = self.job.ranks
        size = max(self.config.batch_size // ranks.size, 1) * ranks.size
        lots = np.random.default_rng([self.job.seed, step]).random(size)[ranks.local_rows(size)]
        rows = np.searchsorted(self.edges[:-1], lots, side="right")
        return self.inputs[rows], self.teacher[rows] * self.weights[rows, None]


class _Student(Siamese):
    def loss(self, points: Tensor, labels: np.ndarray) -> Tensor:
        wanted = torch.from_numpy(labels).to(points.device)
        return -(wanted * points.float().log_softmax(1)).sum() / len(points)


def distil(
    inputs: np.ndarray, teacher: Rows, chances: np.ndarray, trainer: TrainerSettings, job: Job
) -> Network:
    """A collective: a network whose outputs are log probabilities, up to a constant a row."""
    batches = _Batches(inputs, teacher, chances, job)
    architecture = batches.config.architecture
    encoder, checkpoint = build_encoder(architecture, job.seed), job.scratch and job.scratch / "net"
    module = _Student(encoder, batches, None, job, checkpoint, trainer.checkpoint_seconds)
    train(module, "distil", trainer, one_thread=False)
    centre = np.zeros(architecture["width"], np.float32)
    network = Network(architecture, encoder.cpu(), centre, history=module.progress.history)
    return Network.from_state(job.ranks.agreed(network.state()))
