"""The features of all rows, of which only a draw has been embedded."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.matrices import row_numbers
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


@dataclass(eq=False)
class PartlyEmbedded:
    """`Rows` that pass any row outside the draw through the backbone each time it is asked for."""

    whole: Dataset  # not embedded
    drawn: Dataset
    rows: np.ndarray  # of the draw, among all

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.whole), self.drawn.features.shape[1]

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        rows, order = row_numbers(index, len(self.whole)), np.argsort(self.rows)
        places = order[self.rows.searchsorted(rows, sorter=order).clip(0, len(order) - 1)]
        features = self.drawn.features[places]
        if (others := self.rows[places] != rows).any():
            cells = [one.take(rows[others]) for one in self.whole.content]
            table = self.whole.features[rows[others]]
            features[others] = self.drawn.featuriser.beside_vectors(table, cells)
        return features

    def borrow(self, rows: np.ndarray, job: Job) -> None:
        """A collective: have the texts of these rows at hand, in place of those borrowed before."""
        others = np.setdiff1d(rows, self.rows)
        content = [one.borrowing(others, job) for one in self.whole.content]
        self.whole = replace(self.whole, content=content)

    def feature_set(self, of_draw: FeatureSet) -> FeatureSet:
        """Return all rows, with the scalings of the draw."""
        key = content_key(self.whole.key, of_draw.key)
        return FeatureSet(self, None, key, of_draw.scalings, costly=True)


def expect_reading(data: Dataset, rows: np.ndarray, job: Job) -> None:
    """A collective: let this rank read the features of `rows` without opening others' shards."""
    if isinstance(data.features, PartlyEmbedded):
        data.features.borrow(rows, job)
