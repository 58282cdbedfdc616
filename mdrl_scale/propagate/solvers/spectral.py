"""Spectral clustering (Ng, Jordan and Weiss): a baseline that hardly uses the labels."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.propagate.problem import Problem, Run, Solution

_SPARE_VECTORS = 3
_MOST_ROUNDS = 100


def spectral(problem: Problem) -> Solution:
    """Run k-means, one cluster a class, on the unit rows of D^-½ W D^-½'s top eigenvectors.

    Labels only start the centres and name the clusters. A score is minus the squared distance to
    the class's centre.
    """
    ranks, reached, classes = problem.operator.ranks, problem.reached, problem.classes
    points, run = _top_eigenvectors(problem)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    centres = np.zeros((classes, points.shape[1]))
    y = clusters = problem.labels.values
    for _ in range(_MOST_ROUNDS):
        member = clusters[:, None] == np.arange(classes)
        sizes = problem.column_sums(member)[:, None]
        means = ranks.sum(member.T @ points) / np.maximum(sizes, 1)
        centres = np.where(sizes > 0, means, centres)
        scores = 2 * points @ centres.T - (centres**2).sum(axis=1) - 1
        previous, clusters = clusters, np.where(reached, scores.argmax(axis=1), -1)
        if not ranks.any(bool((previous != clusters).any())):
            break
    votes = np.zeros((classes, classes))
    np.add.at(votes, (y[problem.labelled], clusters[problem.labelled]), 1)
    cluster_of = linear_sum_assignment(ranks.sum(votes) + 0.01 * np.eye(classes), maximize=True)[1]
    return Solution(scores[:, cluster_of[problem.columns]] * reached[:, None], run)


def _top_eigenvectors(problem: Problem) -> tuple[np.ndarray, Run]:
    """Find the top eigenvectors over the reached rows by LOBPCG, which finds repeated ones too.

    scipy's `lobpcg` cannot work on rows that are split between ranks.
    """
    operator, settings, wanted = problem.operator, problem.settings, problem.classes
    ranks, width = operator.ranks, wanted + _SPARE_VECTORS
    scale = (problem.reached / np.sqrt(operator.positive_degrees))[:, None]
    random = np.random.default_rng(ranks.rank)
    span = random.standard_normal((operator.rows, width)) * problem.reached[:, None]
    vectors, run = np.zeros((operator.rows, 0)), Run(converged=False)
    while not run.converged and len(run.residuals) < settings.max_iterations:
        problem.job.stop_if_asked()
        basis = _orthonormal(span, ranks)
        images = scale * operator.multiply(scale * basis)
        values, rotation = np.linalg.eigh(ranks.sum(basis.T @ images))
        values, rotation = values[::-1][:width], rotation[:, ::-1][:, :width]
        previous, vectors = vectors, basis @ rotation
        residuals = images @ rotation - vectors * values
        run.residuals.append(float(np.sqrt(problem.column_sums(residuals**2)[:wanted].max())))
        run.converged = run.residuals[-1] <= max(settings.tolerance / 10, 1e-6)
        momentum = previous - vectors @ ranks.sum(vectors.T @ previous)
        span = np.hstack([vectors, residuals, momentum])
    return vectors[:, :wanted].copy(), run


def _orthonormal(span: np.ndarray, ranks: Ranks) -> np.ndarray:
    gram = ranks.sum(span.T @ span)
    scale = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-24))
    values, rotation = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > 1e-8
    return span @ (scale[:, None] * rotation[:, kept] / np.sqrt(values[kept]))
