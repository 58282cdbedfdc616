"""Run any method on tags of which some cells are unknown.

It runs once for each set of columns that are known for the same rows.
"""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import Array, as_float32, constant_like, namespace, placed_like
from mdrl_scale.methods.base import Method, MethodInput, MethodOutput, Scorer
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores


def fit_score(method: Method, inputs: MethodInput, job: Job) -> MethodOutput:
    """A collective: fit each set of columns. One whose labels all agree scores 0."""
    labels, encoding = inputs.labels, inputs.labels.target.encoding
    if encoding.one_hot or not method.by_parts:  # classes compete, so they are fitted together
        return method.fit_score(inputs, job)
    local, width = job.ranks.local_rows(len(labels)), encoding.score_width
    scores = np.zeros((local.stop - local.start, width), np.float32)
    facts, reached, parts = [], [], []
    for columns, part in encoding.parts(labels):
        wanted = part.right_hand_side()
        if (wanted != wanted[:1]).any():
            output = method.fit_score(replace(inputs, labels=part), job)
            scores[:, columns] = output.scores.values
            facts.append(output.facts)
            parts.append({"columns": columns, "model": output.model})
            if output.reached is not None:
                reached.append(output.reached)
    has_model = all(part["model"] is not None for part in parts)
    return MethodOutput(
        Scores.dense(scores),
        np.logical_or.reduce(reached) if reached else None,
        {"parts": parts, "width": width} if has_model else None,
        facts[0] if facts else {},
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
