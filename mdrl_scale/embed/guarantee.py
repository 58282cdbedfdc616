"""The guarantee of Wauquier (2017), chapter 5, as a diagnostic.

Over the labelled rows, Δ₊ is the largest embedded distance within a class and Δ₋ the smallest
across classes. If Δ₋ > Δ₊, let ε = (Δ₊ + Δ₋)/2 and η = (Δ₋ − Δ₊)/(4γ), where the embedding
stretches no distance by more than γ. If every unlabelled row lies within η of a labelled row of its
class in the input space, the ε graph's components are the classes, and propagation is exact.
"""

import math
from typing import Any

import numpy as np

from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.embedding import Embedding
from mdrl_scale.embed.linear import Columns, Linear

_GELU_SLOPE = 1.129  # its steepest, at √2, rounded up
_FIGURES = (
    *("delta_plus", "delta_minus", "epsilon", "gamma_thesis", "gamma_spectral"),
    *("eta", "eta_thesis", "share_within_eta", "share_within_eta_thesis"),
)


def guarantee(
    embedding: Embedding, features: Rows, y: np.ndarray, truth: np.ndarray | None = None
) -> dict[str, Any]:
    """Check the theorem of Wauquier (2017), which says when propagation is exact.

    The time grows with rows × labels, so pass a sample of large data.

    Parameters
    ----------
    embedding : Embedding
        The learned map.
    features : array of shape (rows, columns)
        The rows as the map reads them, which is after scaling.
    y : int array of shape (rows,)
        Class numbers, and -1 where a row has no label.
    truth : int array of shape (rows,), optional
        Every row's class. With it, a row is within η only of labelled rows of its own class.

    Returns
    -------
    dict
        `applies`, and the `reason` if it does not. `delta_plus`, `delta_minus` and `epsilon`, as
        the module defines them. Two bounds γ, `gamma_thesis` and `gamma_spectral`. `eta`, from the
        tighter bound, and `share_within_eta`, the share of unlabelled rows within η of a labelled
        one. `eta_thesis` and `share_within_eta_thesis`, from the published bound. A figure that
        cannot be computed is None.

    Examples
    --------
    >>> rows = np.array([[0], [1], [6], [8], [1.5], [3]], np.float32)
    >>> doubling = Linear(np.array([[2]], np.float32))
    >>> found = guarantee(doubling, rows, np.array([0, 0, 1, 1, -1, -1]))
    >>> found["applies"], found["eta"], found["share_within_eta"]
    (True, 0.75, 0.5)
    """
    from scipy.spatial.distance import cdist

    report: dict[str, Any] = {"applies": False, "reason": None, **dict.fromkeys(_FIGURES)}
    bounds = lipschitz_bounds(embedding)
    if bounds is not None:
        report["gamma_thesis"], report["gamma_spectral"] = bounds
    labelled = np.flatnonzero(y >= 0)
    codes = y[labelled]
    if len(np.unique(codes)) < 2:
        return report | {"reason": "It needs labelled rows of two classes or more."}

    inputs = features[labelled]
    points = embedding.transform(inputs)
    within, across = 0.0, math.inf
    for block in blocks(slice(0, len(codes)), 2 * len(codes)):
        distances, same = cdist(points[block], points), codes[block, None] == codes
        within = float(distances.max(where=same, initial=within))
        across = float(distances.min(where=~same, initial=across))
    report |= {"delta_plus": within, "delta_minus": across}
    if not across > within:
        return report | {
            "reason": f"The labelled classes are not separated: two rows of one class are "
            f"{within:.3g} apart, and two of different classes only {across:.3g}."
        }
    report["epsilon"] = (within + across) / 2
    if bounds is None:
        return report | {"reason": "No bound γ is known for this encoder's layers."}

    unlabelled = np.flatnonzero(y < 0)
    gaps = np.empty(len(unlabelled))
    for block in blocks(slice(0, len(unlabelled)), 2 * len(codes) + inputs.shape[1]):
        distances = cdist(features[unlabelled[block]], inputs)
        eligible = True if truth is None else truth[unlabelled[block], None] == codes
        gaps[block] = distances.min(axis=1, where=eligible, initial=np.inf)
    for name, gamma in {"eta": min(bounds), "eta_thesis": bounds[0]}.items():
        report[name] = (across - within) / (4 * gamma)
        report[f"share_within_{name}"] = float((gaps < report[name]).mean()) if len(gaps) else None
    return report | {"applies": True}


def lipschitz_bounds(embedding: Embedding) -> tuple[float, float] | None:
    """Return the thesis's γ and the product of spectral norms, or None for a user's encoder.

    The thesis has `γ² = Π Σ_i (Σ_j |B_ij| ‖A_j‖₁)²` over blocks `B tanh(A x + α) + β`. The last two
    layers of a perceptron are one such block, and each earlier layer is one with B = I.
    """
    layers = _layers(embedding)
    if layers is None:
        return None
    matrices, factor = layers
    with blas_threads_for(0):  # a layer's matrix is small
        spectral = math.prod(np.linalg.norm(matrix, 2) for matrix in matrices)
    sums = [np.abs(matrix).sum(axis=1) for matrix in matrices]
    if len(matrices) > 1:
        sums[-2:] = [np.abs(matrices[-1]) @ sums[-2]]
    return float(factor * math.prod(map(np.linalg.norm, sums))), float(factor * spectral)


def _layers(embedding: Embedding) -> tuple[list[np.ndarray], float] | None:
    """Return the matrices between the activations, and the product of all other slopes."""
    if isinstance(embedding, Linear):
        return [embedding.matrix.T.astype(np.float64)], 1.0
    if isinstance(embedding, Columns):
        return [np.eye(embedding.width)], 1.0
    from torch import nn

    from mdrl_scale.embed.network import Network

    if not isinstance(embedding, Network) or embedding.architecture["kind"] == "own":
        return None
    matrices: list[np.ndarray] = []
    factor, after_linear = 1 / embedding.unit, False
    for layer in embedding.encoder.children():
        if isinstance(layer, nn.Linear):
            matrix = layer.weight.detach().cpu().double().numpy()
            matrices.append(matrix @ matrices.pop() if after_linear else matrix)
        elif isinstance(layer, nn.GELU):
            factor *= _GELU_SLOPE
        after_linear = isinstance(layer, nn.Linear)
    return matrices, factor
