"""Run any method on labels with unknown cells: once for each set of columns with the same rows."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import Array, as_float32, constant_like, namespace, placed_like
from mdrl_scale.methods.base import Method, MethodInput, MethodOutput, Scorer
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores


def fit_score(method: Method, inputs: MethodInput, job: Job) -> MethodOutput:
    """A collective. Columns whose labels all agree have nothing to learn, and score 0."""
    labels = inputs.labels
    if labels.target.encoding.one_hot:
        return method.fit_score(inputs, job)
    local = job.ranks.local_rows(len(labels))
    scores = np.zeros((local.stop - local.start, labels.target.encoding.score_width), np.float32)
    outputs, parts = [], []
    for columns, part in labels.target.encoding.parts(labels):
        if len(wanted := part.right_hand_side()) and (wanted != wanted[0]).any():
            output = method.fit_score(replace(inputs, labels=part), job)
            scores[:, columns] = output.scores.values
            outputs.append(
                replace(output, scores=Scores(scores, labels.target.encoding.score_width))
            )
            parts.append({"columns": columns, "model": output.model})
    reached = [output.reached for output in outputs if output.reached is not None]
    has_model = all(part["model"] is not None for part in parts)
    return MethodOutput(
        Scores(scores, labels.target.encoding.score_width),
        np.logical_or.reduce(reached) if reached else None,
        {"parts": parts, "width": labels.target.encoding.score_width} if has_model else None,
        outputs[0].facts if outputs else {},
    )


def scorer(method: Method, model: Bundle) -> Scorer:
    """Return the function that scores new rows, from the `model` that `fit_score` gave."""
    if model.keys() != {"parts", "width"}:
        return method.scorer(model)
    parts = [(part["columns"], method.scorer(part["model"])) for part in model["parts"]]

    def scores(block: Array) -> Array:
        xp, device = namespace(block), getattr(block, "device", None)
        found = xp.zeros((block.shape[0], model["width"]), dtype=xp.float32, device=device)
        for columns, score in parts:
            found[:, constant_like(columns, found)] = as_float32(placed_like(score(block), found))
        return found

    return scores
