"""Check this machine's kernels: a GPU against the CPU, and the CPU against dense formulas."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mdrl_scale.backend import LowRank, Operator, make_operator, resolve_device
from mdrl_scale.backend.dense import DenseOperator
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.propagate import closed_forms
from mdrl_scale.propagate.functions import centred, harmonic, poisson, spreading

_LIMIT = 1e-3


def compare_devices(device: str) -> list[dict[str, Any]]:
    """Return an entry for each check: its `name`, relative `difference`, and if it `passed`."""
    device = resolve_device(device)
    random = np.random.default_rng(0)
    truth = np.arange(600) % 3
    points = random.normal(size=(len(truth), 4)) + 1.5 * np.eye(3, 4)[truth]
    y = np.where(np.arange(len(truth)) < 30, truth, -1)
    values = random.normal(size=(len(truth), 19))
    checks = []
    graphs = zip(_graphs(points, device), _graphs(points, "cpu"), strict=True)
    for (kind, weights, operator), (_, _, on_cpu) in graphs:
        found = _solved(operator, y, values)
        expected = _exact(weights, y, values) if device == "cpu" else _solved(on_cpu, y, values)
        for name, scores in found.items():
            gap = float(np.linalg.norm(scores - expected[name]) / np.linalg.norm(expected[name]))
            checks.append({"name": f"{name}, {kind}", "difference": gap, "passed": gap <= _LIMIT})
    return checks


def _graphs(points: np.ndarray, device: str) -> Iterator[tuple[str, np.ndarray, Operator]]:
    similarity = np.exp(-cdist(points, points, "sqeuclidean") / 4)
    factor = (similarity[:, :40] / 4).astype(np.float32)
    np.fill_diagonal(similarity, 0)
    near = similarity >= np.sort(similarity, axis=1)[:, -10, None]
    pruned = similarity * (near | near.T)
    yield "sparse", pruned, make_operator(sparse.csr_array(pruned), device=device)
    yield "dense", similarity, DenseOperator(similarity, Ranks(), device)
    diagonal = (factor**2).sum(axis=1)
    product = factor.astype(float) @ factor.T - np.diag(diagonal)
    yield "low rank", product, make_operator(LowRank(factor, diagonal), device=device)


def _solved(operator: Operator, y: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "W @ X": operator.multiply(values),
        "harmonic": harmonic(operator, y).scores[y < 0],
        "spreading": spreading(operator, y, 0.9).scores[y < 0],
        "poisson": poisson(operator, y).scores[y < 0],
        "centred": centred(operator, y, ratio=1.1, normalise=True).scores[y < 0],
    }


def _exact(weights: np.ndarray, y: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    unlabelled = closed_forms.double_centred(closed_forms.normalised(weights))[y < 0][:, y < 0]
    alpha = 1.1 * np.linalg.eigvalsh(unlabelled)[-1]
    return {
        "W @ X": weights @ values,
        "harmonic": closed_forms.harmonic(weights, y)[y < 0],
        "spreading": closed_forms.spreading(weights, y, 0.9)[y < 0],
        "poisson": closed_forms.poisson(weights, y)[y < 0],
        "centred": closed_forms.centred(weights, y, alpha, True)[y < 0],
    }
