"""Carry what was learnt on a draw to all rows, through a student that reads raw text."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from mdrl_scale.backbone.cells import Cell
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import objects
from mdrl_scale.data.content.embed import content_featuriser, warn_of_lost_rows
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.data.rows import draw_among, in_span
from mdrl_scale.embed.feature_set import Scalings
from mdrl_scale.labels.screening.screen import Screening
from mdrl_scale.large_text.draw import Draw
from mdrl_scale.large_text.features import PartlyEmbedded
from mdrl_scale.learning import Learning
from mdrl_scale.model import Model
from mdrl_scale.model.extend import assess_in_pieces, cover_near_rows
from mdrl_scale.model.text_student import TextStudent
from mdrl_scale.predictions import UNREACHED, Assessment
from mdrl_scale.runtime.job import Job
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle, content_key

_TEACHING_ROWS = 100_000
_PIECE_ROWS = 200_000


def extend_to_all(
    learnt: Learning, draw: Draw, data: Dataset, config: Config, job: Job
) -> Learning:
    """A collective: return the learning of all of `data`, in its own numbers of rows."""
    # An audit must judge what rows outside the draw get, unless its own fell into it by chance.
    kept = np.ones(len(draw.rows), bool)
    kept[learnt.screening.audited[learnt.screening.audited >= draw.random]] = False
    featuriser = learnt.data.featuriser.ready(job.device, config.trainer.mixed_precision)
    model = replace(learnt.model, featuriser=featuriser)
    key = learnt.fit.key, model.novelty.scores, model.coverage.state(), kept
    student = _teach(learnt, model, np.flatnonzero(kept), key, config, job)
    model = replace(model, text_student=student)

    local = job.ranks.local_rows(len(data))
    own = np.flatnonzero(kept & in_span(draw.rows, local))
    own = own[np.argsort(draw.rows[own])]
    known = learnt.found.gather(own, len(draw.rows), job.ranks)
    content = [one.borrowing(np.r_[local], job, whole_pass=True) for one in data.content]
    the_pass = _Pass(model, replace(data, content=content), draw.rows[own], known, local.stop)
    of_pass = content_key(key, data.key, student and student.state())
    found = assess_in_pieces(the_pass, local, _PIECE_ROWS, of_pass, model.target, job)

    lost, partly_read = map(job.ranks.concatenate, (found.unreadable, found.partly_read))
    lost[draw.rows] = partly_read[draw.rows] = False  # those have had their warning
    ids = [data.ids_of(np.flatnonzero(mask)).to_pylist() for mask in (lost, partly_read)]
    has_warned = (learnt.data.unreadable | learnt.data.partly_read).any()
    warn_of_lost_rows(ids[0], ids[1], job, "more rows" if has_warned else "rows")
    lost[draw.rows] = learnt.data.unreadable
    features = PartlyEmbedded(data, replace(learnt.data, featuriser=featuriser), draw.rows)
    data = replace(
        data,
        features=features,
        featuriser=featuriser,
        notes=learnt.data.notes,
        unreadable=lost,
        embedded=np.sort(draw.rows),
        votes=draw.all_votes(data, learnt.data),
    )
    learnt = replace(learnt, data=data, model=model, found=found)
    return _renumbered(learnt, draw.rows, features)


def _teach(
    learnt: Learning, model: Model, rows: np.ndarray, key: object, config: Config, job: Job
) -> TextStudent | None:
    """A collective: teach the student on these rows of the draw, if the texts have n-grams."""
    data, featuriser = learnt.data, content_featuriser(model.featuriser)
    if not all(part.ngrams for part in featuriser.parts):
        return None

    def teach(job: Job) -> Bundle:
        some = draw_among(rows, _TEACHING_ROWS, job.seed)
        table = data.features[some][:, : featuriser.table_width]
        lexical = featuriser.lexical(table, [one.take(some) for one in data.content])
        found = learnt.found.gather(some, len(data), job.ranks)
        doubted = (found.sources == UNREACHED) | found.unreadable | found.partly_read
        doubted |= ~found.covered | (found.novelty > model.novelty.cut)
        scalings = Scalings(lexical.features, "", job.alone(), data.tails, lexical.spans)
        tokens = featuriser.token_table
        student = TextStudent.fit(
            lexical, scalings, tokens, found, doubted, model.target, config, job
        )
        return job.ranks.agreed(student.state())

    return TextStudent.from_state(job.stage("distil", ("text", key), teach))


class _Pass:
    """Assesses runs of this rank's rows. Those of the draw keep the assessment that they have."""

    def __init__(
        self, model: Model, data: Dataset, drawn: np.ndarray, known: Assessment, end: int
    ) -> None:
        self.model, self.data, self.drawn, self.known, self.end = model, data, drawn, known, end
        self._streams: list[Iterator[Cell]] = []
        self._next_row = -1

    def __call__(self, span: slice, job: Job) -> Iterator[Assessment]:
        if span.start != self._next_row:  # a stream cannot seek, so it serves run after run
            rows = np.arange(span.start, self.end)
            self._streams = [one.stream(rows) for one in self.data.content]
        self._next_row, step = span.stop, MODALITIES["text"].rows_at_once
        for start in range(span.start, span.stop, step):
            yield self._assess(slice(start, min(start + step, span.stop)), job)

    def _assess(self, span: slice, job: Job) -> Assessment:
        cells = [objects(list(islice(one, span.stop - span.start))) for one in self._streams]
        places = np.flatnonzero(in_span(self.drawn, span))
        others = np.ones(span.stop - span.start, bool)
        others[self.drawn[places] - span.start] = False
        rows = (
            content_featuriser(self.model.featuriser)
            .unembedded(self.data.features[span], cells)
            .take(others)
        )
        found = self.model.assess_all(rows, job, keep="best")
        cover_near_rows(found, self.model)
        return Assessment.interleaved(others, found, self.known.take(places))


def _renumbered(learnt: Learning, rows: np.ndarray, features: PartlyEmbedded) -> Learning:
    """Replace each place in the draw by the number of its row among all."""
    plan, fit, own, given = learnt.plan, learnt.fit, learnt.screening, learnt.data.labels
    audited, copies, originals, wild = (
        rows[one] for one in (own.audited, own.copies, own.originals, own.wild)
    )
    teaching = replace(given, target=own.teaching.target)
    teaching = teaching.hide(np.concatenate([audited, copies, wild]))
    stages = fit.all_rows
    all_rows = Stages(features.feature_set(stages.features), teaching, stages.config, stages.job)
    all_rows.adopt(stages.networks)
    all_rows.column_weights.update(fit.stages.column_weights)
    return replace(
        learnt,
        screening=Screening(teaching, np.sort(audited), copies, originals, wild),
        plan=replace(
            plan,
            held_out=replace(plan.held_out, rows=rows[plan.held_out.rows]),
            left_out=rows[plan.left_out],
            graph_rows=int(np.count_nonzero(~fit.given.labelled)),
        ),
        seeds=rows[learnt.seeds],
        fit=replace(fit, rows=rows[fit.rows], all_rows=all_rows),
        held_out=replace(learnt.held_out, rows=rows[learnt.held_out.rows]),
    )
