"""Train the networks of several folds as one model, whose weights have a leading axis.

A step of one small network is mostly overhead, which a stack pays once. The networks share no
weight and no gradient, so each ends as it would in a stack of its own.
"""

import numpy as np
import torch
from torch import Tensor, nn

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.methods import TrainingData
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network, set_weights, weights_of
from mdrl_scale.embed.probe import Probe
from mdrl_scale.embed.sampler import Sampler, StackSampler
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training import as_network
from mdrl_scale.embed.training_config import stack_config
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


class StackedLinear(nn.Module):
    def __init__(self, layers: list[nn.Linear]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach().T for layer in layers]))
        self.bias = None
        if layers[0].bias is not None:
            self.bias = nn.Parameter(torch.stack([layer.bias.detach()[None] for layer in layers]))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.bias is None:
            return torch.bmm(inputs, self.weight)
        return torch.baddbmm(self.bias, inputs, self.weight)


def fit_stack(
    data: list[TrainingData],
    labels: int,
    settings: EmbedSettings,
    trainer: TrainerSettings,
    job: Job,
) -> list[Network]:
    """For `embed=mdrl` with its own encoder, in one process. `labels` sets the schedule of all."""
    first, start = data[0], data[0].start
    architecture = start.architecture if isinstance(start, Network) else None
    classes = len(np.unique(first.y[first.y >= 0]))
    config = stack_config(settings, labels, first.features.shape[1], classes, architecture)
    encoders = [build_encoder(config.architecture, job.seed) for _ in data]
    for encoder, one in zip(encoders, data, strict=True):
        if isinstance(one.start, Network):
            set_weights(encoder, weights_of(one.start.encoder))
    samplers = [
        Sampler(d.features, d.y, d.neighbours, config, job.seed, job.ranks, d.gaps) for d in data
    ]

    stack = _stacked(encoders)
    checkpoint = job.scratch and job.scratch / f"stack-{content_key(config, [d.y for d in data])}"
    module = Siamese(
        stack, StackSampler(samplers), None, job, checkpoint, trainer.checkpoint_seconds
    )
    train(module, trainer, one_thread=len(data) == 1, bare=True)

    networks, weights = [], weights_of(stack)
    for place, (encoder, sampler) in enumerate(zip(encoders, samplers, strict=True)):
        own = {name: value[place] for name, value in weights.items()}
        set_weights(encoder, {n: v[0] if n.endswith("bias") else v.T for n, v in own.items()})
        probe = Probe.on_training_rows(sampler.features, sampler.y, sampler.classes, job.seed)
        history = [point | {"loss": point["loss"][place]} for point in module.progress.history]
        networks.append(as_network(encoder, config, probe, history))
    return networks


def _stacked(encoders: list[nn.Module]) -> nn.Module:
    layers = zip(*(encoder.children() for encoder in encoders), strict=True)
    return nn.Sequential(
        *(StackedLinear(list(one)) if isinstance(one[0], nn.Linear) else one[0] for one in layers)
    )
