"""How long a backbone is tuned, and what that will cost."""

import math
from dataclasses import replace

import numpy as np

from mdrl_scale.backend.device import by_device
from mdrl_scale.config import Config
from mdrl_scale.data.content.column import Content
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job

ROUNDS = {"fast": 1, "standard": 2, "thorough": 3}  # at most, by effort

# Nominal, so that the same command decides the same on a busy machine as on an idle one.
_OPERATIONS_A_SECOND = by_device(cpu=1e11, gpu=3e13)
_LEARNING_RATES = {"text": 1e-4, "image": 2e-5}
_BATCH_ROWS = 48
_MOST_STEPS = 300
_MARGIN, _FEW_CLASSES = 0.15, 30


def on_labels(
    labels: Labels, content: Content, config: Config, fold: bool = False
) -> TrainingConfig:
    """Return the schedule of round 1. A `fold` stops sooner, as most of the gain comes early.

    Few classes have room for a wider margin.
    """
    steps = (1.6 if fold else 2.2) * math.sqrt(labels.labelled.sum())
    training = _training(steps, content, config)
    return training if labels.target.width > _FEW_CLASSES else replace(training, margin=2 * _MARGIN)


def on_confident(rows: int, content: Content, config: Config) -> TrainingConfig:
    """Return the schedule of a later round, on a sample of so many `rows`.

    It is gentle, since some pseudo-labels are wrong and the graph needs each class's inner shape.
    """
    training = _training(0.75 * math.sqrt(rows), content, config)
    return replace(training, learning_rate=training.learning_rate / 2)


def rows_of_work(content: Content, sample: Labels, folds: int, config: Config, rounds: int) -> int:
    """Return the cost of judging and tuning, in rows embedded. Training on a row costs three."""
    labels, pool = int(sample.labelled.sum()), len(sample)

    def cost(training: TrainingConfig, rows: int) -> int:
        return 3 * training.steps * min(training.batch_size, rows)

    judging = folds * (cost(on_labels(sample, content, config, fold=True), labels) + labels)
    later = (rounds - 1) * (cost(on_confident(pool, content, config), pool) + pool)
    last = len(np.unique(content.hashes))
    return judging + cost(on_labels(sample, content, config), labels) + later + last


def minutes(operations: float, config: Config, job: Job) -> float:
    """Return how long so many operations take. Processes on one node's CPU share its cores."""
    devices = by_device(cpu=config.trainer.num_nodes, gpu=job.ranks.size)[job.device]
    return operations / (60 * devices * _OPERATIONS_A_SECOND[job.device])


def _training(steps: float, content: Content, config: Config) -> TrainingConfig:
    settings = config.backbone
    return TrainingConfig(
        architecture={"kind": "backbone"},
        optimiser="adamw",
        relative=False,
        mining="all",
        margin=_MARGIN,
        noise=0.0,
        class_noise=0.0,
        steps=settings.steps or min(math.ceil(steps), _MOST_STEPS),
        batch_size=settings.batch_size or _BATCH_ROWS,
        learning_rate=settings.learning_rate or _LEARNING_RATES[content.kind],
        weight_decay=0.01,
        patience=1,  # nothing is held out, so it never runs out
    )
