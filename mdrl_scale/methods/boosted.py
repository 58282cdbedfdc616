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
from mdrl_scale.targets import Scores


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
        features, target, graph = inputs.features, inputs.target, inputs.graph
        assert graph is not None
        labels, settings, scored = (
            target.take(graph.rows),
            inputs.candidate.method,
            target.score_width,
        )
        if target.has_classes:
            model = fit_boosted(
                features[graph.rows], labels.values, inputs.operator, scored, settings, job
            )
        else:
            y = np.zeros((len(labels), scored))
            y[labels.labelled] = labels.right_hand_side()
            model = fit_targets(
                features[graph.rows], y, labels.labelled, inputs.operator, settings, job
            )
        width = BLOCK_WIDTH if sp.issparse(features) else features.shape[1]
        spans = blocks(slice(0, len(target)), max(width, scored))
        pieces = (model.scores(features[span]) for span in spans)
        scores = Scores.from_rows(pieces, scored, not target.has_classes)
        solver = {"name": self.name, "converged": True, "alpha": model.alpha}
        facts = {"graph": graph.diagnostics, "solver": solver}
        return MethodOutput(scores, model=model.state(), facts=facts)

    def scorer(self, model: Bundle) -> Scorer:
        scores = BoostedModel.from_state(model).scores  # its trees predict on the host
        return lambda block: placed_like(scores(to_host(block)), block)
