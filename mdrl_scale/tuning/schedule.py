"""How long a backbone is tuned, and what that will cost."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mdrl_scale.backend.device import by_device
from mdrl_scale.config import Config
from mdrl_scale.data.content.column import Content
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job

if TYPE_CHECKING:
    from mdrl_scale.backbone.base import Backbone

ROUNDS = {"fast": 1, "standard": 2, "thorough": 3}  # at most, by effort

# Of a core and of a GPU, by the bytes of the type. They are nominal, so that the same command
# decides the same on a busy machine as on an idle one.
_OPERATIONS_A_SECOND = by_device(cpu={4: 8e10, 2: 2.5e11, 1: 3.5e11}, gpu={4: 1e13, 2: 3e13})
_SHARED_STEP = by_device(cpu=0.75, gpu=1.0)  # so many devices speed a step up to this power
_LEARNING_RATES = {"text": 1e-4, "image": 2e-5}
_UPPER_RATE = 2.5e-4  # fewer layers must each move further
_BATCH_ROWS = 48
_MOST_STEPS = 300
_MARGIN, _FEW_CLASSES = 0.15, 30
_ALL_MARGINS = 6  # the upper layers' margin times the number of classes


def on_labels(
    labels: Labels, content: Content, config: Config, fold: bool = False, upper: bool = False
) -> TrainingConfig:
    """Return the schedule of round 1, for all layers or only the `upper` half.

    A `fold` stops sooner, as most of the gain comes early. Few classes have room for a wider
    margin, and with half of the layers they need it.
    """
    steps = (1.6 if fold else 2.2) * math.sqrt(labels.labelled.sum())
    training, width = _training(steps, content, config, upper), labels.target.width
    if upper and labels.gaps is None:
        return replace(training, margin=min(max(_ALL_MARGINS / width, _MARGIN), 1.0))
    return training if width > _FEW_CLASSES else replace(training, margin=2 * _MARGIN)


def on_confident(
    rows: int, content: Content, config: Config, upper: bool = False
) -> TrainingConfig:
    """Return the schedule of a later round, on a sample of so many `rows`.

    It is gentle, since some pseudo-labels are wrong and the graph needs each class's inner shape.
    """
    training = _training(0.75 * math.sqrt(rows), content, config, upper)
    return replace(training, learning_rate=training.learning_rate / 2)


def rows_of_work(
    content: Content, sample: Labels, distinct: int, folds: int, config: Config, rounds: int
) -> tuple[int, int]:
    """Return the rows that judging and tuning embed, and those that they train on.

    `distinct` cells are embedded at the end.
    """
    labels, pool = int(sample.labelled.sum()), len(sample)

    def rows(training: TrainingConfig, most: int) -> int:
        return training.steps * min(training.batch_size, most)

    judging = folds * rows(on_labels(sample, content, config, fold=True), labels)
    later = (rounds - 1) * rows(on_confident(pool, content, config), pool)
    embedded = folds * labels + (rounds - 1) * pool + distinct
    return embedded, judging + rows(on_labels(sample, content, config), labels) + later


@dataclass(frozen=True)
class Pace:
    """The nominal seconds that the whole job takes to embed a row, and to train on one."""

    embedding: float
    training: float

    @classmethod
    def of(cls, backbone: "Backbone", operations: float, upper: bool, job: Job) -> "Pace":
        """Count by the backbone's precision, and by the job's cores or GPUs."""
        import torch

        rates = _OPERATIONS_A_SECOND[job.device]
        devices = job.ranks.size * by_device(cpu=torch.get_num_threads(), gpu=1)[job.device]
        trains = rates[backbone.trains_in.itemsize]
        # A CPU that is too old for bfloat16 gains less by int8.
        embeds = min(rates[backbone.embeds_in.itemsize], 2 * trains)
        share = 0.5 if upper else 1.0  # a layer that is trained costs three passes
        step = (1 - share) / embeds + 3 * share / trains
        sharing = devices ** _SHARED_STEP[job.device]
        return cls(operations / embeds / devices, operations * step / sharing)

    def minutes(self, embedded: int, trained: int) -> float:
        return (embedded * self.embedding + trained * self.training) / 60


def _training(steps: float, content: Content, config: Config, upper: bool) -> TrainingConfig:
    settings, rate = config.backbone, _UPPER_RATE if upper else _LEARNING_RATES[content.kind]
    return TrainingConfig(
        architecture={"kind": "backbone", "layers": "upper"} if upper else {"kind": "backbone"},
        optimiser="adamw",
        relative=False,
        mining="all",
        margin=_MARGIN,
        noise=0.0,
        class_noise=0.0,
        steps=settings.steps or min(math.ceil(steps), _MOST_STEPS),
        batch_size=settings.batch_size or _BATCH_ROWS,
        learning_rate=settings.learning_rate or rate,
        weight_decay=0.01,
        patience=1,  # nothing is held out, so it never runs out
    )
