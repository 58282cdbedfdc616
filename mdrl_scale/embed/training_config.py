"""Turn the user's settings into all the values of one training run."""

import math
from dataclasses import dataclass, fields, replace

from mdrl_scale.backend.device import by_device
from mdrl_scale.config import EmbedSettings
from mdrl_scale.embed.encoders import Architecture

# Depth and width are chosen among these on held-out labels.
THESIS_HIDDEN = ([64], [128], [32, 32])
_LARGE_BATCH = by_device(cpu=256, gpu=2048)  # with fewer rows, a GPU would wait for the host


@dataclass(frozen=True)
class TrainingConfig:
    architecture: Architecture
    optimiser: str  # "adamw" or "sgd"
    relative: bool  # distances are in units of the embedding's spread
    mining: str
    margin: float
    noise: float
    class_noise: float
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    patience: int

    def rate_at(self, step: int) -> float:
        """Return the learning rate, which rises for a tenth of the steps and then falls to 0."""
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / 0.1, (1 - done) / 0.9)


def mdrl_config(
    settings: EmbedSettings,
    rows: int,
    inputs: int,
    classes: int,
    start: Architecture | None,
    device: str = "cpu",
) -> TrainingConfig:
    """Return the training of `embed=mdrl`, for `rows` labels and `inputs` columns.

    More labels get more steps and less class noise. More columns get more noise, as they offer
    more directions to be misled by.
    """
    large = classes > 30
    hidden, width = [256, 256] if large else [128, 128], 64 if classes > 100 else 32
    mining = settings.mining or "all"
    batch_size = 96 if rows <= 500 else 256 if large else 128
    if rows > 200_000:
        batch_size = _LARGE_BATCH[device]
    config = TrainingConfig(
        architecture=start or _architecture(settings, "mdrl", inputs, hidden, width),
        optimiser="adamw",
        relative=True,
        mining=mining,
        margin=0.4 if mining in ("all", "random") else 0.2,
        noise=min(inputs / 300, 0.3),
        class_noise=min(0.7, 25 / rows**0.7) if rows < 10_000 else 0.0,
        steps=mdrl_steps(rows),
        batch_size=batch_size,
        learning_rate=0.008 if start or rows <= 120 else 0.015,
        weight_decay=0.3,
        patience=settings.patience,
    )
    return _overridden(config, settings)


def mdrl_steps(rows: int) -> int:
    return round(max(100, min(1.8 * rows, 22 * math.sqrt(rows), 125 * rows**0.25)))


def stack_config(
    settings: EmbedSettings, rows: int, inputs: int, classes: int, start: Architecture | None
) -> TrainingConfig:
    """Return the training of the folds' networks. Retraining is cut short, as it gains little."""
    config = mdrl_config(settings, rows, inputs, classes, start)
    if start is None or settings.steps is not None:
        return config
    return replace(config, steps=min(config.steps, round(6 * math.sqrt(rows))))


def student_config(rows: int, inputs: int, classes: int) -> TrainingConfig:
    """Return the student's training: as for `mdrl`, but with an output for each class."""
    hidden = [256, 256] if classes > 30 or inputs > 64 else [128, 128]
    steps = round(max(200, min(5 * math.sqrt(rows), 1500))) + classes // 2
    settings = EmbedSettings(
        hidden=hidden, width=classes, steps=steps, batch_size=512, weight_decay=0.1
    )
    return replace(mdrl_config(settings, rows, inputs, classes, None), learning_rate=0.01)


def token_student_config(
    rows: int, inputs: int, classes: int, tokens: int, table: list[int]
) -> TrainingConfig:
    """Return the training of a student whose last inputs are tokens. See `TokenEncoder`."""
    config = student_config(rows, inputs, classes)
    shape = {"kind": "tokens", "tokens": tokens, "table": table, "hidden": [128, 256]}
    training: dict = {"batch_size": 128, "learning_rate": 0.003, "weight_decay": 1.0}
    steps = round(7 * math.sqrt(rows)) + classes
    return replace(config, architecture=config.architecture | shape, steps=steps, **training)


def thesis_configs(
    settings: EmbedSettings, inputs: int, start: Architecture | None
) -> list[TrainingConfig]:
    """Return the training of `embed=thesis`, for each architecture to be tried."""
    architectures = [_architecture(settings, "thesis", inputs, h, 16) for h in THESIS_HIDDEN]
    if start or settings.hidden is not None or settings.encoder is not None:
        architectures = [start or architectures[0]]
    config = TrainingConfig(
        architecture={},
        optimiser="sgd",
        relative=False,
        mining="random",
        margin=1.0,
        noise=0.0,
        class_noise=0.0,
        steps=400,
        batch_size=192,
        learning_rate=0.15,
        weight_decay=1e-3,
        patience=settings.patience,
    )
    return [_overridden(replace(config, architecture=each), settings) for each in architectures]


def _architecture(
    settings: EmbedSettings, kind: str, inputs: int, hidden: list[int], width: int
) -> Architecture:
    if settings.encoder is not None:
        return {"kind": "own", "inputs": inputs, "encoder": settings.encoder}
    hidden = hidden if settings.hidden is None else settings.hidden
    return {"kind": kind, "inputs": inputs, "hidden": hidden, "width": settings.width or width}


def _overridden(config: TrainingConfig, settings: EmbedSettings) -> TrainingConfig:
    given = {field.name: getattr(settings, field.name, None) for field in fields(TrainingConfig)}
    return replace(config, **{name: value for name, value in given.items() if value is not None})
