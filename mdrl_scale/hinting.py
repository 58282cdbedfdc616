"""The hints step: gather class names, votes and an LLM's answers, and pick any seeds."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.phrases import check_reads_text, class_phrases, embed_phrases
from mdrl_scale.data.rows import in_span
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.graph.picking import rows_to_label
from mdrl_scale.hints.evidence import Sources
from mdrl_scale.hints.hints import Hints, sample_points
from mdrl_scale.hints.odds import Odds
from mdrl_scale.hints.screening import names_agree, precisions, screened
from mdrl_scale.hints.seeds import with_seeds, with_stand_ins
from mdrl_scale.labels.class_list import MOST_HINTED_CLASSES, ClassList
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.votes import Votes
from mdrl_scale.llm import ask_llm, check_llm
from mdrl_scale.predictions import Assessment
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import selection_rows
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.targets import Scores
from mdrl_scale.text import listed
from mdrl_scale.trust.correction import no_surer_than

_MOST_LABELS = 20  # of the class with the fewest, for names that the user did not list to be tried
_MOST_CONFUSIONS = 50_000_000  # different votes times classes
_SEED_CONFIDENCE = 0.75


@dataclass(frozen=True)
class Hinted:
    data: Dataset  # with an LLM's votes
    features: FeatureSet  # with the hints, if any teach
    labels: Labels  # with seeds, so that every class has some
    sources: Sources | None
    llm: Bundle | None


def check_hints(data: Dataset, config: Config, job: Job) -> None:
    """A collective: refuse at once hints that are too large, or that could not teach."""
    width, has_votes = data.labels.target.width, bool(data.votes or config.llm.url)
    has_labels = data.labels.labelled.any()
    if width > MOST_HINTED_CLASSES and (has_votes or not has_labels):
        raise InputError(
            f"Class names and weak labels serve up to {MOST_HINTED_CLASSES:,} classes, and there "
            f"are {width:,}. Merge some, or give only true labels."
        )
    if data.votes and np.count_nonzero(data.votes.coverage) * width > _MOST_CONFUSIONS:
        raise InputError(
            f"{len(data.votes.sources):,} weak sources are too many for {width:,} classes. Merge "
            "them into fewer columns of data.weak."
        )
    check_llm(data, config, job)
    if not (has_labels or has_votes):
        check_reads_text(data, config, job)


def gather_hints(
    data: Dataset, features: FeatureSet, labels: Labels, config: Config, job: Job
) -> Hinted:
    """A collective: find the hints that teach, and what they say of the classes with no label."""
    gatherer = _Gatherer(data, features, labels, config, job)
    data, llm = ask_llm(data, gatherer.rows_to_ask, config, job)
    hints, sources, seeded = None, None, labels
    if data.votes is not None or gatherer.names:
        with job.clock.measure("hints"):
            hints, sources, seeded = gatherer.screen(data.votes)
    if not seeded.labelled.any():
        raise InputError(
            "There is nothing to learn from: no label outside the audit, no vote, and no class "
            "whose name or description the backbone can read. Describe each class in words in "
            "data.classes, or label a few rows: task=suggest picks them."
        )
    seeded = with_stand_ins(seeded, features.left_out)
    _warn_of_stand_ins(seeded, job)
    if seeded.seeded.any():
        seeded = seeded.refitted(config.class_shares)
    return Hinted(data, replace(features, hints=hints), seeded, sources, llm)


def cap_seeds(found: Assessment, seeds: np.ndarray, labels: Labels, ranks: Ranks) -> None:
    """Cap their confidence in place, where members that they taught only echo them."""
    if labels.labelled.any() and labels.target.encoding.one_hot:
        local = ranks.local_rows(len(labels))
        own = seeds[in_span(seeds, local)] - local.start
        found.scores.rewrite(own, partial(no_surer_than, most=_SEED_CONFIDENCE))


class _Gatherer:
    """Finds the names that may teach, and puts them beside any votes on a sample of the rows."""

    def __init__(
        self, data: Dataset, features: FeatureSet, labels: Labels, config: Config, job: Job
    ) -> None:
        self.data, self.features, self.labels = data, features, labels
        self.config, self.job, self.listed = config, job, data.class_list is not None
        self._sampled: Hints | None = None
        self.names = self._names()

    def rows_to_ask(self, data: Dataset, closed: np.ndarray, count: int) -> np.ndarray:
        """A collective: pick rows around which the label model is in doubt, but none `closed`."""
        hints, rows = self._hints(data.votes, with_rare=False), closed[:0]
        if self.job.ranks.first:
            doubt = np.ones(len(hints.rows))
            if hints.votes or self.names or self.labels.labelled.any():
                odds = Odds(self.labels.target.encoding.one_hot)
                found = odds.probabilities(screened(hints, self.labels, self.listed)[1].logits)
                doubt -= self.labels.target.decision.likeliest(Scores.dense(found))[1]
            settled = self.labels.labelled[hints.rows] | np.isin(hints.rows, closed)
            rows = hints.rows[rows_to_label(hints.points.near, doubt, settled, count)]
        return self.job.ranks.agreed(rows)

    def screen(self, votes: Votes | None) -> tuple[Hints | None, Sources | None, Labels]:
        """A collective: return the hints that teach, what was found of the sources, and seeds."""
        ranks, labels = self.job.ranks, self.labels
        hints = self._hints(votes, with_rare=True)
        if not (hints.votes or self.names):
            none = np.full(len(hints.counted), np.nan)
            return None, Sources(None, none, np.isnan(none)), labels
        found = self._screen(hints) if ranks.first else ()
        coverage, by_names, confusions, precision, seeds, values = ranks.agreed(found)
        kept = replace(hints, coverage=coverage).counted
        sources = Sources(confusions, precision, kept | np.isnan(precision)) if votes else None
        if not (by_names or kept.any()):
            return None, sources, labels
        hints = replace(
            hints,
            similarities=hints.similarities if by_names else None,
            votes=hints.votes if kept.any() else None,
            coverage=coverage,
            confusions=confusions,
        )
        return hints, sources, labels.add(seeds, values, Source.SEED)

    def _screen(self, all_hints: Hints) -> tuple:
        labels, (hints, beliefs) = self.labels, screened(all_hints, self.labels, self.listed)
        precision = np.full(len(hints.counted), np.nan)
        if all_hints.votes:
            precision = precisions(all_hints.votes, all_hints.coverage, beliefs)
        by_names = hints.similarities is not None
        seeded = with_seeds(labels, hints, beliefs.probabilities) if hints.taught.any() else labels
        seeds = np.flatnonzero(seeded.seeded)
        return hints.coverage, by_names, beliefs.confusions, precision, seeds, seeded.values[seeds]

    @cached_property
    def _random_rows(self) -> np.ndarray:
        left_out, seed = self.features.left_out, self.job.seed
        return selection_rows(self.labels, None, left_out, self.config, seed)[0]

    def _hints(self, votes: Votes | None, with_rare: bool) -> Hints:
        """Return all the hints on a sample. What no vote shapes is kept for the next call."""
        rows, take = self._random_rows, None
        if votes and with_rare:
            count = len(rows) + len(self.features.left_out)
            voted, take = votes.beside(count, self.job.seed)
            rows = np.union1d(rows, np.setdiff1d(voted, self.features.left_out))
        if self._sampled is None or not np.array_equal(self._sampled.rows, rows):
            width = self.labels.target.width
            points, key = sample_points(self.features, rows, width, self.config.embed)
            similarities = self._similarities(self.names, rows) if self.names else None
            keys = key, content_key(self.names)
            self._sampled = Hints(rows, points, similarities, None, np.empty(0), *keys)
        if votes is None:
            return self._sampled
        own, coverage = take(rows) if take else votes.take(rows), votes.coverage
        return replace(self._sampled, votes=own if coverage.any() else None, coverage=coverage)

    def _names(self) -> dict[str, np.ndarray]:
        """A collective: return, by column, the vectors of the class names, if they may teach."""
        data, labels, config, target = self.data, self.labels, self.config, self.labels.target
        unlisted = ClassList(list(map(str, target.classes)), [""] * len(target.classes))
        classes = data.class_list or unlisted
        columns = [one.name for one in data.content if self.listed or one.kind == "text"]
        if not (classes.can_teach and (self.listed or self._tries_unlisted_names)):
            return {}
        found = {}
        for column in columns:
            phrases = class_phrases(data, column, classes.names, classes.descriptions)
            if (vectors := embed_phrases(data, column, phrases, config, self.job)) is not None:
                found[column] = vectors
        if self.listed or not (found and labels.labelled.any()):
            return found
        rows = self._random_rows[labels.labelled[self._random_rows]]
        agree = names_agree(self._similarities(found, rows), labels.values[rows])
        return found if self.job.ranks.agreed(agree) else {}

    @property
    def _tries_unlisted_names(self) -> bool:
        config, target = self.config, self.labels.target
        wanted = config.backbone.class_names and config.propagate.name == "auto"
        if not (wanted and "class_names" in target.steps):
            return False
        return self.labels.counts.min() <= _MOST_LABELS

    def _similarities(self, names: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Return the rows' similarities to the names, with the same say for each column."""
        total = np.zeros((len(rows), self.labels.target.width), np.float32)
        for column, phrases in names.items():
            vectors = self.data.vectors[column][0]
            own = (vectors[rows] @ phrases.T) * ~vectors.unreadable[rows, None]
            total += own / max(own.std(axis=1).mean(), 1e-12)
        return total


def _warn_of_stand_ins(labels: Labels, job: Job) -> None:
    if len(rows := labels.rows_from(Source.STAND_IN)):
        names = listed([str(name) for name in labels.target.classes[labels.values[rows]]])
        job.warn(
            f"No label, vote or name tells which rows are {names}, so no row is given that class.",
            "Label a few rows of each class.",
        )
