"""Fit or load an embedding by its method's name."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed import lmnn, selected
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.embedding import Embedding
from mdrl_scale.embed.linear import Columns, Linear
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class TrainingData:
    """What one network learns from; see `fit_embedding`."""

    features: Rows
    y: np.ndarray
    start: Embedding | None
    neighbours: np.ndarray | None
    gaps: Gaps | None = None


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
    gaps: Gaps | None = None,
) -> Embedding:
    """A collective: learn from the scaled rows whose `y` is not -1. Every rank gets the same map.

    Rows under the mask `held_out` are never trained on: they stop a network early. A network goes
    on from the weights of `start`, and draws triplets from `neighbours`, each row's (n, k) graph
    neighbours, padded with -1. With `gaps`, triplets follow those, and `y` balances the batches.
    """
    if settings.name == "identity":
        raise InputError("embed=identity learns nothing, so there is no embedding to fit.")
    for name, values in {"y": y, "held_out": held_out, "neighbours": neighbours}.items():
        if values is not None and len(values) != features.shape[0]:
            raise InputError(f"{name} has {len(values)} rows, not {features.shape[0]}.")
    shown = y if held_out is None else np.where(held_out, -1, y)
    if np.count_nonzero(np.bincount(shown[shown >= 0])) < 2:
        raise InputError(
            f"embed={settings.name} needs labels of two classes or more. Label more rows, or use "
            "embed=identity."
        )
    if settings.name in ("selected", "lmnn"):
        return _fit_linear(features, shown, settings, job)

    from mdrl_scale.embed.network import Network
    from mdrl_scale.embed.training import fit_network

    network = start if isinstance(start, Network) else None
    if network is not None and network.architecture["inputs"] != features.shape[1]:
        raise InputError(
            f"The network to start from takes {network.architecture['inputs']} columns, not "
            f"{features.shape[1]}."
        )
    return fit_network(features, y, settings, trainer, job, network, held_out, neighbours, gaps)


def load_embedding(bundle: Bundle) -> Embedding:
    """The inverse of `Embedding.state`."""
    kind = bundle.get("kind")
    if kind == "network":
        from mdrl_scale.embed.network import Network

        return Network.from_state(bundle)
    fields = {name: value for name, value in bundle.items() if name != "kind"}
    if kind in ("linear", "columns"):
        return Linear(**fields) if kind == "linear" else Columns(**fields)
    raise InputError(f"The saved embedding is of an unknown kind, {kind!r}. Upgrade mdrl_scale.")


def _fit_linear(features: Rows, y: np.ndarray, settings: EmbedSettings, job: Job) -> Embedding:
    most = (lmnn if settings.name == "lmnn" else selected).MOST_ROWS
    rows = RowsByClass(y).at_most(most, np.random.default_rng(job.seed))
    if settings.name == "lmnn":
        fitted: Embedding = lmnn.fit_lmnn(features[rows], y[rows], settings.width, settings.steps)
    else:
        fitted = selected.fit_selected(features[rows], y[rows], job.seed)
    if fitted.collapsed:
        job.warn("The learned linear map collapsed.", "Use embed=mdrl or embed=identity.")
    # Ranks on different CPUs could round differently.
    return load_embedding(job.ranks.agreed(fitted.state()))
