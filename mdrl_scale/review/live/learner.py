"""Pick the next question, and revise the suggestions, as answers come in."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.graph.picking import worth_of_labels
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.model import Model
from mdrl_scale.review.live.cells import Cells
from mdrl_scale.review.live.light_model import LightModel
from mdrl_scale.review.live.likeness import Likeness
from mdrl_scale.review.live.pool import Pool
from mdrl_scale.review.live.progress import Progress, Revision
from mdrl_scale.review.questions import EXAMPLES, LIKELIEST, Question
from mdrl_scale.review.said import votes_on
from mdrl_scale.targets import Scores

__all__ = ["Learner", "Progress"]

_HARD = "unknown_group", "label_next", "sources_disagree"
_FIRST = "conflict", "unlisted_label", "unknown_group"
_IN_TURN, _TURN = ("sources_disagree", "suspect_label"), 4  # one question in so many
_LIVE = "live"  # in place of an audit's draw. It tells the next run that a model picked the row


class Learner:
    """A light model of a run's pool of rows. One thread at a time may use it."""

    rows: np.ndarray  # all that a question may ask about, or show as an example
    own: dict[int, Question]  # the run's own questions by row, but for its `label_next`
    undrawn: list[Question]  # on open rows that the run left out of its audit's draw

    def __init__(self, pool: Pool, model: Model) -> None:
        self.rows = pool.rows
        self.own = {one.row: one for one in pool.questions if one.reason != "label_next"}
        self.undrawn = [one for one in pool.questions if one.reason in _HARD]
        self._pool, self._model = pool, model
        self._config = Config.from_dict(model.about["config"])
        self._places = {row: place for place, row in enumerate(pool.rows.tolist())}
        self._cells = Cells(model.target, self._config.data)
        self._likeness = Likeness.of(pool.points)
        given = model.examples.labels.with_values(pool.values)
        self._is_own = np.isin(pool.rows, list(self.own))
        self._open = ~given.complete & ~pool.blind & ~self._is_own  # to be picked as hard
        self._askable = set(pool.rows[self._open | self._is_own].tolist())
        self._audit = {one.row for one in pool.questions if one.reason == "audit"}
        self._progress: Progress | None = None
        self._start(given)
        self._revise({})

    @classmethod
    def open(cls, folder: Path, model: Model) -> "Learner":
        """Read the pool of a run folder, or raise `InputError`."""
        return cls(Pool.read(folder, model), model)

    @property
    def classes(self) -> list[str]:
        """The names that a question's numbers stand for: the model's, and then any new ones."""
        return self._cells.classes

    def learn(self, answers: Mapping[int, str | None]) -> None:
        """Take all the live answers that stand, oldest first, each under its row.

        An answer is its cell in a file of answers, and None is a skip. A row that is no longer
        listed was undone. Rows that the run already learnt from, or does not hold, are ignored.
        """
        answers = {row: cell for row, cell in answers.items() if row in self._askable}
        if answers != self._answers:
            self._revise(answers)

    def check(self, label: str) -> None:
        """Raise `InputError` if the next run could not read `label` as an answer."""
        self._cells.check(label)

    def next_question(self, taken: Collection[int], audit: bool = False) -> Question | None:
        """Return the best question on a row that is not `taken`. `audit` asks for an audit row."""
        closed = {*taken, *self._answers}

        def own(*reasons: str) -> int | None:
            rows = (row for row, one in self.own.items() if one.reason in reasons)
            return next((row for row in rows if row not in closed), None)

        if audit:
            rows = [own("audit")]
        else:
            in_turn = own(*_IN_TURN)
            due = in_turn if len(closed) % _TURN == _TURN - 1 else None
            rows = [own(*_FIRST), due, self._hardest(closed), in_turn, own("audit")]
        return next((self.question(row) for row in rows if row is not None), None)

    def question(self, row: int) -> Question | None:
        """Return the present question on a row, or None if it is answered or not to be asked."""
        if row not in self._askable or row in self._answers:
            return None
        place, votes = self._places[row], self._pool.votes
        said = votes_on(place, votes, self._model.target) if votes else []
        asked = self.own.get(row) or Question(row, "label_next", draw=_LIVE, said=said)
        if self._pool.blind[place] or self._given.complete[place]:
            return asked
        target, scores = self._light.target, Scores.dense(self._now.predictions[[place]])
        values, confidence = target.decision.decide(scores)
        label = target.display.for_review(values, target.decision)[0]
        labels = self._now.labels
        examples = np.flatnonzero(labels.labelled & ~self._pool.blind)
        nearest = self._likeness.nearest(place, examples, EXAMPLES)
        shown = target.display.for_review(labels.values[nearest], target.decision)
        keeps_suggestion = asked.reason in ("unknown_group", "unlisted_label")
        return replace(
            asked,
            suggested=asked.suggested if keeps_suggestion else label,
            current=label,
            confidence=float(confidence[0]),
            likeliest=target.display.likeliest(scores, LIKELIEST)[0],
            examples=list(zip(self.rows[nearest].tolist(), shown, strict=True)),
        )

    def progress(self) -> Progress:
        """Return the run's own figures, as far as the answers since have moved them."""
        self._progress = self._progress or self._now.progress(self._model)
        return self._progress

    def _start(self, given: Labels) -> None:
        held = given.labelled & ~self._pool.blind & ~self._is_own
        scores, features = self._pool.scores[:], self._likeness.features
        self._given, self._light = given, LightModel.of(given.target, scores, features, held)

    def _revise(self, answers: dict[int, str | None]) -> None:
        """Fit the light model afresh. An answer that cannot be read counts as a skip."""
        said = self._cells.readable(answers)
        if len(self.classes) > len(self._light.target.classes):
            self._start(self._widened())
        places = np.array([self._places[row] for row in said], np.int64)
        values = self._cells.values(list(said.values()), self._light.target)
        labels = self._given.add(places, values, Source.ANSWER)
        drawn = self._audit & answers.keys()
        audited = np.array([self._places[row] for row in sorted(drawn & said.keys())], np.int64)
        taught, skipped = places[~self._pool.blind[places]], len(drawn) - len(audited)
        self._now = Revision(self._pool, self._light, labels, taught, audited, skipped)
        self._answers = answers
        self._progress = None

    def _widened(self) -> Labels:
        """Return the run's labels, with room for the classes or tags that were typed since."""
        values, before = self._pool.values, self._model.examples.labels
        extra = len(self.classes) - before.target.width
        if not before.target.encoding.one_hot:  # a whole list of tags says no to any other
            unsaid = np.where(before.with_values(values).complete, 0, -1).astype(values.dtype)
            values = np.column_stack([values, *[unsaid] * extra])
        labels = Labels.of(values, np.array(self.classes), before.target.name)
        decision = labels.target.decision.as_set(None, self._config.costs)
        return labels.with_decision(
            decision.untuned(np.pad(self._pool.scores[:], ((0, 0), (0, extra))))
        )

    def _hardest(self, closed: set[int]) -> int | None:
        asked = np.isin(self.rows, list(closed)) & ~self._pool.blind
        if not (candidates := self._open & ~asked).any():
            return None
        confidence = self._light.target.decision.likeliest(Scores.dense(self._now.predictions))[1]
        doubt = np.where(self._given.complete, 0, 1 - confidence * self._pool.covered)
        worth = worth_of_labels(self._likeness.walk, doubt, asked)
        return int(self.rows[np.where(candidates, worth, -1).argmax()])
