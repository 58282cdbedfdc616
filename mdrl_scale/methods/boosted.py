"""Boosted trees on the unscaled features, under a penalty on differences across the graph."""

import scipy.sparse as sp

from mdrl_scale.backend.arrays import placed_like, to_host
from mdrl_scale.data.rows import blocks
from mdrl_scale.methods.base import BLOCK_WIDTH, Grid, Method, MethodInput, MethodOutput, Scorer
from mdrl_scale.propagate.boosted import BoostedModel, fit_boosted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores


class Boosted(Method):
    name = "boosted"
    needs_graph = True
    reads = "features"
    runs_on_several_ranks = False
    runs_on_gpu = True
    grid = Grid("alpha", (0.1, 0.0, 0.01, 1.0))
    slow = True

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        features, target, graph = inputs.features, inputs.target, inputs.graph
        assert graph is not None
        y, settings = target.values[graph.rows], inputs.candidate.method
        model = fit_boosted(features[graph.rows], y, inputs.operator, target.width, settings, job)
        width = BLOCK_WIDTH if sp.issparse(features) else features.shape[1]
        spans = blocks(slice(0, len(target)), max(width, target.width))
        scores = Scores.from_rows((model.scores(features[span]) for span in spans), target.width)
        solver = {"name": self.name, "converged": True, "alpha": model.alpha}
        facts = {"graph": graph.diagnostics, "solver": solver}
        return MethodOutput(scores, model=model.state(), facts=facts)

    def scorer(self, model: Bundle) -> Scorer:
        scores = BoostedModel.from_state(model).scores  # its trees predict on the host
        return lambda block: placed_like(scores(to_host(block)), block)
