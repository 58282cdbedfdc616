"""What the collectors of classes, tags and numbers have in common."""

from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa

from mdrl_scale.labels.answers import Answers, Reviews
from mdrl_scale.labels.reading.raw import RawLabels


class Collector(ABC):
    """Collects labels from several sources, of which a later one overrides an earlier one."""

    def __init__(self, rows: int) -> None:
        self.labelled = np.zeros(rows, bool)
        self.notes: list[str] = []
        self.warnings: list[tuple[str, str]] = []  # message and advice; complete after `finish`
        self._sources: list[RawLabels] = []
        self._reviews = Reviews()

    @property
    def answers(self) -> Answers:
        return self._reviews.finish(self.labelled)

    @abstractmethod
    def add(self, given: RawLabels) -> None:
        """Take in the labels of one column, array or file."""

    @abstractmethod
    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label, and the names of the classes or tags.

        With `need_labels`, labels that nothing can be learnt from are refused. `ids` name rows in
        warnings.
        """

    @abstractmethod
    def truth(self, given: RawLabels) -> np.ndarray:
        """Encode the true labels as `finish` encoded the given ones. Call it after `finish`."""

    @property
    def _origin(self) -> str:
        return " and ".join(given.origin for given in self._sources)

    def _record(self, given: RawLabels, entries: np.ndarray, *, first: bool) -> None:
        """Mark the rows of a source's `entries` as labelled. `first` is as in `Reviews.add`."""
        rows = given.rows_of(entries)
        self._reviews.add(given, entries, entries[self.labelled[rows]], first)
        self.labelled[rows] = True
        self._sources.append(given)

    def _warn(self, message: str, advice: str) -> None:
        self.warnings.append((message, advice))

    def _note_changes(self, given: RawLabels, rows: np.ndarray, differs: np.ndarray) -> None:
        if changed := int((self.labelled[rows] & differs).sum()):
            self.notes.append(f"{given.origin} changed {changed:,} earlier labels.")
