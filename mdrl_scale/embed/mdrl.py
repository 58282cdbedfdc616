"""First working version."""

import numpy as np
import torch

from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.mining import triplet_loss
from mdrl_scale.embed.network import Network, set_weights, weights_of


def fit_mdrl(features, y, settings, trainer, job, start, held_out, neighbours):
    rows = np.flatnonzero(y >= 0 if held_out is None else (y >= 0) & ~held_out)
    many = len(rows) > 5000
    architecture = {"inputs": features.shape[1], "hidden": [128, 128], "width": 32}
    architecture["activation"] = "gelu"
    encoder = build_encoder(architecture, job.seed)
    if start is not None:
        set_weights(encoder, weights_of(start.encoder))
    steps = settings.steps or (1500 if many else 200)
    optimiser = torch.optim.AdamW(encoder.parameters(), weight_decay=0.3, fused=True)
    rng = np.random.default_rng(job.seed)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.01 * min((step + 1) / 10, 1 - step / steps)
        batch = rng.choice(rows, 128)
        noise = rng.standard_normal((128, features.shape[1]), np.float32)
        points = encoder(torch.from_numpy(features[batch] + (0.1 if many else 0.2) * noise))
        optimiser.zero_grad()
        triplet_loss(points, y[batch], settings.margin, "all").backward()
        optimiser.step()
    return Network(architecture, encoder, 32)
