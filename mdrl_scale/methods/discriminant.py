"""A Gaussian for each class, its covariance drawn towards the pooled one (Friedman 1989)."""

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, namespace, squared_lengths
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle

_FREEDOM = 8  # of Student's tails, which keep one far-out row from getting a boundless margin
_LARGEST = 1e38  # that a float32 holds


class Discriminant(Classifier):
    """Regularised discriminant analysis. The strength shrinks the pooled covariance."""

    name = "discriminant"
    runs_on_gpu = True
    slow_with_many_classes = True
    most_columns = 256  # it keeps their square for each class

    def fit(self, training: TrainingSet) -> Bundle:
        points, y = training.points.astype(np.float64), training.y
        counts, width = np.bincount(y), points.shape[1]
        means = np.stack([points[y == code].mean(axis=0) for code in range(len(counts))])
        residuals = points - means[y]
        pooled = residuals.T @ residuals / max(len(y) - len(counts), 1)
        ridge = (training.strength or 0.01) * width / len(y) * max(points.var(axis=0).mean(), 1e-12)
        pooled += ridge * np.eye(width)
        whiteners, offsets = [], []
        for code, count in enumerate(counts):
            own = residuals[y == code]
            factor = np.linalg.cholesky((own.T @ own + width * pooled) / (count - 1 + width))
            whiteners.append(np.linalg.inv(factor).T)
            offsets.append(np.log(count) - np.log(np.diag(factor)).sum())
        return {"means": means, "whiteners": np.stack(whiteners), "offsets": np.array(offsets)}

    def scores(self, points: Array, fitted: Bundle) -> Array:
        xp, names = namespace(points), ("means", "whiteners", "offsets")
        means, whiteners, offsets = (constant_like(fitted[name], points) for name in names)

        def score(run: Array) -> Array:
            classes = zip(means, whiteners, strict=True)
            squares = xp.stack([squared_lengths((run - m) @ w) for m, w in classes], 1)
            tails = xp.log1p(squares.clip(0, _LARGEST) / _FREEDOM)
            return offsets - (_FREEDOM + run.shape[1]) / 2 * tails

        return map_rows(score, points, max(means.shape))
