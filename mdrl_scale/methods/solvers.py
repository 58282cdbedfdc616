"""The graph solvers as methods. Their equations are in `propagate/solvers`."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import Array, row_sums
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.methods.base import EVERY_TARGET, Grid, MethodInput
from mdrl_scale.methods.classifier import Classifier
from mdrl_scale.methods.graph_solver import GraphSolver
from mdrl_scale.methods.registry import get_method
from mdrl_scale.runtime.job import Job


class Centred(GraphSolver):
    name = "centred"
    targets = EVERY_TARGET
    grid = Grid("ratio", (1.01, 1.003, 1.05, 1.2, 2.0), rivals=("alpha", "e"))


class Harmonic(GraphSolver):
    name = "harmonic"
    targets = EVERY_TARGET


class Spreading(GraphSolver):
    name = "spreading"
    targets = EVERY_TARGET
    grid = Grid("alpha", (0.99, 0.9, 0.5))

    def normalise(self, scores: Array) -> Array:
        """Divide each row by its sum, which mostly reflects its distance from the labels."""
        return scores / row_sums(abs(scores)).clip(1e-30, None)


class Poisson(GraphSolver):
    name = "poisson"


class Thesis(GraphSolver):
    name = "thesis"


class Prior(GraphSolver):
    """Propagation from the probabilities of the classifier that `propagate.classifier` names."""

    name = "prior"
    reads = "points"
    grid = Grid("eta", (0.1, 0.02, 0.5))
    slow_with_many_classes = True

    def prerequisite(self, candidate: Candidate) -> Candidate:
        settings = replace(candidate.method, name=candidate.method.classifier)
        return Candidate(candidate.space, None, settings)

    def prior(self, inputs: MethodInput, job: Job) -> np.ndarray:
        graph, classifier = inputs.graph, get_method(inputs.candidate.method.classifier)
        assert graph and inputs.prior and isinstance(classifier, Classifier)
        scores = inputs.prior.scores.moved(lambda one: job.ranks.take(one, graph.rows, graph.size))
        return classifier.probabilities(scores[:])


class Laplacian(GraphSolver):
    name = "laplacian"
    targets = EVERY_TARGET
    grid = Grid("a", (-1.0, -0.5, 0.0))


class Tikhonov(GraphSolver):
    name = "tikhonov"
    targets = EVERY_TARGET
    grid = Grid("gamma", (1e-3, 1e-5, 1e-1))


class Interpolated(GraphSolver):
    name = "interpolated"
    targets = EVERY_TARGET


class Mincut(GraphSolver):
    name = "mincut"
    runs_on_several_ranks = False


class Spectral(GraphSolver):
    name = "spectral"
