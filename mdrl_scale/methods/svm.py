"""A support vector machine with a Gaussian kernel, each class against the rest."""

from collections.abc import Callable

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, derived, namespace, squared_lengths
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle

_MOST_KERNEL_ROWS = 4000


class Svm(Classifier):
    """Its strength is the penalty C."""

    name = "svm"
    runs_on_gpu = True
    slow_with_many_classes = True

    def fit(self, training: TrainingSet) -> Bundle:
        from sklearn import config_context
        from sklearn.svm import SVC

        points, y = training.sample(_MOST_KERNEL_ROWS)
        gamma = 1 / max(float(points.var(axis=0, dtype=np.float64).sum()), 1e-12)
        kernel = map_rows(gaussian_kernel(points, gamma), points, len(y)).astype(np.float64)
        weights = np.zeros((len(y), int(y.max()) + 1), np.float32)
        offsets = np.zeros(weights.shape[1], np.float32)
        for code in range(weights.shape[1]):
            machine = SVC(C=training.strength or 5.0, kernel="precomputed", random_state=0)
            with config_context(assume_finite=True, skip_parameter_validation=True):
                machine.fit(kernel, y == code)
            weights[machine.support_, code] = machine.dual_coef_[0]
            offsets[code] = machine.intercept_[0]
        used = weights.any(axis=1)
        support, weights = points[used], weights[used]
        return {"support": support, "weights": weights, "offsets": offsets, "gamma": gamma}

    def scores(self, points: Array, fitted: Bundle) -> Array:
        names = "support", "weights", "offsets"
        support, weights, offsets = (constant_like(fitted[name], points) for name in names)
        kernel = derived(gaussian_kernel, support, float(fitted["gamma"]))
        return map_rows(lambda run: kernel(run) @ weights + offsets, points, len(support))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return super().probabilities(2 * scores)


def gaussian_kernel(support: Array, gamma: float) -> Callable[[Array], Array]:
    """Return the function x ↦ exp(−γ ‖x − s‖²), with a column for each row s of `support`.

    Two more columns hold the squared lengths, so that the exponent is a single matrix product.
    """
    xp, lengths = namespace(support), squared_lengths(support)[:, None]
    factors = -gamma * xp.hstack([-2 * support, xp.ones_like(lengths), lengths])

    def kernel(rows: Array) -> Array:
        own = squared_lengths(rows)[:, None]
        exponent = xp.hstack([rows, own, xp.ones_like(own)]) @ factors.T
        return xp.exp(xp.clip(exponent, -60, 0, out=exponent), out=exponent)

    return kernel
