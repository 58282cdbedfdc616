"""Tune a backbone: the siamese network's triplets and training loop, on texts or images."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from mdrl_scale.backbone.cells import Cell, stand_in
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import TrainerSettings
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.ranking import Gaps, triplet_labels
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.runtime.job import Job

if TYPE_CHECKING:
    from mdrl_scale.backbone.base import Backbone

_ROWS_A_CLASS = 4
_CLASSES_A_GROUP = 4


@dataclass
class CellSampler:
    """Draws batches of texts or images. A batch depends only on the seed and the step's number."""

    cells: Sequence[Cell]
    y: np.ndarray
    classes: RowsByClass
    centres: np.ndarray  # of the classes that are present
    config: TrainingConfig
    seed: int
    ranks: Ranks
    gaps: Gaps | None = None

    def batch(self, step: int) -> tuple[Any, np.ndarray]:
        """Return this rank's cells with a seed to augment each, and the whole batch's labels."""
        random, size = np.random.default_rng([self.seed, step]), self.config.batch_size
        codes = self._alike_classes(max(2, size // _ROWS_A_CLASS), random)
        sizes = np.zeros_like(self.classes.counts)
        sizes[codes] = np.minimum(self.classes.counts[codes], math.ceil(size / len(codes)))
        rows = self.classes.sample(sizes, random)
        rows = np.resize(rows, max(len(rows), self.ranks.size))  # each rank needs a gradient
        own = range(len(rows))[self.ranks.local_rows(len(rows))]
        seeds = [[self.seed, step, place] for place in own]
        labels = triplet_labels(rows, self.y, self.gaps)
        return ([self.cells[rows[place]] for place in own], seeds), labels

    def _alike_classes(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw groups of neighbouring classes, since two random ones are already far apart."""
        present = self.classes.present
        taken = np.full(len(present), len(present) <= count)
        while taken.sum() < min(count, len(present)):
            distances = np.square(self.centres - self.centres[random.choice(len(present))]).sum(1)
            nearest = np.argsort(np.where(taken, np.inf, distances), kind="stable")
            taken[nearest[: min(_CLASSES_A_GROUP, count - taken.sum())]] = True
        return present[taken]


class BackboneTuning(Siamese):
    series = "tune"
    steps_a_poll = 1  # a step may take many seconds

    def points(self, inputs: Any) -> Tensor:
        return self.encoder(*inputs)

    def save(self) -> None:
        if not self.progress.finished:  # then its stage stores the little that is needed
            super().save()


def tune(
    backbone: "Backbone",
    cells: Sequence[Cell],
    y: np.ndarray,
    frozen: np.ndarray,
    config: TrainingConfig,
    trainer: TrainerSettings,
    job: Job,
    gaps: Gaps | None = None,
) -> list[dict[str, float]]:
    """A collective: train `backbone` in place on the labelled cells. Return the loss curve.

    `frozen` holds the cells' vectors before any tuning. A stopped stage resumes from its scratch.
    """
    if config.architecture.get("layers") == "upper":
        backbone.freeze_trunk()
    y = np.where((frozen == stand_in(frozen.shape[1])).all(axis=1), -1, y)  # those are unreadable
    classes = RowsByClass(y)
    if len(classes.present) < 2:
        return []
    centres = np.add.reduceat(frozen[classes.rows], classes.starts[classes.present])
    centres /= classes.counts[classes.present, None]
    sampler = CellSampler(cells, y, classes, centres, config, job.seed, job.ranks, gaps)
    # The backbone sets its own precision, so that a piece that runs again is rounded alike.
    trainer = replace(trainer, mixed_precision=False)
    module = BackboneTuning(backbone, sampler, trainer, job, "tuning")
    train(module)
    backbone.to(job.device).zero_grad()  # Lightning has moved it to the host
    history = module.progress.history
    # Lightning's cycles would keep every fold's backbone and optimiser alive.
    del module
    gc.collect()
    return history
