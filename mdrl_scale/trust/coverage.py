"""Which rows the labels cover. Cross-validation says nothing of the others.

Labels from one month or one branch leave whole regions of the features without any. A forest learns
to tell labelled rows from the rest, and a row is *covered* unless it lies where labels are several
times scarcer than any shares of the classes could explain.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, to_device
from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among, stored_width
from mdrl_scale.data.table.spans import table_columns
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
_MOST_NAMED, _TELLING, _DECISIVE = 3, 0.25, 0.7  # columns, and shares of the rows that they explain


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


def measure_coverage(
    data: Dataset,
    features: FeatureSet,
    screening: Screening,
    embed: EmbedSettings,
    job: Job,
) -> Coverage:
    """A collective: compare the rows whose labels teach with the unlabelled ones."""

    def measure() -> Coverage:
        judges, others = _compared(data, screening, job.seed)
        labelled = judges.sample_labelled(
            _rows(_LABELLED_ROWS, features), np.random.default_rng(job.seed)
        )
        sample, table = (
            _sample(features, judges, np.sort(labelled), others, embed, job),
            _table_width(data),
        )
        coverage = Coverage(ranges=_ranges(sample.rows[:, :table]) if table else None)
        if len(labelled) < _FEWEST_LABELLED or len(others) < _FEWEST_OTHERS:
            return coverage
        coverage = _tested(coverage, sample, judges.take(np.sort(labelled)).class_numbers)
        if not coverage.is_partial:
            return coverage
        outside = ~coverage.covers(sample.rows, "cpu") & ~sample.labelled
        columns, coded = _differing_columns(sample, outside, data)
        # Among many classes of texts or images, a missing one may lie close to the others.
        plain = coverage.ranges is not None or judges.target.width < _MANY_CLASSES
        cut = plain and (coded or sample.separation(outside) < _CLUSTER)
        return replace(coverage, columns=columns, is_cut=bool(cut))

    with job.clock.measure("coverage"):
        return job.ranks.agreed(measure() if job.ranks.first else Coverage())


def standing_for_all(
    held_out: HeldOut,
    data: Dataset,
    features: FeatureSet,
    screening: Screening,
    embed: EmbedSettings,
    job: Job,
) -> HeldOut:
    """A collective: resample held-out rows that were picked by their features, to be like all.

    A row counts for more where labels are scarce, up to where they no longer cover the rows.
    """
    if not held_out.picked:
        return held_out
    judges, others = _compared(data, screening, job.seed)
    places = np.flatnonzero(judges.labelled[held_out.rows])

    def resampled() -> HeldOut:
        sample = _sample(features, judges, held_out.rows[places], others, embed, job)
        if (scores := sample.held_out_scores()) is None:
            return held_out
        weights = np.exp(-sample.best_odds(scores)[0][: len(places)])
        weights = weights.clip(None, SCARCER * min(np.median(weights), 1))
        marks = (np.arange(len(places)) + 0.5) / len(places) * weights.sum()
        drawn = np.searchsorted(np.cumsum(weights), marks)
        labels = judges.take(held_out.rows[places])
        classes, first = np.unique(labels.strata, return_index=True)
        drawn = np.sort(np.append(drawn, first[~np.isin(classes, labels.strata[drawn])]))
        groups = held_out.rows if held_out.groups is None else held_out.groups
        shares = labels.take(drawn).counts / len(drawn)
        shares = np.where(shares > 0, shares, held_out.shares)  # of a class that is never held out
        return replace(held_out, groups=groups, shares=shares / shares.sum()).take(places[drawn])

    if len(places) < _FEWEST_LABELLED:
        return held_out
    with job.clock.measure("coverage"):
        return job.ranks.agreed(resampled() if job.ranks.first else held_out)


def covered_rows(
    coverage: Coverage, features: FeatureSet, novelty: np.ndarray, job: Job
) -> np.ndarray:
    """A collective: a mask of this rank's local rows that the labels cover."""
    covered = coverage.covers_novelty(novelty)
    if coverage.resemblance is not None:
        covers = partial(coverage.covers, device=job.device)
        covered &= features.measure_local_rows("coverage", covers, bool, job)
    return covered


def open_rows(data: Dataset, labels: Labels) -> np.ndarray:
    """Return the rows that an audit is drawn from: with no label, and fit to be given one."""
    return np.flatnonzero(
        ~(labels.complete | (False if data.unreadable is None else data.unreadable))
    )


def _compared(data: Dataset, screening: Screening, seed: int) -> tuple[Labels, np.ndarray]:
    """Return the labels that stand for their classes, and unlabelled rows to compare them with."""
    labels = screening.teaching
    others = draw_among(open_rows(data, data.labels.hide(screening.audited)), _POOL_ROWS, seed)
    return labels.hide(labels.atypical), others[~labels.take(others).labelled]


def _rows(wanted: int, features: FeatureSet) -> int:
    """Return how many rows to sample: fewer than `wanted`, if they are very wide."""
    affordable = _MOST_VALUES / (_LABELLED_ROWS + _OTHER_ROWS) / stored_width(features.rows)
    return int(wanted * np.clip(affordable, 0.25, 1))


def _sample(
    features: FeatureSet,
    labels: Labels,
    labelled: np.ndarray,
    others: np.ndarray,
    embed: EmbedSettings,
    job: Job,
) -> Sample:
    rows = np.append(labelled, draw_among(others, _rows(_OTHER_ROWS, features), job.seed))
    groups = rows if labels.groups is None else labels.groups[rows]
    scaling = features.scalings.of(features.raw_space(embed))
    return Sample(
        features.rows[rows], np.arange(len(rows)) < len(labelled), groups, scaling, job.seed
    )


def _tested(coverage: Coverage, sample: Sample, classes: np.ndarray) -> Coverage:
    if (scores := sample.held_out_scores()) is None:
        return coverage
    # The rows of one group score alike, so each counts once in a class.
    once = first_in_group_and_class(sample.groups[: len(classes)], classes)
    compared = scores[once], classes[once], scores[~sample.labelled]
    coverage = replace(coverage, evidence=sample.best_odds(scores)[1])
    if (found := unexplained_below(*compared, sample.seed)) is None:
        return coverage
    return replace(
        coverage,
        resemblance=sample.fit(np.ones(len(scores), bool)),
        cut=found[0],
        doubtful=found[1],
    )


def _table_width(data: Dataset) -> int:
    return sum(map(len, table_columns(data)))


def _ranges(cells: np.ndarray) -> np.ndarray | None:
    """Return the values that a new row may have. No single column of an embedding tells that."""
    if is_signal(cells):
        return None
    low, high = cells.min(axis=0), cells.max(axis=0)
    margin = np.where(high > low, _BEYOND * (high - low), np.inf)
    return np.array([low - margin, high + margin], np.float32)


def _differing_columns(
    sample: Sample, uncovered: np.ndarray, data: Dataset
) -> tuple[list[Bundle], bool]:
    """Name the columns in which most uncovered rows lie outside the labelled rows' usual range.

    Also whether one of whole numbers, such as a branch or a day, explains nearly all of them.
    """
    cells = sample.cells[:, : _table_width(data)]
    if not (outside := cells[uncovered]).size:
        return [], False
    low, high = np.quantile(cells[sample.labelled], [0.01, 0.99], axis=0, method="nearest")
    shares = ((outside < low) | (outside > high)).mean(axis=0)
    found = []
    for column in np.argsort(-shares, kind="stable")[:_MOST_NAMED].tolist():
        if shares[column] >= max(_TELLING, shares.max() / 2):
            name, lowest = data.featuriser.describe(column, float(low[column]))
            highest = data.featuriser.describe(column, float(high[column]))[1]
            found.append(
                {"column": name, "low": lowest, "high": highest, "share": float(shares[column])}
            )
    whole = (np.diff(cells, axis=0) % 1 == 0).all(axis=0)
    return found, bool((whole & (shares >= _DECISIVE)).any())
