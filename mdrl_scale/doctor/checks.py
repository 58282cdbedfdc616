"""The doctor's checks: small jobs whose right results are known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import EmbedSettings, PropagateSettings, TrainerSettings
from mdrl_scale.runtime.job import Job

Check = tuple[str, float, bool]  # its name, the relative difference, and whether it passed

_BRIEF = EmbedSettings(name="mdrl", steps=20)


def check_solvers(device: str) -> Iterator[Check]:
    from mdrl_scale.propagate.selfcheck import compare_devices

    for check in compare_devices(device):
        yield check["name"], check["difference"], check["passed"]


def check_search(device: str) -> Iterator[Check]:
    from scipy.spatial.distance import cdist

    from mdrl_scale.graph import knn_graph, nearest_neighbours

    points = np.random.default_rng(0).normal(size=(2000, 16)).astype(np.float32)
    found, _ = nearest_neighbours(points, 10, recall=1, device=device)
    yield _compared("neighbours", found, np.sort(cdist(points, points), axis=1)[:, 1:11], 1e-3)
    if device == "cuda":  # enough rows for the approximate search, which stays on the GPU
        points = np.random.default_rng(0).normal(size=(12_000, 8)).astype(np.float32)
        graph, exact = knn_graph(points, device=device), knn_graph(points, recall=1, device="cpu")
        gap = float(abs(graph - exact).sum() / exact.sum())
        yield "graph", gap, gap <= 0.15


def check_embedding(device: str) -> Iterator[Check]:
    """Train briefly on `device`, then embed the same rows there and on the CPU."""
    found, expected = _embedded(Job(device), _BRIEF, TrainerSettings(), device, "cpu")
    yield _compared("embedding", found, expected, 2e-2)  # a GPU may multiply in reduced precision


def check_ranks(device: str, ranks: Ranks) -> Iterator[Check]:
    """A collective: check a solve whose edges cross between all ranks, and training under DDP."""
    from scipy import sparse

    from mdrl_scale.backend import make_operator
    from mdrl_scale.propagate import solve

    rows = 100 * ranks.size
    ends = np.arange(5 * rows) // 5, np.random.default_rng(0).integers(rows, size=5 * rows)
    edges = sparse.csr_array((np.ones(5 * rows, np.float32), ends), (rows, rows))
    weights = sparse.triu(edges + edges.T, 1)
    weights = sparse.csr_array(weights + weights.T)
    y, own = np.where(np.arange(rows) % 10, -1, np.arange(rows) % 3), ranks.local_rows(rows)
    settings = PropagateSettings(name="harmonic", tolerance=1e-5)
    split = make_operator(weights[own], ranks=ranks, device=device)
    found = solve(split, y[own], 3, settings, Job(device, ranks=ranks)).scores
    expected = solve(make_operator(weights), y, 3, settings, Job()).scores[own]
    yield _compared("solve across ranks", found, expected, 1e-3)

    # The ranks split each batch, so only shared gradients give the network of one process.
    alike = replace(_BRIEF, batch_size=96 + 2 * ranks.size), TrainerSettings(mixed_precision=False)
    (found,) = _embedded(Job(device, ranks=ranks), *alike, "cpu")
    (expected,) = _embedded(Job(device), *alike, "cpu")
    yield _compared("DDP training", found, expected, 2e-2)


def _embedded(
    job: Job, settings: EmbedSettings, trainer: TrainerSettings, *devices: str
) -> list[np.ndarray]:
    """Train a network on fixed rows, and return its embedding of them on each of `devices`."""
    from mdrl_scale.embed import fit_embedding

    y = np.arange(300, dtype=np.int32) % 3
    rows = (np.random.default_rng(0).normal(size=(300, 8)) + 2 * np.eye(3, 8)[y]).astype(np.float32)
    network = fit_embedding(rows, y, settings, trainer, job)
    return [network.transform(rows, device) for device in devices]


def _compared(name: str, found: np.ndarray, expected: np.ndarray, limit: float) -> Check:
    gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    return name, gap, gap <= limit
