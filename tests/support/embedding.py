"""Small inputs and user's encoders for the tests of the learned metric."""

import numpy as np
from torch import nn

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.embed import fit_embedding
from mdrl_scale.runtime.job import Job


def blobs(rows=120, classes=3, seed=0):
    """Classes that differ in the first two columns, under four louder columns of noise."""
    random = np.random.default_rng(seed)
    y = (np.arange(rows) % classes).astype(np.int32)
    angle = 2 * np.pi * y / classes
    signal = np.c_[np.cos(angle), np.sin(angle)] * 0.6 + random.normal(0, 0.1, (rows, 2))
    return np.c_[signal, random.normal(0, 1.2, (rows, 4))].astype(np.float32), y


def fit(X, y, job=None, trainer=None, start=None, held_out=None, neighbours=None, **settings):
    settings = EmbedSettings(**{"steps": 30, "hidden": [16], "batch_size": 30, **settings})
    extra = {"start": start, "held_out": held_out, "neighbours": neighbours}
    return fit_embedding(X, y, settings, trainer or TrainerSettings(), job or Job(), **extra)


def own(name, **arguments):
    return {"_target_": f"tests.support.embedding.{name}", **arguments}


class WithDropout(nn.Sequential):
    def __init__(self, inputs, width=5):
        layers = nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, width)
        super().__init__(*layers)


class Constant(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 2)

    def forward(self, rows):
        return 0 * super().forward(rows) + 1


class Flat(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 1)

    def forward(self, rows):
        return super().forward(rows)[:, 0]
