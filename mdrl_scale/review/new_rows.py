"""Which of the rows that `task=predict` labelled to ask the user about."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.content.rows import still_unembedded
from mdrl_scale.data.rows import Rows
from mdrl_scale.graph.picking import rows_to_label
from mdrl_scale.model import Model
from mdrl_scale.predictions import Predictions
from mdrl_scale.review.questions import LIKELIEST, Question
from mdrl_scale.review.unknown_groups import typical_rows
from mdrl_scale.runtime.job import Job

_POOL_A_QUESTION = 10  # rows among which each question is picked. Texts among them embed again


@dataclass(frozen=True)
class _Drawn:
    """Some rows of one block, each with the random key by which it stays in a sample."""

    keys: np.ndarray
    rows: np.ndarray
    features: Rows
    found: Predictions

    def take(self, mask: np.ndarray) -> "_Drawn":
        at = np.flatnonzero(mask)
        features = still_unembedded(self.features, at)
        return _Drawn(self.keys[at], self.rows[at], features, self.found.take(at))


@dataclass(frozen=True)
class _Candidate:
    key: float
    question: Question
    point: np.ndarray


class DoubtfulRows:
    """Keeps a random sample of the unknown rows, and of the unaccepted ones, as blocks go by."""

    def __init__(self, count: int, first: int, seed: int) -> None:
        """Prepare for `count` questions. This rank's rows start at the row `first`."""
        self._count, self._next = count, first
        # A row's key depends on its number alone, so any number of ranks draws the same rows.
        self._random = np.random.Generator(np.random.PCG64(seed).advance(first))
        self._unknown: list[_Drawn] = []
        self._unsure: list[_Drawn] = []

    def add(self, features: Rows, found: Predictions) -> None:
        """Take in this rank's next block."""
        rows = self._next + np.arange(len(found))
        block = _Drawn(self._random.random(len(found)), rows, features, found)
        self._next += len(found)
        open_rows = ~found.accept & ~found.unreadable  # nobody could label an unreadable one
        self._unknown = self._lowest([*self._unknown, block.take(open_rows & found.unknown)])
        self._unsure = self._lowest([*self._unsure, block.take(open_rows & ~found.unknown)])

    def questions(self, model: Model, job: Job) -> list[Question]:
        """A collective: pick the questions. Groups of unknown rows take up to half of them."""
        unknown, unsure = (self._gathered(one, model, job) for one in (self._unknown, self._unsure))

        def pick() -> list[Question]:
            grouped = _grouped(unknown, self._count - min(self._count // 2, len(unsure)), job.seed)
            asked = {one.row for one in grouped}
            others = unsure + [one for one in unknown if one.question.row not in asked]
            return grouped + _varied(others, self._count - len(grouped))

        return on_first_rank(pick, job.ranks)

    def _lowest(self, parts: list[_Drawn]) -> list[_Drawn]:
        keys = np.sort(np.concatenate([part.keys for part in parts]))
        bar = keys[: _POOL_A_QUESTION * self._count].max(initial=-1)
        return [part.take(part.keys <= bar) for part in parts if (part.keys <= bar).any()]

    def _gathered(self, parts: list[_Drawn], model: Model, job: Job) -> list[_Candidate]:
        own = [one for part in parts for one in _candidates(part, model, job)]
        drawn = [one for theirs in job.ranks.gather(own) for one in theirs]
        return sorted(drawn, key=lambda one: one.key)[: _POOL_A_QUESTION * self._count]


def _candidates(part: _Drawn, model: Model, job: Job) -> list[_Candidate]:
    found, display = part.found, model.target.display
    points = to_host(model.novelty.points(part.features[:], replace(job, ranks=Ranks())))
    labels = display.for_review(found.values, found.target.decision)
    likeliest = display.likeliest(found.scores, LIKELIEST)

    def candidate(at: int) -> _Candidate:
        question = Question(
            int(part.rows[at]),
            "label_next",
            suggested=labels[at],
            current=labels[at],
            confidence=float(found.confidence[at]),
            score=float(found.novelty[at]) if found.unknown[at] else None,
            likeliest=likeliest[at],
        )
        return _Candidate(float(part.keys[at]), question, points[at])

    return list(map(candidate, range(len(found))))


def _grouped(unknown: list[_Candidate], most: int, seed: int) -> list[Question]:
    """Group the unknown rows, and ask about typical ones of each group, with no suggestion."""
    if not unknown or not most:
        return []
    points = np.stack([one.point for one in unknown])
    novelty = np.array([one.question.score for one in unknown])
    groups = typical_rows(points, novelty, max(min(most, len(unknown)) // 3, 1), most, seed)
    return [
        replace(unknown[at].question, reason="unknown_group", suggested=None, group=number)
        for number, places in enumerate(groups, start=1)
        for at in places
    ]


def _varied(pool: list[_Candidate], count: int) -> list[Question]:
    """Pick rows that are in doubt, and unlike each other."""
    if not pool:
        return []
    points = np.stack([one.point for one in pool])
    doubt = 1 - np.array([one.question.confidence for one in pool])
    picked = rows_to_label(points, doubt, np.zeros(len(pool), bool), count)
    return [pool[at].question for at in picked]
