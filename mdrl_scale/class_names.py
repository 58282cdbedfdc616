"""A class's name describes it: the text that is most like the name teaches that class.

The name itself is no row to learn from, as it does not read like the texts around it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import bdtrc

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content, Values, objects
from mdrl_scale.data.content.embed import backbone_of
from mdrl_scale.data.content.vectors import embed_column
from mdrl_scale.data.rows import in_span
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import selection_rows
from mdrl_scale.targets import Scores
from mdrl_scale.trust.correction import no_surer_than

_MOST_LABELS = 20  # of a class, beyond which one more row teaches nothing
_MOST_CLASSES = 2000  # a similarity is held for each class and row of the sample
_LEAST_KAPPA, _BY_CHANCE = 0.3, 1e-3
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class NamedRows:
    """Unlabelled rows that teach the class whose name they are most like."""

    rows: np.ndarray
    classes: np.ndarray
    precision: float = 1.0  # how often that rule is right, by the labelled rows

    def doubt(self, scores: Scores, local: slice) -> None:
        """Cap their confidence in place, since the model only echoes the label that they taught."""
        own = self.rows[in_span(self.rows, local)] - local.start
        scores.rewrite(own, partial(no_surer_than, most=self.precision))


def named_rows(
    data: Dataset, left_out: np.ndarray, labels: Labels, config: Config, job: Job
) -> NamedRows:
    """A collective: find at most one unlabelled row for each class that has few labels."""
    nothing = NamedRows(_NONE, labels.values[:0])
    if "class_names" not in labels.target.steps:
        return nothing
    texts = [one.name for one in data.content if one.kind == "text"]
    names = [str(name).replace("_", " ") for name in labels.target.classes]
    wanted = labels.counts <= _MOST_LABELS
    wanted &= [any(map(str.isalpha, name)) for name in names]
    chooses = config.backbone.class_names and config.propagate.name == "auto"
    if not (texts and chooses and wanted.any()) or len(names) > _MOST_CLASSES:
        return nothing
    cells = Content.scan(Values("class names", "text", objects(names)), job)
    spec, mixed = backbone_of(data, texts[0]), config.trainer.mixed_precision
    name_vectors = embed_column(cells, spec, mixed, job)[:]
    sample = selection_rows(labels, data.edges, left_out, config, job.seed)[0]
    found = []
    for column in texts if job.ranks.first else []:
        vectors = data.vectors[column][0]
        rows = sample[~vectors.unreadable[sample]]
        similarity, y = vectors[rows] @ name_vectors.T, labels.strata[rows]
        places, classes = nearest_to_names(similarity, y)
        kept, precision = wanted[classes], _precision(similarity[y >= 0], y[y >= 0])
        found.append(NamedRows(rows[places[kept]], classes[kept], precision))
    return job.ranks.agreed(max(found, key=lambda one: len(one.rows), default=nothing))


def nearest_to_names(similarity: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return unlabelled rows and their classes, or none if the names do not fit the labels.

    `similarity` has a line for each row and a column for each name. In `y`, -1 is unlabelled.
    """
    labelled, nearest_name = y >= 0, similarity.argmax(axis=1)
    if not _agree(nearest_name[labelled], y[labelled], similarity.shape[1]):
        return _NONE, _NONE
    fits = _describes(similarity[labelled], y[labelled])
    return _most_alike(similarity, np.flatnonzero(~labelled & fits[nearest_name]))


def _most_alike(similarity: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the one of `rows` that is most like each name, and that name's class."""
    rows = rows[np.argsort(-similarity[rows].max(axis=1), kind="stable")]
    classes, first = np.unique(similarity[rows].argmax(axis=1), return_index=True)
    return rows[first], classes


def _precision(similarity: np.ndarray, y: np.ndarray) -> float:
    """Try the rule on labelled rows, and count one hit and one miss beside what it picks."""
    rows, classes = _most_alike(similarity, np.arange(len(y)))
    return float((y[rows] == classes).sum() + 1) / (len(rows) + 2)


def _describes(similarity: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the names clearly nearer to their own rows than to the rest, unlike "other"."""
    own = y[:, None] == np.arange(similarity.shape[1])
    mine, others = np.ma.array(similarity, mask=~own), np.ma.array(similarity, mask=own)
    return (mine.mean(axis=0) > others.mean(axis=0) + others.std(axis=0)).filled(False)


def _agree(guesses: np.ndarray, y: np.ndarray, classes: int) -> bool:
    """Return whether guesses and labels agree well by Cohen's kappa, and beyond chance."""
    if not len(y):
        return False
    guessed, given = np.bincount(guesses, minlength=classes), np.bincount(y, minlength=classes)
    chance = guessed @ given / len(y) ** 2
    hits = int((guesses == y).sum())
    well = hits / len(y) - chance >= _LEAST_KAPPA * (1 - chance)
    return bool(well and bdtrc(hits - 1, len(y), chance) < _BY_CHANCE)
