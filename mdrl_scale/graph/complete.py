"""Build the complete graph, w = exp(−d²/σ): exactly while it fits, else through landmarks.

With m landmarks, C the kernel between rows and landmarks and K that among the landmarks,
W ≈ C K⁻¹ Cᵀ = ΦΦᵀ (Nyström), less its diagonal. Time and memory are linear in the rows.
"""

from typing import Any

import numpy as np
import torch

from mdrl_scale.backend import LowRank
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph.graph import Graph
from mdrl_scale.graph.index.exact import kmeans, middle
from mdrl_scale.graph.index.shard import shared_sample
from mdrl_scale.graph.weights import LEAST_WEIGHT, weights_name
from mdrl_scale.runtime.job import Job

_SAMPLE = 2000
_SAMPLE_PER_LANDMARK = 40
_BLOCK_ENTRIES = 1 << 21
_LEAST_EIGENVALUE = 1e-9  # of the largest
_POOR_ERROR = 0.25


def build_complete(points: np.ndarray, size: int, settings: GraphSettings, job: Job) -> Graph:
    """A collective: build the complete graph on this rank's local rows, which keep their order."""
    if weights_name(settings) == "binary":
        raise InputError("With graph.weights=binary a complete graph says nothing. Use gaussian.")
    sample = shared_sample(points, size, _SAMPLE, job)
    kernel = _Kernel(sample, settings.sigma, job.device)
    facts: dict[str, Any] = {"kind": "complete", "weights": "gaussian", "sigma": kernel.sigma}
    facts |= {"engine": "torch", "edges": size * (size - 1) // 2, "mean_degree": size - 1.0}
    facts |= {"isolated": int(size == 1), "components": 1}
    local = job.ranks.local_rows(size)
    weights: np.ndarray | LowRank
    if 4 * size**2 <= settings.dense_gb * 1e9:
        all_points = kernel.upload(job.ranks.concatenate(points))
        weights = _kernel_rows(points, all_points, None, kernel, job)
        np.maximum(weights, LEAST_WEIGHT, out=weights)
        np.fill_diagonal(weights[:, local], 0)
        facts |= {"recall": 1.0}
    else:
        landmarks, whitening = _landmarks(points, size, settings.landmarks, kernel, job)
        error = _relative_error(kernel, kernel.upload(sample), landmarks, whitening)
        if error > _POOR_ERROR:
            job.warn(
                f"The landmarks give the complete graph's weights with an error of {error:.0%}.",
                "Raise graph.landmarks or graph.sigma, or use graph=knn.",
            )
        factor = _kernel_rows(points, landmarks, whitening, kernel, job)
        weights = LowRank(factor, np.einsum("ij,ij->i", factor, factor))
        facts |= {"landmarks": len(landmarks), "weight_error": error}
    return Graph(np.arange(local.start, local.stop), size, weights, facts)


class _Kernel:
    """Computes exp(−d²/σ) on the device. It works in float64, since K⁻¹ magnifies rounding."""

    def __init__(self, sample: np.ndarray, sigma: float | None, device: str) -> None:
        self.origin, self.device = middle(sample).astype(np.float64), device
        # Half the typical squared distance: for standard Gaussian columns, their number.
        others = np.roll(sample, len(sample) // 2, axis=0)
        gaps = np.square(sample - others, dtype=np.float64).sum(1)
        self.sigma = sigma or (float(np.median(gaps[gaps > 0])) / 2 if gaps.any() else 1.0)

    def upload(self, points: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(points - self.origin, device=self.device)

    def __call__(self, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        squared = torch.addmm(columns.square().sum(1), rows, columns.T, alpha=-2)
        return squared.add_(rows.square().sum(1)[:, None]).clamp_(min=0).div_(-self.sigma).exp_()


def _landmarks(
    points: np.ndarray, size: int, count: int, kernel: _Kernel, job: Job
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the k-means centres and K^(−1/2), without the eigenvalues that are only rounding."""
    sample = shared_sample(points, size, count * _SAMPLE_PER_LANDMARK, job)
    centres = job.ranks.agreed(kmeans(sample, min(count, size), job))
    landmarks = kernel.upload(centres)
    values, vectors = np.linalg.eigh(kernel(landmarks, landmarks).cpu().numpy())
    kept = values > _LEAST_EIGENVALUE * values[-1]
    # An eigenvector's sign is arbitrary, and the ranks' factors must share one basis.
    whitening = job.ranks.agreed(vectors[:, kept] / np.sqrt(values[kept]))
    return landmarks, torch.as_tensor(whitening, device=job.device)


def _relative_error(
    kernel: _Kernel, sample: torch.Tensor, landmarks: torch.Tensor, whitening: torch.Tensor
) -> float:
    """Estimate ‖W − ΦΦᵀ‖ / ‖W‖ from the weights between two halves of the sample."""
    rows, columns = sample[::2], sample[1::2]
    left, right = (kernel(half, landmarks) @ whitening for half in (rows, columns))
    exact = kernel(rows, columns)
    return float((exact - left @ right.T).norm() / exact.norm().clamp(min=LEAST_WEIGHT))


def _kernel_rows(
    points: np.ndarray,
    columns: torch.Tensor,
    whitening: torch.Tensor | None,
    kernel: _Kernel,
    job: Job,
) -> np.ndarray:
    """Return the kernel between `points` and `columns`, times `whitening` if that is given."""
    width = len(columns) if whitening is None else whitening.shape[1]
    result = np.empty((len(points), width), np.float32)
    step = max(1, _BLOCK_ENTRIES // len(columns))
    with job.watcher.progress("weights", len(points)) as advance:
        for start in range(0, int(job.ranks.max(len(points))), step):
            job.stop_if_asked()
            block = kernel(kernel.upload(points[start : start + step]), columns)
            block = block if whitening is None else block @ whitening
            result[start : start + step] = block.float().cpu().numpy()
            advance(len(block))
    return result
