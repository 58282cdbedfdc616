"""A candidate's scores on the scale that the blend sums."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.arrays import Array, to_host
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data.rows import draw_among
from mdrl_scale.methods import method_of
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Scores
from mdrl_scale.targets.scalers import Scaler

_MEASURED_ROWS = 100_000


@dataclass(frozen=True)
class NormalisedScores:
    """One candidate's scores for this rank's rows, scaled as they are read."""

    scores: Scores
    scaler: Scaler
    device: str = "cpu"

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return to_host(self.on_device(rows))

    def on_device(self, rows: slice | np.ndarray) -> Array:
        return self.scaler(self.scores.on_device(rows, self.device))


def normalise(
    stages: Stages,
    candidate: Candidate,
    column_mean: np.ndarray | None = None,
    fair: np.ndarray | None = None,
) -> NormalisedScores:
    """A collective: run the candidate, and fit the scaler of its scores.

    If not all rows were drawn at random, `fair` has those that were, and only they are measured.
    """
    labels, job, scores = stages.labels, stages.job, stages.run(candidate).scores
    measured, ranks = scores, job.ranks
    if fair is not None and len(fair) < len(labels):
        rows = draw_among(fair, _MEASURED_ROWS, job.seed)
        measured = scores.gather(rows, len(labels), ranks)
        labels, ranks = labels.take(rows), Ranks()  # every rank now holds them all
    fit = labels.target.link.scaler.fit
    scaler = fit(method_of(candidate), measured, labels, ranks, column_mean)
    return NormalisedScores(scores, scaler, job.device)
