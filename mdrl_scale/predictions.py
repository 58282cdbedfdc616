"""The result for each row. A job, `task=predict` and the estimators all end in `Predictions`.

Rows are first *assessed*, which is the costly step. Their scores are then lowered where there is
reason to doubt them, and last a label is decided and accepted or not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.rows import blocks
from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets import Scores, Target

SOURCES = ("given", "predicted", "unreached")
GIVEN, PREDICTED, UNREACHED = range(len(SOURCES))
NEVER = -1  # stands for the confidence of a row that is not to be accepted at all


@dataclass(frozen=True)
class Assessment:
    """The scores of some rows, and the reasons to doubt them. Each array has an entry a row."""

    scores: Scores
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED
    novelty: np.ndarray
    covered: np.ndarray  # it is like the rows that the labels came from
    far: np.ndarray  # from all the rows that the graphs held
    unreadable: np.ndarray  # it is unreached because its text or image is missing
    partly_read: np.ndarray  # its text was too long to be read whole

    @classmethod
    def empty(cls, target: Target) -> "Assessment":
        masks = (np.empty(0, bool) for _ in range(4))
        return cls(target.collect([]), np.empty(0, np.int8), np.empty(0, np.float32), *masks)

    @classmethod
    def joined(cls, parts: Sequence["Assessment"]) -> "Assessment":
        """Join the assessments of blocks of rows, top to bottom."""
        columns = zip(*(one.columns for one in parts), strict=True)
        return cls.from_columns(list(map(np.concatenate, columns)), parts[0].scores.classes)

    @classmethod
    def interleaved(cls, mask: np.ndarray, yes: "Assessment", no: "Assessment") -> "Assessment":
        """Merge the assessment of the rows where `mask` holds with that of the others."""
        return cls.joined([yes, no]).take(np.argsort(np.argsort(~mask, kind="stable")))

    @property
    def columns(self) -> list[np.ndarray]:
        """All the arrays, with those of the scores last."""
        return [*self._arrays.values(), *self.scores.arrays]

    @classmethod
    def from_columns(cls, columns: list[np.ndarray], width: int) -> "Assessment":
        count = len(fields(cls)) - 1
        values, *others = columns[count:]
        return cls(Scores(values, width, *others), *columns[:count])

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: slice | np.ndarray) -> Self:
        return self._moved(lambda array: array[rows])

    def gather(self, rows: np.ndarray, total: int, ranks: Ranks) -> Self:
        """A collective: return these of all `total` rows, from each rank's local ones."""
        return self._moved(lambda array: ranks.take(array, rows, total))

    def doubt(
        self, target: Target, correction: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        """Lower, in place, the confidence of unreadable, uncovered and far rows.

        `correction` is an audit's, and applies to every row that is not given.
        """
        predicted = self.sources != GIVEN
        self.scores.rewrite(np.flatnonzero(self.unreadable), target.link.unsure)
        self.scores.rewrite(np.flatnonzero(predicted & ~self.covered), target.decision.extrapolated)
        if correction is not None:
            self.scores.rewrite(np.flatnonzero(predicted), correction)
        # Last, so that no correction undoes it
        self.scores.rewrite(np.flatnonzero(self.far), target.link.unsure)

    def eligible(self, novelty_cut: float, uncovered_too: bool) -> np.ndarray:
        """Return a mask of the rows that are accepted if they are sure enough."""
        known = (self.sources == PREDICTED) & ~(self.novelty > novelty_cut) & ~self.partly_read
        return known & (self.covered | uncovered_too)

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}

    def _moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Self:
        arrays: dict = {name: move(array) for name, array in self._arrays.items()}
        return replace(self, scores=self.scores.moved(move), **arrays)


@dataclass(frozen=True)
class Predictions(Assessment):
    """The label of each of some rows, the confidence in it, and whether it can be used unseen."""

    target: Target
    values: np.ndarray
    confidence: np.ndarray
    unknown: np.ndarray  # it may be of a class that has no label
    acceptable: np.ndarray  # nothing but its confidence could keep it from being accepted
    accept: np.ndarray

    @classmethod
    def decide(
        cls,
        found: Assessment,
        target: Target,
        acceptable: np.ndarray,
        least_confidence: float | None,
        novelty_cut: float,
        given: Labels | None = None,
    ) -> "Predictions":
        """Decide on rows whose scores are final. With no `least_confidence`, none is sure."""
        if given is None:
            values, confidence = target.decision.decide(found.scores)
        else:
            values, confidence = target.decision.outcome(given, found.scores)
        is_given = found.sources == GIVEN
        sure = confidence >= (np.inf if least_confidence is None else least_confidence)
        return cls(
            **vars(found) | {"covered": found.covered | is_given},
            target=target,
            values=values,
            confidence=confidence,
            unknown=(found.novelty > novelty_cut) & ~is_given,
            acceptable=acceptable,
            accept=(acceptable & sure) | is_given,
        )

    @property
    def bounds(self) -> dict[str, np.ndarray]:
        """The ends of an interval around each value, if the target has one."""
        return self.target.decision.bounds(self.scores, self.values)

    def table(self, ids: pa.Array, new_rows: bool = False) -> pa.Table:
        """Return the rows of `predictions.parquet`. Those of `new_rows` also say which are far."""
        return pa.table(
            {
                "id": ids,
                "label": self.target.display.as_given(self.values),
                "confidence": self.confidence,
                "source": pa.array(SOURCES).take(self.sources),
                **({"far": self.far} if new_rows else {}),
                "accept": self.accept,
                "unknown": self.unknown,
                "novelty": self.novelty,
                **self.bounds,
                "covered": self.covered,
            }
        )

    def score_table(self, ids: pa.Array) -> pa.Table:
        """Return the rows of `scores.parquet`."""
        columns = self.target.display.score_columns(self.scores, self.target.decision)
        return pa.table({"id": ids, **columns})


def give_labels(scores: Scores, sources: np.ndarray, rows: np.ndarray, labels: Labels) -> None:
    """Make these rows certain of their labels, in place. One with unknown cells is not `GIVEN`."""
    sources[rows[labels.complete]] = GIVEN
    for span in blocks(slice(0, len(rows)), 4 * labels.target.width):
        certain = labels.target.encoding.certain(labels.values[span], scores[rows[span]])
        scores.put(rows[span], certain)
