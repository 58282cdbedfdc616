"""The label model as a member of the blend, so that held-out labels weigh names and votes."""

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.config.candidate import LABEL_MODEL
from mdrl_scale.data.rows import blocks, in_span
from mdrl_scale.methods.base import Method, MethodInput, MethodOutput, Scorer
from mdrl_scale.methods.kernel_ridge import KernelRidge
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


class LabelModel(Method):
    """Scores a row by all but its own votes, which a new row would not have.

    Rows outside the hints' sample are scored by a kernel regression on the scores of those in it.
    """

    name = LABEL_MODEL
    targets = ("multiclass", "multilabel")
    runs_on_gpu = True
    calibrated = True
    by_parts = False

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        hints, labels = inputs.hints, inputs.labels
        assert hints is not None
        logits = hints.fit(labels).logits
        model: Bundle = {"name": self.name, "arrays": hints.points.kernel.imitate(logits)}
        scorer = self.scorer(model)

        def scores(span: slice) -> np.ndarray:
            sampled = in_span(hints.rows, span)
            found = np.empty((span.stop - span.start, labels.target.width), np.float32)
            if sampled.sum() < len(found):
                found[:] = to_host(scorer(inputs.points.on_device(span)))
            found[hints.rows[sampled] - span.start] = logits[sampled]
            return found

        spans = blocks(job.ranks.local_rows(len(labels)), max(model["arrays"]["weights"].shape))
        return MethodOutput(labels.target.collect(map(scores, spans)), model=model)

    def scorer(self, model: Bundle) -> Scorer:
        return KernelRidge().scorer(model)
