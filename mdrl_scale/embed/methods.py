"""Fit or load an embedding by its method's name."""

import numpy as np

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.embedding import Embedding
from mdrl_scale.job import Job
from mdrl_scale.store import Bundle


def fit_embedding(
    features: Rows,
    y: np.ndarray,
    settings: EmbedSettings,
    trainer: TrainerSettings,
    job: Job,
    *,
    start: Embedding | None = None,
    held_out: np.ndarray | None = None,
    neighbours: np.ndarray | None = None,
) -> Embedding:
    from mdrl_scale.embed.mdrl import fit_mdrl

    return fit_mdrl(features, y, settings, trainer, job, start, held_out, neighbours)


def load_embedding(bundle: Bundle) -> Embedding:
    from mdrl_scale.embed.network import Network

    return Network.from_state(bundle)
