"""Fit or load an embedding by its method's name."""

import numpy as np

from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.data.rows import Rows
from mdrl_scale.embed import lmnn, selected
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.embedding import Embedding, TrainingData
from mdrl_scale.embed.linear import Columns, Linear
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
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
    gaps: Gaps | None = None,
) -> Embedding:
    """A collective: learn from the scaled rows whose `y` is not -1. Every rank gets the same map.

    Rows under the mask `held_out` are never trained on: they stop a network early. `TrainingData`
    describes `start`, `neighbours` and `gaps`.
    """
    if settings.name == "identity":
        raise InputError("embed=identity learns nothing, so there is no embedding to fit.")
    shown = y if held_out is None else np.where(held_out, -1, y)
    if np.count_nonzero(np.bincount(shown[shown >= 0])) < 2:
        raise InputError(
            f"embed={settings.name} needs labels of two classes or more. Label more rows, or use "
            "embed=identity."
        )
    if settings.name in ("selected", "lmnn"):
        return _fit_linear(features, shown, settings, job)

    from mdrl_scale.embed.training import fit_network  # torch is slow to import

    data = TrainingData(features, y, start, neighbours, gaps)
    return fit_network(data, held_out, settings, trainer, job)


def load_embedding(bundle: Bundle) -> Embedding:
    """Restore an embedding from its `state()`."""
    kind = bundle.get("kind")
    if kind == "network":
        from mdrl_scale.embed.network import Network

        return Network.from_state(bundle)
    fields = {name: value for name, value in bundle.items() if name != "kind"}
    if kind in ("linear", "columns"):
        return Linear(**fields) if kind == "linear" else Columns(**fields)
    raise InputError(f"The saved embedding is of an unknown kind, {kind!r}. Upgrade mdrl_scale.")


def _fit_linear(features: Rows, y: np.ndarray, settings: EmbedSettings, job: Job) -> Embedding:
    classes, random = RowsByClass(y), np.random.default_rng(job.seed)
    if settings.name == "lmnn":
        rows = classes.at_most(lmnn.MOST_ROWS, random)
        fitted: Embedding = lmnn.fit_lmnn(features[rows], y[rows], settings.width, settings.steps)
    else:
        rows = classes.at_most(selected.MOST_ROWS, random)
        fitted = selected.fit_selected(features[rows], y[rows], job.seed)
    if fitted.collapsed:
        job.warn("The learned linear map collapsed.", "Use embed=mdrl or embed=identity.")
    # Ranks on different CPUs could round differently.
    return load_embedding(job.ranks.agreed(fitted.state()))
