"""Decide, before anything is fitted, which given labels teach and which rows must share a fold."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.dataset import table_columns
from mdrl_scale.data.rows import Rows, draw_among
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.scaling import is_signal
from mdrl_scale.embed.space import ScaledRows
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import FEWEST_AUDITED, Answers
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.screening.copies import copy_sets, equal_rows, first_connected
from mdrl_scale.labels.screening.joins import joined_rows
from mdrl_scale.labels.screening.wild import PILE, wild_values
from mdrl_scale.runtime.job import Job

# Among more labels than this, the sample that is cross-validated holds next to no pair of copies.
_MOST_ROWS = 200_000
_MOST_FEATURES = 500  # in which a join is sought
_AGREEING = 0.9  # the share of a join's copies that must have their original's label
_PROBED_ROWS = 2000
_RECURRING = 2  # varied wild values in an audit, from which they are a real tail
_OTHERS_A_LABEL, _MOST_OTHERS = 20, 100_000


@dataclass(frozen=True)
class Screening:
    """The labels that teach, and the rows that keep their label in the result but do not teach."""

    teaching: Labels  # its groups also join the copies whose labels differ
    audited: np.ndarray  # they were drawn at random, and judge the result
    copies: np.ndarray  # they repeat another row and its label
    originals: np.ndarray  # that other row, for each copy
    wild: np.ndarray  # their value is almost surely a slip

    @property
    def rows(self) -> np.ndarray:
        """The rows of the copies and of the wild values."""
        return np.union1d(self.copies, self.wild)

    def skipping_wild(self, answers: Answers) -> Answers:
        """Count an audit answer that is a slip as skipped, since it says no more than a blank."""
        slips = np.intersect1d(answers.audit, self.wild)
        audit, skipped = np.setdiff1d(answers.audit, slips), np.union1d(answers.skipped, slips)
        return replace(answers, audit=audit, skipped=skipped)


def screen_labels(data: Dataset, features: FeatureSet, config: Config, job: Job) -> Screening:
    """A collective: set the audit aside, and find the copies and the wild values."""
    given, audit = data.labels, data.answers.audit
    proves = len(audit) >= FEWEST_AUDITED and config.accept.guarantee
    # Its name can teach a class whose only labels are the audit's. Votes may yet prove useless.
    named = bool(data.content and data.class_list and data.class_list.can_teach)
    audited = (audit if named else given.can_spare(audit)) if proves else audit[:0]
    _check_groups(given.hide(audited))
    scaled = ScaledRows(features.rows, features.scalings.of(features.raw_space(config.embed)))
    with job.clock.measure("screen"):
        found = _screen(data, scaled, audited, job.alone()) if job.ranks.first else ()
        copies, originals, wild, groups = job.ranks.agreed(found)
    teaching = replace(given, groups=groups).hide(np.concatenate([audited, copies, wild]))
    return Screening(teaching.refitted(config.class_shares), audited, copies, originals, wild)


def _screen(data: Dataset, points: Rows, audited: np.ndarray, job: Job) -> tuple:
    """Return the copies, their originals, the wild values and each row's group."""
    given = data.labels
    # An audit's rows were drawn at random, so whatever they repeat is natural. A review picks rows
    # that lie close together, and their answers never judge.
    judges = given.hide(np.union1d(audited, given.rows_from(Source.ANSWER)))
    if not judges.labelled.any():  # names or votes led to the first review
        return audited[:0], audited[:0], audited[:0], given.groups
    rows = draw_among(np.flatnonzero(judges.labelled), _MOST_ROWS, job.seed)
    count = min(_OTHERS_A_LABEL * len(rows), _MOST_OTHERS)
    compared = np.append(rows, draw_among(np.flatnonzero(~given.labelled), count, job.seed))
    labelled, unlabelled = np.split(points[compared], [len(rows)])
    labels, places = given.take(rows), np.arange(len(rows))
    sets = copy_sets(labelled, labels.values, unlabelled, job)
    sets = _with_joins(sets, data, labels, compared, job.seed)
    # In a given graph a copy has edges of its own, along which its label must spread.
    originals = places if data.edges is not None else _originals(sets, labels)
    copied = originals != places

    wild = rows[:0]
    if "wild_values" in given.target.steps:
        wild = _wild_rows(given.hide(rows[copied]), points, data.answers, job.seed)
    groups = _groups(given.groups, len(given), rows[~copied], rows[sets[~copied]])
    return rows[copied], rows[originals[copied]], wild, groups


def _wild_rows(labels: Labels, points: Rows, answers: Answers, seed: int) -> np.ndarray:
    """Return the rows whose value is a gross outlier, unless the answers vouch for it."""
    labelled = np.flatnonzero(labels.labelled)
    parts = np.array_split(labelled, 1 + len(labelled) // _MOST_ROWS)
    found = [part[wild_values(points[part], labels.values[part], seed)] for part in parts]
    wild = np.setdiff1d(np.concatenate(found), answers.repeated)
    # Varied values that a random audit meets again are a real tail. A repeated one is a code.
    _, places, counts = np.unique(labels.values[wild], return_inverse=True, return_counts=True)
    varied = wild[counts[places] < PILE]
    recurs = np.isin(varied, answers.at_random).sum() >= _RECURRING
    return np.setdiff1d(wild, varied) if recurs else wild


def _with_joins(
    sets: np.ndarray, data: Dataset, labels: Labels, rows: np.ndarray, seed: int
) -> np.ndarray:
    """Add the copies that a join made. `rows` has the labelled rows, and then unlabelled ones."""
    columns = table_columns(data)
    if data.content or len(columns) < 3 or sum(map(len, columns)) > _MOST_FEATURES:
        return sets
    if is_signal(data.features[rows[:_PROBED_ROWS]]):  # a few columns hardly move such a row
        return sets
    cells, own = data.features[rows], np.arange(len(sets))
    codes = np.column_stack([equal_rows(cells[:, column]) for column in columns])
    firsts = np.unique(sets)
    found = firsts[joined_rows(codes[firsts], codes[len(sets) :], seed)]
    copied = found != firsts
    # A label belongs to the row that was joined, so all its copies have the same one.
    agree = labels.take(firsts[copied]).right(labels.values[found[copied]])
    if not copied.any() or agree.mean() < _AGREEING:
        return sets
    return first_connected(len(sets), [(own, sets), (firsts, found)])


def _originals(sets: np.ndarray, labels: Labels) -> np.ndarray:
    """Return, for each row, the first of its set of copies whose label agrees with its own."""
    originals, left = np.arange(len(sets)), np.arange(len(sets))
    while len(left):
        _, first, places = np.unique(sets[left], return_index=True, return_inverse=True)
        leaders = left[first][places]
        agrees = labels.take(left).right(labels.values[leaders]) | (leaders == left)
        originals[left[agrees]], left = leaders[agrees], left[~agrees]
    return originals


def _groups(
    named: np.ndarray | None, count: int, rows: np.ndarray, copied: np.ndarray
) -> np.ndarray | None:
    """Join the user's groups with the copies that still teach, since their labels differ."""
    links = [(rows[rows != copied], copied[rows != copied])]
    if named is None:
        return first_connected(count, links) if len(links[0][0]) else None
    members = np.flatnonzero(named >= 0)
    _, first, places = np.unique(named[members], return_index=True, return_inverse=True)
    return first_connected(count, [*links, (members, members[first][places])])


def _check_groups(labels: Labels) -> None:
    if labels.groups is None:
        return
    own = labels.groups[labels.labelled]
    if len(own) and own.min() == own.max() >= 0:
        raise InputError(
            "All labelled rows are of one group, so no label can be held out to judge the result. "
            "Label rows of other groups too, or leave data.group (in Python, `groups`) out."
        )
