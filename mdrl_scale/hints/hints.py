"""A job's hints, on the sample of its rows that the label model is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import EmbedSettings
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data.content.featuriser import TABLE
from mdrl_scale.embed.feature_set import WITH_NGRAMS, FeatureSet
from mdrl_scale.hints.label_model import Beliefs, fit_label_model
from mdrl_scale.hints.neighbourhoods import Neighbourhoods
from mdrl_scale.hints.sources import Confusions
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes
from mdrl_scale.store import content_key


@dataclass(frozen=True, eq=False)
class Hints:
    """Class names and votes. The folds and the final run share one sample, whatever their rows."""

    rows: np.ndarray  # the sample's numbers among the rows at hand, or -1 where it is not
    points: Neighbourhoods
    similarities: np.ndarray | None  # of the sample's rows to each class's name
    votes: Votes | None  # on the sample
    coverage: np.ndarray  # see `fit_label_model`
    features_key: str
    names_key: str
    confusions: Confusions | None = None  # from all true labels, so no fold may use them

    @property
    def key(self) -> str:
        names = self.similarities is not None and self.names_key
        columns = np.flatnonzero(self.coverage)
        if self.votes is None:
            return content_key(self.features_key, names)
        # An ignored source leaves no trace, so that the job is the same as without it.
        sources, named = np.divmod(columns, self.votes.width)
        kept, sources = np.unique(sources, return_inverse=True)
        cells = self.votes.named[:, columns].nonzero(), self.votes.cast[:, kept].nonzero()
        return content_key(self.features_key, names, sources, named, cells, self.coverage[columns])

    @property
    def counted(self) -> np.ndarray:
        """A mask of the sources that have a vote which counts."""
        return self.coverage.reshape(-1, self.points.classes).sum(axis=1) > 0

    @property
    def taught(self) -> np.ndarray:
        """A mask of the classes that have a name to go by, or a vote which counts."""
        voted = self.coverage.reshape(-1, self.points.classes).sum(axis=0) > 0
        return voted | (self.similarities is not None)

    def take(self, rows: np.ndarray) -> "Hints":
        """Return the same hints, for a set of only these rows."""
        places = np.full(len(self.rows), -1)
        _, own, theirs = np.intersect1d(self.rows, rows, return_indices=True)
        places[own] = theirs
        return replace(self, rows=places)

    def joining(self, features: FeatureSet, embed: EmbedSettings) -> FeatureSet:
        """Return other features of the same rows, such as tuned ones, with these hints."""
        points, key = sample_points(features, self.rows, self.points.classes, embed)
        return replace(features, hints=replace(self, points=points, features_key=key))

    def fit(self, labels: Labels) -> Beliefs:
        """Fit the label model, with the true ones of the labels of the rows at hand."""
        own = labels.take(self.rows)
        true = own.hide(own.seeded | (self.rows < 0))
        return fit_label_model(self.points, self.similarities, self.votes, self.coverage, true)


def wide_space(features: FeatureSet, embed: EmbedSettings) -> SpaceChoice:
    """Return the space that holds the most of a row: with its n-grams, unless it has columns."""
    if features.scalings.ngrams and TABLE not in features.scalings.parts:
        return SpaceChoice("raw", "common", part=WITH_NGRAMS)
    return features.raw_space(embed)


def sample_points(
    features: FeatureSet, rows: np.ndarray, classes: int, embed: EmbedSettings
) -> tuple[Neighbourhoods, str]:
    """Return some rows as the label model reads them, and their key."""
    spaces = features.raw_space(embed), wide_space(features, embed)
    near, wide = (features.scaled(space)[rows] for space in spaces)
    return Neighbourhoods(near, wide, classes), content_key(features.key, rows, spaces)
