"""Train the networks of several folds as one model, whose weights have a leading axis.

A step of one small network is mostly overhead, which a stack pays once. The networks share no
weight and no gradient, so each ends as it would in a stack of its own.
"""

import numpy as np
import torch
from torch import Tensor, nn

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.module import Siamese
from mdrl_scale.embed.network import Network, set_weights, weights_of
from mdrl_scale.embed.probe import Probe
from mdrl_scale.embed.sampler import Sampler, StackSampler
from mdrl_scale.embed.trainer import train
from mdrl_scale.embed.training import architecture_of, as_network, starting_encoder
from mdrl_scale.embed.training_config import stack_config
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


class StackedLinear(nn.Module):
    """The same linear layer of several networks, applied to a batch for each."""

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
    """Train the built-in network of `embed=mdrl` on each of `data`, in one process.

    All follow the schedule for `labels` labelled rows.
    """
    first = data[0]
    sizes = labels, first.features.shape[1], len(np.unique(first.y[first.y >= 0]))
    config = stack_config(settings, *sizes, architecture_of(first.start))
    encoders = [starting_encoder(one, config, job.seed) for one in data]
    samplers = [Sampler(one, config, job.seed, job.ranks) for one in data]

    stack, name = _stacked(encoders), f"stack-{content_key(config, [one.y for one in data])}"
    module = Siamese(stack, StackSampler(samplers), trainer, job, name)
    train(module, one_thread=len(data) == 1, bare=True)

    networks, weights = [], weights_of(stack)
    for place, (encoder, sampler) in enumerate(zip(encoders, samplers, strict=True)):
        own = {name: value[place] for name, value in weights.items()}
        set_weights(encoder, {n: v[0] if n.endswith("bias") else v.T for n, v in own.items()})
        probe = Probe(sampler.data, sampler.classes, job.seed)
        history = [point | {"loss": point["loss"][place]} for point in module.progress.history]
        networks.append(as_network(encoder, config, probe, history))
    return networks


def _stacked(encoders: list[nn.Module]) -> nn.Module:
    layers = zip(*(encoder.children() for encoder in encoders), strict=True)
    return nn.Sequential(
        *(StackedLinear(list(one)) if isinstance(one[0], nn.Linear) else one[0] for one in layers)
    )
