"""Tell from a run's plain labels, which answer no review, whether it goes on with earlier work."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.rows import draw_among
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.labels.reviews.subject import class_name
from mdrl_scale.load.labels import collect_labels
from mdrl_scale.targets.wording import as_text

_COMPARED = 2000  # rows
_AGREEING = 0.75  # of each class on average, so that a rare class counts too


@dataclass(frozen=True)
class PlainLabels:
    """Reads sources of labels on today's rows, without a word to the user."""

    index: RowIndex
    settings: DataSettings
    class_list: Listed | None
    follower: Follower | None

    def classes(self, sources: list[RawLabels]) -> list[str]:
        labels = self._merged(sources)
        return [] if labels is None else sorted({*map(class_name, labels.target.classes)})

    def continue_from(self, earlier: LabelFile, sources: list[RawLabels]) -> bool:
        """A collective: tell an edited or extended file from another draw, or another question.

        If the `earlier` file no longer fits the rows, it had to be replaced, and that says nothing.
        """
        follower = self.follower and Follower(
            self.follower.content, self.follower.key, self.follower.has_ids
        )
        try:
            given = earlier.entries(self.index, follower)
        except InputError:
            return True
        if given.rows is None:  # rows may have been appended since
            index = given.index[: self.index.count]
            given = replace(given, index=index, rows=np.arange(len(index)))
        old, new = self._merged([given]), self._merged(sources)
        if old is None or new is None:
            return False
        both = np.flatnonzero(old.labelled & new.labelled)
        if 2 * len(both) <= min(old.labelled.sum(), new.labelled.sum()):
            return False
        rows, agree = draw_among(both, _COMPARED, 0), defaultdict(list)
        for was, now in zip(_spelt(old, rows), _spelt(new, rows), strict=True):
            agree[was].append(was == now)
        return bool(np.mean([np.mean(one) for one in agree.values()]) >= _AGREEING)

    def _merged(self, sources: list[RawLabels]) -> Labels | None:
        try:
            found = collect_labels(
                sources, self.index, self.settings, False, listed=self.class_list
            )
        except InputError:  # beside the answers, they may yet be sound
            return None
        return found[1]


def _spelt(labels: Labels, rows: np.ndarray) -> list[str]:
    return [class_name(as_text(one)) for one in labels.target.display.as_given(labels.values[rows])]
