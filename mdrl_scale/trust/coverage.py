"""Find the rows that the labels cover. Cross-validation says nothing of the others.

Labels from one month or one branch leave whole regions of the features without any. A forest learns
to tell labelled rows from the rest, and a row is *covered* unless it lies where labels are several
times scarcer than any shares of the classes could explain.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, to_device
from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.data import Dataset
from mdrl_scale.data.dataset import table_columns
from mdrl_scale.data.rows import draw_among, stored_width
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.scaling import is_signal
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.screening.screen import Screening
from mdrl_scale.labels.splits import first_in_group_and_class
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut
from mdrl_scale.trust.resemblance import Resemblance, Sample
from mdrl_scale.trust.shift_test import SCARCER, unexplained_below

_LABELLED_ROWS, _OTHER_ROWS, _MOST_VALUES = 1500, 4500, 6_000_000
_POOL_ROWS = 100_000  # unlabelled ones, that the others are drawn from
_FEWEST_LABELLED, _FEWEST_OTHERS = 10, 50
_CLUSTER = 4  # deviations between two sets of rows. A cut through one cloud leaves up to 3.5
_MANY_CLASSES = 5
_BEYOND = 0.5  # of a column's range over the run's rows, by which a new row may pass it
_MOST_NAMED = 3  # columns in which the uncovered rows differ
_LEAST_EXPLAINED, _DECISIVE = 0.25, 0.7  # shares of those rows that a column explains


@dataclass(frozen=True)
class Coverage:
    """The test of whether the labels cover a row. The default covers every row."""

    evidence: float = 0.0  # in log likelihood a label, that rows were picked by their features
    resemblance: Resemblance | None = None  # if some of the run's own rows are not covered
    cut: float = 0.0  # the resemblance above which a row is covered
    doubtful: bool = False  # other class shares might explain the rows below that cut
    most_novelty: float | None = None  # of a covered row, if labels thin out along the graph
    ranges: np.ndarray | None = None  # the lowest and highest covered value of a table's features
    columns: list[Bundle] = field(default_factory=list)  # in which the uncovered rows differ
    is_cut: bool = False  # they lie across a cut in the rows, not in a cluster of their own
    audited: bool = False  # an audit has proven the precision for uncovered rows too
    frozen: np.ndarray | None = None  # the features that it reads, if others were tuned since

    @property
    def is_partial(self) -> bool:
        return self.resemblance is not None or self.most_novelty is not None

    @property
    def reads_rows(self) -> bool:
        """Whether `covers` can fail for any row."""
        return self.resemblance is not None or self.ranges is not None

    def unless_by_class(self, held_out: HeldOut, config: Config) -> "Coverage":
        """Return this without a doubtful gap, if selection found the labels picked by class."""
        estimated = config.class_shares == "estimate" and config.propagate.name == "auto"
        if self.doubtful and estimated and not held_out.picked:
            return Coverage(self.evidence, ranges=self.ranges)
        return self

    def covers_novelty(self, novelty: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that are not too novel to be covered."""
        return ~(novelty > (self.most_novelty or np.inf))

    def covers(self, block: Any, device: str) -> Array:
        """Return, on the device, a mask of the rows that are covered unless they are too novel."""
        covered = to_device(np.ones(block.shape[0], bool), device)
        if self.ranges is not None:
            cells = to_device(block[:, : self.ranges.shape[1]], device)
            low, high = constant_like(self.ranges, cells)
            covered &= ((cells >= low) & (cells <= high)).all(1)
        if self.resemblance is not None:
            block = block if self.frozen is None else block[:, constant_like(self.frozen, block)]
            covered &= self.resemblance.scores(block, device) > self.cut
        return covered

    def state(self) -> Bundle:
        return {**vars(self), "resemblance": self.resemblance and self.resemblance.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "Coverage":
        resemblance = state["resemblance"] and Resemblance.from_state(state["resemblance"])
        return replace(cls(**state), resemblance=resemblance)


@dataclass(frozen=True)
class LabelComparison:
    """Compares the rows whose labels teach with the unlabelled ones, on the first rank."""

    data: Dataset
    features: FeatureSet  # that no label has shaped
    screening: Screening
    embed: EmbedSettings
    job: Job

    def coverage(self) -> Coverage:
        """A collective: return the test of whether the labels cover a row."""
        ranks = self.job.ranks
        with self.job.clock.measure("coverage"):
            return ranks.agreed(self._coverage() if ranks.first else Coverage())

    def representative(self, held_out: HeldOut) -> HeldOut:
        """A collective: resample held-out rows that were picked by their features, to be like all.

        A row counts for more where labels are scarce, up to where they no longer cover the rows.
        """
        if not held_out.picked:
            return held_out
        ranks = self.job.ranks
        with self.job.clock.measure("coverage"):
            return ranks.agreed(self._resampled(held_out) if ranks.first else held_out)

    def _coverage(self) -> Coverage:
        labels, others = self._typical(), self._unlabelled()
        random = np.random.default_rng(self.job.seed)
        labelled = np.sort(labels.sample_labelled(self._affordable(_LABELLED_ROWS), random))
        sample, table = self._sample(labelled, others), _table_width(self.data)
        coverage = Coverage(ranges=_ranges(sample.rows[:, :table]) if table else None)
        if len(labelled) < _FEWEST_LABELLED or len(others) < _FEWEST_OTHERS:
            return coverage
        coverage = _tested(coverage, sample, labels.take(labelled).class_numbers)
        if not coverage.is_partial:
            return coverage
        outside = ~coverage.covers(sample.rows, "cpu") & ~sample.labelled
        columns, coded = _differing_columns(sample, outside, self.data)
        # Among many classes of texts or images, a missing one may lie close to the others.
        plain = coverage.ranges is not None or labels.target.width < _MANY_CLASSES
        cut = plain and (coded or sample.separation(outside) < _CLUSTER)
        return replace(coverage, columns=columns, is_cut=bool(cut))

    def _resampled(self, held_out: HeldOut) -> HeldOut:
        typical = self._typical()
        places = np.flatnonzero(typical.labelled[held_out.rows])
        if len(places) < _FEWEST_LABELLED:
            return held_out
        sample = self._sample(held_out.rows[places], self._unlabelled())
        if (scores := sample.held_out_scores()) is None:
            return held_out
        weights = np.exp(-sample.best_odds(scores)[0][: len(places)])
        weights = weights.clip(None, SCARCER * min(np.median(weights), 1))
        quantiles = (np.arange(len(places)) + 0.5) / len(places) * weights.sum()
        drawn = np.searchsorted(np.cumsum(weights), quantiles)
        labels = typical.take(held_out.rows[places])
        classes, first = np.unique(labels.strata, return_index=True)
        drawn = np.sort(np.append(drawn, first[~np.isin(classes, labels.strata[drawn])]))
        groups = held_out.rows if held_out.groups is None else held_out.groups
        shares = labels.take(drawn).counts / len(drawn)
        shares = np.where(shares > 0, shares, held_out.shares)  # of a class that is never held out
        return replace(held_out, groups=groups, shares=shares / shares.sum()).take(places[drawn])

    def _typical(self) -> Labels:
        return self.screening.teaching.hide(self.screening.teaching.atypical)

    def _unlabelled(self) -> np.ndarray:
        """Return a draw of the rows that the labelled ones should stand for."""
        rows = open_rows(self.data, self.data.labels.hide(self.screening.audited))
        rows = draw_among(rows, _POOL_ROWS, self.job.seed)
        return rows[~self.screening.teaching.take(rows).labelled]

    def _affordable(self, wanted: int) -> int:
        """Return how many rows to sample: fewer than `wanted`, if they are very wide."""
        share = _MOST_VALUES / (_LABELLED_ROWS + _OTHER_ROWS) / stored_width(self.features.rows)
        return int(wanted * np.clip(share, 0.25, 1))

    def _sample(self, labelled: np.ndarray, others: np.ndarray) -> Sample:
        features, groups, seed = self.features, self.screening.teaching.groups, self.job.seed
        rows = np.append(labelled, draw_among(others, self._affordable(_OTHER_ROWS), seed))
        is_labelled = np.arange(len(rows)) < len(labelled)
        groups = rows if groups is None else groups[rows]
        scaling = features.scalings.of(features.raw_space(self.embed))
        return Sample(features.rows[rows], is_labelled, groups, scaling, seed)


def open_rows(data: Dataset, labels: Labels) -> np.ndarray:
    """Return the rows that an audit is drawn from: with no label, and fit to be given one."""
    closed = labels.complete if data.unreadable is None else labels.complete | data.unreadable
    return np.flatnonzero(~closed)


def _tested(coverage: Coverage, sample: Sample, classes: np.ndarray) -> Coverage:
    """Return `coverage` with a forest and its cut, if the sample shows a region with no labels."""
    if (scores := sample.held_out_scores()) is None:
        return coverage
    # The rows of one group score alike, so each counts once in a class.
    once = first_in_group_and_class(sample.groups[: len(classes)], classes)
    compared = scores[once], classes[once], scores[~sample.labelled]
    coverage = replace(coverage, evidence=sample.best_odds(scores)[1])
    if (found := unexplained_below(*compared, sample.seed)) is None:
        return coverage
    resemblance, (cut, doubtful) = sample.fit(np.ones(len(scores), bool)), found
    return replace(coverage, resemblance=resemblance, cut=cut, doubtful=doubtful)


def _table_width(data: Dataset) -> int:
    return sum(map(len, table_columns(data)))


def _ranges(cells: np.ndarray) -> np.ndarray | None:
    """Return each column's covered range, or None for an embedding, where no column tells."""
    if is_signal(cells):
        return None
    low, high = cells.min(axis=0), cells.max(axis=0)
    margin = np.where(high > low, _BEYOND * (high - low), np.inf)
    return np.array([low - margin, high + margin], np.float32)


def _differing_columns(
    sample: Sample, uncovered: np.ndarray, data: Dataset
) -> tuple[list[Bundle], bool]:
    """Name the columns in which most uncovered rows lie outside the labelled rows' usual range.

    The flag says that a column of whole numbers, such as a branch or a day, explains most of them.
    """
    cells = sample.cells[:, : _table_width(data)]
    if not (outside := cells[uncovered]).size:
        return [], False
    low, high = np.quantile(cells[sample.labelled], [0.01, 0.99], axis=0, method="nearest")
    shares = ((outside < low) | (outside > high)).mean(axis=0)
    found = []
    for column in np.argsort(-shares, kind="stable")[:_MOST_NAMED].tolist():
        if shares[column] >= max(_LEAST_EXPLAINED, shares.max() / 2):
            name, lowest = data.featuriser.describe(column, float(low[column]))
            highest = data.featuriser.describe(column, float(high[column]))[1]
            found.append(
                {"column": name, "low": lowest, "high": highest, "share": float(shares[column])}
            )
    whole = (np.diff(cells, axis=0) % 1 == 0).all(axis=0)
    return found, bool((whole & (shares >= _DECISIVE)).any())
