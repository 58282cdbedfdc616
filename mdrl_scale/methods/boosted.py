"""Boosted trees on the unscaled features, under a penalty on differences across the graph."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import placed_like, to_host
from mdrl_scale.data.rows import blocks
from mdrl_scale.methods.base import (
    BLOCK_WIDTH,
    EVERY_TARGET,
    Grid,
    Method,
    MethodInput,
    MethodOutput,
    Scorer,
)
from mdrl_scale.propagate.boosted import BoostedModel, fit_boosted
from mdrl_scale.propagate.boosted.fit import fit_targets
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


class Boosted(Method):
    name = "boosted"
    targets = EVERY_TARGET
    needs_graph = True
    reads = "features"
    runs_on_several_ranks = False
    runs_on_gpu = True
    grid = Grid("alpha", (0.1, 0.0, 0.01, 1.0))
    slow = True

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        features, labels, graph = inputs.features, inputs.labels, inputs.graph
        assert graph is not None
        own, settings = labels.take(graph.rows), inputs.candidate.method
        encoding, operator = labels.target.encoding, inputs.operator
        scored = encoding.score_width
        if encoding.one_hot:  # two classes share one output, and all are stretched alike
            model = fit_boosted(features[graph.rows], own.values, operator, scored, settings, job)
        else:
            y = np.zeros((len(own), scored))
            y[own.labelled] = own.right_hand_side()
            model = fit_targets(features[graph.rows], y, own.labelled, operator, settings, job)
        width = BLOCK_WIDTH if sp.issparse(features) else features.shape[1]
        spans = blocks(slice(0, len(labels)), max(width, scored))
        pieces = (model.scores(features[span]) for span in spans)
        scores = labels.target.collect(pieces, scored)
        solver = {"name": self.name, "converged": True, "alpha": model.alpha}
        facts = {"graph": graph.diagnostics, "solver": solver}
        return MethodOutput(scores, model=model.state(), facts=facts)

    def scorer(self, model: Bundle) -> Scorer:
        scores = BoostedModel.from_state(model).scores  # its trees predict on the host
        return lambda block: placed_like(scores(to_host(block)), block)
