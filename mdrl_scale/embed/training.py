"""Train the network: `embed=mdrl` once, and `embed=thesis` for each of a few architectures."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.classes import RowsByClass, hold_out
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.mining import spread
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network, encode, set_weights, weights_of
from mdrl_scale.embed.probe import Probe
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.embed.sampler import Sampler
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training_config import TrainingConfig, mdrl_config, thesis_configs
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

_SPARE_LABELS_FROM = 5000  # with fewer, holding some out costs more than stopping early gains
_ONE_THREAD_UP_TO = 256  # rows of a batch; below that, waking threads costs more than they save


@dataclass(frozen=True)
class _Material:
    features: Rows
    y: np.ndarray  # -1 for held-out rows too
    neighbours: np.ndarray | None
    start: Network | None
    held_out: Probe | None
    trained_on: Probe
    gaps: Gaps | None


@dataclass(frozen=True, order=True)
class _Trial:
    """The least is the best."""

    collapsed: bool
    held_out_loss: float
    network: Network = field(compare=False)
    config: TrainingConfig = field(compare=False)


def fit_network(
    features: Rows,
    y: np.ndarray,
    settings: EmbedSettings,
    trainer: TrainerSettings,
    job: Job,
    start: Network | None,
    held_out: np.ndarray | None,
    neighbours: np.ndarray | None,
    gaps: Gaps | None = None,
) -> Network:
    if held_out is None:
        held_out = _own_held_out(y, settings, job.seed, retraining=start is not None)
    shown = np.where(held_out, -1, y)
    classes = RowsByClass(shown)
    judged = np.flatnonzero(held_out & (y >= 0))
    judged = judged[np.isin(y[judged], classes.present)]
    material = _Material(
        features,
        shown,
        neighbours,
        start,
        held_out=Probe(features, y, classes, judged, job.seed) if len(judged) else None,
        trained_on=Probe.on_training_rows(features, y, classes, job.seed),
        gaps=gaps,
    )
    inputs, architecture = features.shape[1], start.architecture if start else None
    if settings.name == "thesis":
        configs = thesis_configs(settings, inputs, architecture)[: None if len(judged) else 1]
    else:
        sizes = len(classes.rows), inputs, len(classes.present)
        configs = [mdrl_config(settings, *sizes, architecture, job.device)]

    best = _best_of(configs, material, trainer, job)
    if settings.name == "thesis" and settings.steps is None and _on_plateau(best):
        longer = [replace(config, steps=3 * config.steps) for config in configs]
        best = min(best, _best_of(longer, material, trainer, job))
    return _retry(material, best.config, trainer, job) if best.collapsed else best.network


def _best_of(
    configs: list[TrainingConfig], material: _Material, trainer: TrainerSettings, job: Job
) -> _Trial:
    trials = []
    for config in configs:
        network, loss = _train(material, config, trainer, job)
        trials.append(_Trial(network.collapsed, loss, network, config))
        if not network.collapsed and loss < 0.01 * config.margin:  # too low to be beaten
            break
    return min(trials)


def _on_plateau(trial: _Trial) -> bool:
    """Under SGD, a tanh network can rest long near its first loss before it learns."""
    return trial.network.history[-1]["loss"] > 0.25 * trial.config.margin


def _own_held_out(
    y: np.ndarray, settings: EmbedSettings, seed: int, retraining: bool
) -> np.ndarray:
    labels = int((y >= 0).sum())
    if retraining:  # the labels are the last network's guesses, and would vote for it
        return np.zeros(len(y), bool)
    if labels >= _SPARE_LABELS_FROM:
        return hold_out(y, min(0.05, 5000 / labels), seed)
    return hold_out(y, 0.2, seed) if settings.name == "thesis" else np.zeros(len(y), bool)


def _retry(
    material: _Material, config: TrainingConfig, trainer: TrainerSettings, job: Job
) -> Network:
    gentler = replace(
        config, mining="all", relative=True, margin=0.4, learning_rate=config.learning_rate / 10
    )
    network, _ = _train(material, gentler, trainer, job)
    advice = "Lower embed.learning_rate, set embed.mining=all, or use embed=identity."
    if not (np.isfinite(network.centre).all() and math.isfinite(network.unit)):
        raise InputError(f"Training diverged, also at a tenth of the learning rate. {advice}")
    if network.collapsed:
        job.warn("The learned embedding collapsed: it does not tell the classes apart.", advice)
    else:
        job.warn(
            "The learned embedding collapsed, and was trained again on all triplets at a tenth "
            "of the learning rate.",
            advice,
        )
    return network


def _train(
    material: _Material, config: TrainingConfig, trainer: TrainerSettings, job: Job
) -> tuple[Network, float]:
    """The network at its best step, and its held-out loss there (0 with no held-out labels)."""
    encoder = build_encoder(config.architecture, job.seed)
    if material.start is not None:
        set_weights(encoder, weights_of(material.start.encoder))
    if config.architecture["kind"] == "own":
        _check_own(encoder, material.trained_on.inputs[:2])
    checkpoint = None
    if job.scratch is not None:
        key = content_key(
            config, job.seed, material.y, material.trained_on.inputs, weights_of(encoder)
        )
        checkpoint = job.scratch / f"training-{key}"
    sampler = Sampler(
        material.features,
        material.y,
        material.neighbours,
        config,
        job.seed,
        job.ranks,
        material.gaps,
    )
    module = Siamese(
        encoder, sampler, material.held_out, job, checkpoint, trainer.checkpoint_seconds
    )
    small = config.batch_size <= _ONE_THREAD_UP_TO and config.architecture["kind"] != "own"
    train(module, trainer, one_thread=small)

    progress = module.progress
    set_weights(encoder.cpu(), progress.best_weights or weights_of(encoder))
    network = as_network(encoder, config, material.trained_on, progress.history)
    if job.ranks.size > 1:  # ranks may differ in batch statistics, or in their CPU's rounding
        network = Network.from_state(job.ranks.agreed(network.state()))
    return network, progress.best_loss or 0.0


def as_network(
    encoder: torch.nn.Module, config: TrainingConfig, probe: Probe, history: list[dict[str, float]]
) -> Network:
    """A trained encoder, centred and scaled on the probe's rows."""
    points = encode(encoder, probe.inputs, "cpu")
    centre, unit = torch.from_numpy(points).mean(0).numpy(), float(spread(torch.from_numpy(points)))
    unit, collapsed = unit if config.relative else 1.0, probe.collapsed(points, config)
    return Network(config.architecture, encoder, centre, unit, history, collapsed)


def _check_own(encoder: torch.nn.Module, rows: np.ndarray) -> None:
    name = type(encoder).__name__
    try:
        shape = encode(encoder, rows, "cpu").shape
    except (RuntimeError, AttributeError, TypeError) as error:
        raise InputError(
            f"The encoder {name} must map a float32 tensor of {rows.shape[1]} columns to one "
            f"tensor, but failed: {error}"
        ) from error
    if len(shape) != 2 or shape[0] != len(rows):
        raise InputError(f"The encoder {name} must return (rows, width), not {shape} for 2 rows.")
    if not any(parameter.requires_grad for parameter in encoder.parameters()):
        raise InputError(f"The encoder {name} has nothing to train. Use embed=identity instead.")
