"""The solvers on numbers and on several labels a row, beside dense closed forms."""

import numpy as np
import pytest

from mdrl_scale.backend import make_operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.labels.labels import Labels
from mdrl_scale.propagate.dispatch import SOLVERS, solve_problem
from mdrl_scale.propagate.problem import Problem
from mdrl_scale.runtime.job import Job
from tests.support.graphs import blobs, error

GRAPH, _, CLASSES = blobs(200)
W, GIVEN, RANDOM = GRAPH.toarray(), np.arange(200) < 30, np.random.default_rng(0)
TAGS = np.where(GIVEN[:, None], RANDOM.random((200, 4)) < 0.4, -1).astype(np.int8)
NUMBERS = np.where(GIVEN, CLASSES + RANDOM.normal(size=200), np.nan)
each_target = pytest.mark.parametrize(
    "labels",
    [
        Labels.of(NUMBERS, np.empty(0), "regression"),
        Labels.of(TAGS, np.arange(4), "multilabel"),
    ],
    ids=lambda labels: labels.target.name,
)


def solved(name, labels, **settings):
    settings = PropagateSettings(name=name, tolerance=1e-7, **settings)
    columns = range(labels.target.encoding.score_width)
    problem = Problem(make_operator(GRAPH), labels, columns, settings, Job())
    return solve_problem(SOLVERS[name], problem).scores[~GIVEN]


@each_target
def test_harmonic(labels):
    laplacian = (np.diag(W.sum(axis=1)) - W)[~GIVEN][:, ~GIVEN]
    expected = np.linalg.solve(laplacian, W[~GIVEN][:, GIVEN] @ labels.right_hand_side())
    assert error(solved("harmonic", labels), expected) < 1e-4


@each_target
def test_spreading_gives_a_weighted_mean_of_the_labels(labels):
    roots = np.sqrt(W.sum(axis=1))
    weights = np.linalg.inv(np.eye(200) - 0.9 * W / np.outer(roots, roots))[~GIVEN][:, GIVEN]
    expected = weights @ labels.right_hand_side() / weights.sum(axis=1, keepdims=True)
    assert error(solved("spreading", labels, alpha=0.9), expected) < 1e-3


@each_target
def test_centred(labels):
    centring, wanted = np.eye(200) - 1 / 200, labels.right_hand_side().astype(float)
    centred = (centring @ W @ centring)[~GIVEN]
    alpha = 1.2 * np.linalg.eigvalsh(centred[:, ~GIVEN])[-1]
    source = centred[:, GIVEN] @ (wanted - wanted.mean(axis=0))
    expected = np.linalg.solve(alpha * np.eye(170) - centred[:, ~GIVEN], source)
    assert error(solved("centred", labels, alpha=alpha, normalise=0), expected) < 1e-3
