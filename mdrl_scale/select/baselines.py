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
    """A collective: logistic regression's label for each held-out row. None if it is too costly."""
    features, labels, job = validation.features, validation.labels, validation.job
    space, labelled = features.raw_space(validation.config.embed), np.flatnonzero(labels.labelled)
    columns = max(space.components or features.rows.shape[1], _LEAST_COLUMNS)
    if "baseline" not in labels.target.steps:
        return None
    if not validation.count or len(labelled) * columns * labels.target.width > _MOST_PRODUCTS:
        return None
    # The unlabelled rows are left out, so that none is scored in vain.
    features, labels = features.sample(labelled), labels.take(labelled)
    candidate = Candidate(space, None, PropagateSettings(name="logistic"), strength=1.0)
    places, mine = np.searchsorted(labelled, validation.rows), {}
    with one_thread():
        for fold in range(job.ranks.rank, validation.count, job.ranks.size):
            hidden = places[validation.fold == fold]
            stages = Stages(features, labels.hide(hidden), validation.config, job.alone(), True)
            mine[fold] = labels.target.decision.decide(stages.run(candidate).scores)[0][hidden]
    guesses = np.empty_like(validation.held_out.values)
    for fold, found in enumerate(job.ranks.gather_by_key(mine)):
        guesses[validation.fold == fold] = found
    return guesses
