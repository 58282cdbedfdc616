"""Let a row's own votes move its prediction, by Bayes's rule.

This comes after the blend, which reads only features. So it reaches every row of a large job, and
the stored model stays right for new rows, which have no votes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.data.rows import blocks
from mdrl_scale.hints.sources import Confusions
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.votes import Votes
from mdrl_scale.targets import HeldOut, Scores, Target

# The power of the evidence. Sources repeat each other and the features, so it is a little below 1.
_USUAL_POWER, _POWER_SPREAD = 0.9, 0.3
_POWERS = np.linspace(0, 1.5, 16)


@dataclass(frozen=True)
class Sources:
    """What the label model found of the sources. The arrays have an entry for each."""

    confusions: Confusions | None  # None if all are ignored
    precision: np.ndarray  # NaN if it never voted
    counted: np.ndarray  # it is not ignored as useless


@dataclass(frozen=True)
class WeakEvidence(Sources):
    disagreement: np.ndarray  # of the features and the votes, for this rank's local rows


def weigh_votes(
    sources: Sources,
    votes: Votes,
    scores: Scores,
    rows: np.ndarray,
    local: slice,
    labels: Labels,
    held_out: HeldOut,
) -> tuple[WeakEvidence, HeldOut]:
    """Add their votes to some `rows` of the `local` ones' `scores`, in place, and to `held_out`."""
    disagreement, confusions = np.zeros(len(scores), np.float32), sources.confusions
    if confusions is not None:
        power, held_out = _on_held_out(held_out, votes.take(held_out.rows), labels, confusions)
        own = votes.take(local)
        for some, evidence in _evidence(own, rows, confusions):
            before = scores[some]
            disagreement[some] = _disagreement(before, evidence, confusions, labels.target)
            scores.put(some, confusions.odds.moved(before, power * evidence))
    return WeakEvidence(**vars(sources), disagreement=disagreement), held_out


def add_votes(scores: Scores, votes: Votes, confusions: Confusions) -> None:
    """Add the votes to all the `scores` in place, where no label has judged their power."""
    for rows, evidence in _evidence(votes, np.arange(len(votes)), confusions):
        scores.put(rows, confusions.odds.moved(scores[rows], _USUAL_POWER * evidence))


def _evidence(
    votes: Votes, rows: np.ndarray, confusions: Confusions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of those rows that have a vote, each with the sum of its votes' evidence."""
    table = confusions.evidence()
    for span in blocks(slice(0, len(rows)), 4 * votes.width):
        voted = rows[span][np.diff(votes.cast[rows[span]].indptr) > 0]
        own = votes.take(voted)
        yield voted, confusions.lines(own) @ table + confusions.of_silence(own)


def _on_held_out(
    held_out: HeldOut, votes: Votes, labels: Labels, confusions: Confusions
) -> tuple[float, HeldOut]:
    """Return the likeliest power, and the held-out predictions with their votes."""
    judges, (rows, lines) = labels.take(held_out.rows), confusions.lines(votes).nonzero()
    # A row's label helped to count its votes' confusions, and must not vouch for them.
    counted = judges.right_hand_side() & (judges.sources != Source.ANSWER)[:, None]
    evidence = np.zeros(counted.shape, np.float32) + confusions.of_silence(votes)
    for span in blocks(slice(0, len(rows)), 16 * votes.width):
        own = confusions.evidence(lines[span], without=counted[rows[span]])
        np.add.at(evidence, rows[span], own)

    def moved(power: float) -> np.ndarray:
        return confusions.odds.moved(held_out.predictions, power * evidence)

    losses = np.array([judges.losses(moved(power)).sum() for power in _POWERS])
    power = float(_POWERS[np.argmin(losses + ((_POWERS - _USUAL_POWER) / _POWER_SPREAD) ** 2 / 2)])
    return power, replace(held_out, predictions=moved(power))


def _disagreement(
    predictions: np.ndarray, evidence: np.ndarray, confusions: Confusions, target: Target
) -> np.ndarray:
    """Return how sure the features and the votes both are, where their labels differ."""
    by_votes = confusions.odds.moved(confusions.shares, evidence)
    (own, sure), (voted, also) = (
        target.decision.likeliest(Scores.dense(one)) for one in (predictions, by_votes)
    )
    return sure * also * ~target.decision.right(own, voted)
