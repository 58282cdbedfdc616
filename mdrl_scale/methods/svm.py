"""A support vector machine with a Gaussian kernel, each class against the rest."""

import numpy as np

from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle

_MOST_KERNEL_ROWS = 4000


class Svm(Classifier):
    """The strength is C."""

    name = "svm"
    slow_with_many_classes = True

    def fit(self, training: TrainingSet) -> Bundle:
        from sklearn.svm import SVC

        # A seeded subset bounds the kernel; each class's first row keeps every class in it.
        kept = np.random.default_rng(training.seed).permutation(len(training.y))[:_MOST_KERNEL_ROWS]
        kept = np.union1d(kept, np.unique(training.y, return_index=True)[1])
        points, y = training.points[kept], training.y[kept]
        gamma = 1 / max(float(points.var(axis=0, dtype=np.float64).sum()), 1e-12)
        kernel = _gaussian_kernel(points, points, gamma).astype(np.float64)
        weights = np.zeros((len(y), int(y.max()) + 1), np.float32)
        offsets = np.zeros(weights.shape[1], np.float32)
        for code in range(weights.shape[1]):
            machine = SVC(C=training.strength or 5.0, kernel="precomputed").fit(kernel, y == code)
            weights[machine.support_, code] = machine.dual_coef_[0]
            offsets[code] = machine.intercept_[0]
        used = weights.any(axis=1)
        support, weights = points[used], weights[used]
        return {"support": support, "weights": weights, "offsets": offsets, "gamma": gamma}

    def scores(self, points: np.ndarray, fitted: Bundle) -> np.ndarray:
        blocks = np.array_split(points, 1 + len(points) * len(fitted["support"]) // 2**21)
        kernels = (_gaussian_kernel(block, fitted["support"], fitted["gamma"]) for block in blocks)
        return fitted["offsets"] + np.vstack([kernel @ fitted["weights"] for kernel in kernels])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return super().probabilities(2 * scores)


def _gaussian_kernel(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    exponent = left @ (2 * gamma * right.T)
    exponent -= gamma * np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", right, right)
    return np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent)
