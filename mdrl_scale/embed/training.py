"""Train the network: `embed=mdrl` once, and `embed=thesis` for each of a few architectures."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.embed.classes import RowsByClass, hold_out
from mdrl_scale.embed.embedding import Embedding, TrainingData
from mdrl_scale.embed.encoders import Architecture, build_encoder
from mdrl_scale.embed.mining import spread
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network, encode, set_weights, weights_of
from mdrl_scale.embed.probe import Probe
from mdrl_scale.embed.sampler import Sampler
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training_config import TrainingConfig, mdrl_config, thesis_configs
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

_SPARE_LABELS_FROM = 5000  # with fewer, holding some out costs more than stopping early gains
_ONE_THREAD_UP_TO = 256  # rows of a batch; below that, waking threads costs more than they save


@dataclass(frozen=True, order=True)
class _Trial:
    """One trained network. Trials are ordered from best to worst."""

    collapsed: bool
    held_out_loss: float
    network: Network = field(compare=False)
    config: TrainingConfig = field(compare=False)


def fit_network(
    data: TrainingData,
    held_out: np.ndarray | None,
    settings: EmbedSettings,
    trainer: TrainerSettings,
    job: Job,
) -> Network:
    """A collective: train on the rows that are not `held_out`, and again if that collapses."""
    if held_out is None:
        held_out = _own_held_out(data, settings, job.seed)
    shown = replace(data, y=np.where(held_out, -1, data.y))
    classes = RowsByClass(shown.y)
    judged = np.flatnonzero(held_out & (data.y >= 0))
    judged = judged[np.isin(data.y[judged], classes.present)]
    validation = Probe(data, classes, job.seed, judged) if len(judged) else None
    trial = partial(_train, shown, Probe(data, classes, job.seed), validation, trainer, job)

    inputs, start = data.features.shape[1], architecture_of(data.start)
    if settings.name == "thesis":
        configs = thesis_configs(settings, inputs, start)[: None if validation else 1]
        best = _best_of(map(trial, configs))
        if settings.steps is None and _on_plateau(best):
            longer = (replace(config, steps=3 * config.steps) for config in configs)
            best = min(best, _best_of(map(trial, longer)))
    else:
        sizes = len(classes.rows), inputs, len(classes.present)
        best = trial(mdrl_config(settings, *sizes, start, job.device))
    return _retry(trial, best.config, job) if best.collapsed else best.network


def _best_of(trials: Iterable[_Trial]) -> _Trial:
    done = []
    for trial in trials:
        done.append(trial)
        if not trial.collapsed and trial.held_out_loss < 0.01 * trial.config.margin:
            break  # it is too low to be beaten
    return min(done)


def _on_plateau(trial: _Trial) -> bool:
    """Return whether the loss is still near its start, where SGD can long leave a tanh network."""
    return trial.network.history[-1]["loss"] > 0.25 * trial.config.margin


def _own_held_out(data: TrainingData, settings: EmbedSettings, seed: int) -> np.ndarray:
    """Return a mask of the labels to hold out, where the caller names none."""
    y, labels = data.y, int((data.y >= 0).sum())
    if data.start is not None:  # the labels are that network's guesses, and would vote for it
        return np.zeros(len(y), bool)
    if labels >= _SPARE_LABELS_FROM:
        return hold_out(y, min(0.05, 5000 / labels), seed)
    return hold_out(y, 0.2, seed) if settings.name == "thesis" else np.zeros(len(y), bool)


def _retry(trial: Callable[[TrainingConfig], _Trial], config: TrainingConfig, job: Job) -> Network:
    """Train again after a collapse, with gentler settings, and warn the user."""
    gentler = replace(
        config, mining="all", relative=True, margin=0.4, learning_rate=config.learning_rate / 10
    )
    network = trial(gentler).network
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
    data: TrainingData,
    probe: Probe,
    validation: Probe | None,
    trainer: TrainerSettings,
    job: Job,
    config: TrainingConfig,
) -> _Trial:
    """Train one network, and keep it as it was at its least loss on `validation`, if given."""
    encoder, own = starting_encoder(data, config, job.seed), config.architecture["kind"] == "own"
    if own:
        _check_own(encoder, probe.inputs[:2])
    key = job.scratch and content_key(config, job.seed, data.y, probe.inputs, weights_of(encoder))
    sampler = Sampler(data, config, job.seed, job.ranks)
    module = Siamese(encoder, sampler, trainer, job, f"training-{key}", validation)
    train(module, one_thread=config.batch_size <= _ONE_THREAD_UP_TO and not own)

    progress = module.progress
    set_weights(encoder.cpu(), progress.best_weights or weights_of(encoder))
    network = as_network(encoder, config, probe, progress.history)
    if job.ranks.size > 1:  # ranks may differ in batch statistics, or in their CPU's rounding
        network = Network.from_state(job.ranks.agreed(network.state()))
    return _Trial(network.collapsed, progress.best_loss or 0.0, network, config)


def architecture_of(start: Embedding | None) -> Architecture | None:
    return start.architecture if isinstance(start, Network) else None


def starting_encoder(data: TrainingData, config: TrainingConfig, seed: int) -> torch.nn.Module:
    """Return a new encoder, with a copy of the weights of `data.start` if there is one."""
    encoder = build_encoder(config.architecture, seed)
    if isinstance(data.start, Network):
        set_weights(encoder, weights_of(data.start.encoder))
    return encoder


def as_network(
    encoder: torch.nn.Module, config: TrainingConfig, probe: Probe, history: list[dict[str, float]]
) -> Network:
    """Wrap a trained encoder so that its output is centred and scaled on the probe's rows."""
    points = encode(encoder, probe.inputs, "cpu")
    centre = torch.from_numpy(points).mean(0).numpy()
    unit = float(spread(torch.from_numpy(points))) if config.relative else 1.0
    collapsed = probe.collapsed(points, config)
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
