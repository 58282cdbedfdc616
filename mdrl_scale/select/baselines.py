"""A plain supervised model on the same folds, to show what the rest gained. It labels no row."""

import numpy as np

from mdrl_scale.backend.row_runs import one_thread
from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.stages import Stages

_MOST_PRODUCTS = 20_000_000  # labels × columns × classes, which each of the solver's steps costs
_LEAST_COLUMNS = 32  # with fewer, the softmax is what costs


def supervised_guesses(validation: CrossValidation) -> np.ndarray | None:
    """A collective: return logistic regression's label for each held-out row, unless too costly."""
    features, labels, job = validation.features, validation.labels, validation.job
    space, labelled = features.raw_space(validation.config.embed), np.flatnonzero(labels.labelled)
    columns = max(space.components or features.rows.shape[1], _LEAST_COLUMNS)
    products = len(labelled) * columns * labels.target.width
    if "baseline" not in labels.target.steps or not validation.count or products > _MOST_PRODUCTS:
        return None
    features, mine = features.sample(labelled), {}  # so that no row is scored in vain
    candidate = Candidate(space, None, PropagateSettings(name="logistic"), strength=1.0)
    with one_thread():
        for fold in range(job.ranks.rank, validation.count, job.ranks.size):
            shown, hidden = validation.among_labelled(fold)
            stages = Stages(features, shown, validation.config, job.alone(), fold=True)
            mine[fold] = labels.target.decision.decide(stages.run(candidate).scores)[0][hidden]
    guesses = np.empty_like(validation.held_out.values)
    for fold, found in enumerate(job.ranks.gather_by_key(mine)):
        guesses[validation.fold == fold] = found
    return guesses
