"""Draw the rows that the backbone embeds and the job learns from."""

from dataclasses import dataclass, fields, replace

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.released import has_released_vectors
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.votes import Votes
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.graph_rows import ROWS_A_CLASS
from mdrl_scale.select.ngrams import uses_ngrams
from mdrl_scale.store import content_key

_SHARE = 1 / 8  # of the rows, between the effort's sample and its graphs
_UNSURE_SHARE = 1 / 3  # of the other rows, that a student usually leaves to the backbone


@dataclass(frozen=True)
class Draw:
    """Some rows as a data set of their own.

    The random ones come first, and do not depend on the labels. So the next run, which has more
    answers, finds their vectors in the cache.
    """

    rows: np.ndarray  # their numbers among all rows
    random: int  # the number of rows that were drawn at random. The others have a label or a vote
    data: Dataset

    @classmethod
    def of(cls, data: Dataset, config: Config, job: Job) -> "Draw | None":
        """A collective: return the draw, or None if the backbone is to embed all rows."""
        only_text = {one.kind for one in data.content} == {"text"} and data.edges is None
        wanted = config.backbone.student and uses_ngrams(config) and not config.export
        chooses = config.graph_rows or (config.graph.name == "auto" and config.rounds is None)
        if data.vectors or not (only_text and wanted and chooses) or has_released_vectors(job):
            return None
        effort = EFFORTS[config.effort]
        size = int(np.clip(_SHARE * len(data), effort.sample, effort.graph_rows))
        size = config.graph_rows or max(size, ROWS_A_CLASS * data.labels.target.width)
        random = draw_rows(len(data), size, job.seed)
        voted, take_votes = data.votes.beside(size, job.seed) if data.votes else (random[:0], None)
        wanted_rows = np.union1d(np.flatnonzero(data.labels.labelled), voted)
        rows = np.append(random, np.setdiff1d(wanted_rows, random))
        # Copies of a text are embedded once anyway, which may already be less work.
        distinct = max(len(np.unique(one.hashes)) for one in data.content)
        if distinct <= max(2 * len(rows), len(rows) + _UNSURE_SHARE * len(data)):
            return None
        drawn = replace(
            data,
            features=data.features[rows],
            labels=data.labels.take(rows),
            answers=_among(data.answers, rows),
            key=content_key(data.key, rows),
            ids=data.ids_of(rows),
            truth=None,
            content=[one.borrowing(rows, job).sample(rows) for one in data.content],
            votes=take_votes and take_votes(rows),
        )
        return cls(rows, len(random), drawn)

    def all_votes(self, whole: Dataset, learnt: Dataset) -> Votes | None:
        """Return the votes on all rows, with those of any source that was asked about the draw."""
        own = [whole.votes] if whole.votes else []
        if learnt.votes is None or (own and learnt.votes.sources == own[0].sources):
            return whole.votes
        rows = learnt.votes.cast[:, [-1]].nonzero()[0]
        named = learnt.votes.named[rows][:, -learnt.votes.width :]
        return Votes.joined(
            [*own, Votes.of(learnt.votes.sources[-1], self.rows[rows], named, len(whole))]
        )


def _among(answers: Answers, rows: np.ndarray) -> Answers:
    """Return the answers about these rows, by their places among them."""
    values = {field.name: getattr(answers, field.name) for field in fields(answers)}
    lists = {name: one for name, one in values.items() if isinstance(one, np.ndarray)}
    places: dict = {name: np.flatnonzero(np.isin(rows, one)) for name, one in lists.items()}
    return replace(answers, **places, conflicts={}, unlisted={})  # those are judged on all rows
