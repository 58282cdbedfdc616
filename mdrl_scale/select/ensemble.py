"""The candidates to run in a round, and how to blend them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backend.device import by_device
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data.rows import blocks
from mdrl_scale.select.scaler import NormalisedScores, normalise
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Blend, LabelShift, Scores, Target


@dataclass(frozen=True)
class Ensemble:
    """Some candidates, and the blend that turns their scores into predictions."""

    members: list[Candidate]
    blend: Blend
    column_means: list[np.ndarray | None]  # see `ClassScaler.fit`

    def run(self, stages: Stages, fair: np.ndarray | None = None) -> list[NormalisedScores]:
        """A collective: return each member's scores for this rank's local rows. See `normalise`."""
        members = zip(self.members, self.column_means, strict=True)
        return [normalise(stages, member, column_mean, fair) for member, column_mean in members]

    def predict(self, scores: Sequence[NormalisedScores]) -> Scores:
        """Blend the scores that `run` gave, a block of rows at a time."""
        rows, width = len(scores[0].scores), scores[0].on_device(slice(0, 0)).shape[1]
        spans = blocks(slice(0, rows), width * by_device(cpu=8, gpu=1)[scores[0].device])
        pieces = (self.blend.predict(one.on_device(span) for one in scores) for span in spans)
        return Scores.from_rows(pieces, width, scores[0].scores.codes is None)

    def shifted(self, shift: LabelShift) -> "Ensemble":
        return replace(self, blend=self.blend.shifted(shift))

    @property
    def main(self) -> Candidate:
        """The member whose space and graph stand for the run: the heaviest one with a graph."""
        ranked = zip(self.members, self.blend.weights, strict=True)
        return max(ranked, key=lambda pair: (pair[0].graph is not None, pair[1]))[0]

    @property
    def weight_shares(self) -> np.ndarray:
        return self.blend.weights / max(self.blend.weights.sum(), 1e-12)

    def state(self) -> Bundle:
        """Return the stored form. Its names stay, since the keys of later stages hash it."""
        members = [member.state() for member in self.members]
        return {"members": members, **self.blend.state(), "leans": self.column_means}

    @classmethod
    def from_state(cls, state: Bundle, target: Target) -> "Ensemble":
        members = [Candidate.from_state(member) for member in state["members"]]
        return cls(members, target.link.blend.from_state(state), state["leans"])
