"""A candidate's scores on the scale that the blend sums."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.arrays import Array, to_host
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.methods import method_of
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Scores
from mdrl_scale.targets.scalers import Scaler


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
    stages: Stages, candidate: Candidate, column_mean: np.ndarray | None = None
) -> NormalisedScores:
    """A collective: run the candidate, and fit the scaler of its scores."""
    labels, job, scores = stages.labels, stages.job, stages.run(candidate).scores
    fit = labels.target.link.scaler.fit
    scaler = fit(method_of(candidate), scores, labels, job.ranks, column_mean)
    return NormalisedScores(scores, scaler, job.device)
