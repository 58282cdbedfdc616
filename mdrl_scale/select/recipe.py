"""A recipe: the candidates to run in a round, and how to blend them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdrl_scale.data.rows import blocks
from mdrl_scale.select.blend import Blend
from mdrl_scale.select.candidate import Candidate
from mdrl_scale.select.evidence import Evidence, Reading
from mdrl_scale.select.scores import Scores
from mdrl_scale.select.shares import reweigh
from mdrl_scale.select.workbench import Workbench
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class Recipe:
    members: list[Candidate]
    blend: Blend
    share_ratio: np.ndarray  # each class's share of all rows over its share of the labels
    leans: list[np.ndarray | None]  # see `Reading.measure`

    def evidence(self, bench: Workbench) -> list[Evidence]:
        """A collective: run the members."""
        return [hear(bench, *pair) for pair in zip(self.members, self.leans, strict=True)]

    def probabilities(self, evidence: Sequence[Evidence]) -> Scores:
        rows, classes = len(evidence[0].scores), len(self.share_ratio)
        return Scores.from_rows(
            (
                reweigh(self.blend.probabilities(one[span] for one in evidence), self.share_ratio)
                for span in blocks(slice(0, rows), 8 * classes)
            ),
            classes,
        )

    @property
    def main(self) -> Candidate:
        """The member whose space and graph stand for the run: the heaviest one with a graph."""
        ranked = zip(self.members, self.blend.weights, strict=True)
        return max(ranked, key=lambda pair: (pair[0].graph is not None, pair[1]))[0]

    def state(self) -> Bundle:
        members = [member.state() for member in self.members]
        return {**vars(self), "members": members, "blend": dict(vars(self.blend))}

    @classmethod
    def from_state(cls, state: Bundle) -> "Recipe":
        members = [Candidate.from_state(member) for member in state["members"]]
        return cls(**{**state, "members": members, "blend": Blend(**state["blend"])})


def hear(bench: Workbench, candidate: Candidate, lean: np.ndarray | None = None) -> Evidence:
    scores = bench.answer(candidate).scores
    reading = Reading.measure(candidate.method.name, scores, bench.y, bench.job.ranks, lean)
    return Evidence(scores, reading)
