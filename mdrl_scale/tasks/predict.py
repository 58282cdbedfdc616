"""`task=predict`: label new rows with a saved model, each rank its own share, block by block."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config, DataSettings
from mdrl_scale.data.content.embed import warn_of_lost_rows
from mdrl_scale.data.content.rows import still_unembedded
from mdrl_scale.data.formats.kept import KeptColumns
from mdrl_scale.data.rows import blocks
from mdrl_scale.load import read_new_rows
from mdrl_scale.load.model import load_model
from mdrl_scale.model import Model
from mdrl_scale.output.results import write_results
from mdrl_scale.predictions import Predictions
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.review.files import Review
from mdrl_scale.review.new_rows import DoubtfulRows
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list
from mdrl_scale.trust.novelty import USUAL_SHARE
from mdrl_scale.trust.totals import chance_sums, estimated_totals

_RISE, _BY_CHANCE = 2, 0.01  # of the share of unknown rows, that is worth a warning


def run(config: Config, job: Job) -> Outcome:
    with job.clock.measure("read"):
        model = load_model(config, job)
        new_rows = read_new_rows(config.data, model.featuriser, job.ranks)
        if config.review.new_rows:
            new_rows.check_reviewable(model.featuriser)
        kept = KeptColumns.open(new_rows.source, config.data, new_rows.first, job.ranks)
    doubtful = DoubtfulRows(config.review.rows, new_rows.first, job.seed)
    # Shares differ in their number of blocks, so nothing done to a block may be a collective.
    local = replace(job, ranks=Ranks(), logs_warnings=job.logs_warnings and job.ranks.first)
    tally = _Tally()

    def results() -> Iterator[tuple[pa.Table, pa.Table]]:
        for ids, features in new_rows:
            for span in blocks(slice(0, features.shape[0]), model.target.width):
                local.stop_if_asked()
                rows = still_unembedded(features, span)
                found = model.predict(rows, local)
                tally.add(ids[span], found)
                if config.review.new_rows:
                    doubtful.add(rows, found)
                table = kept.beside(found.table(ids[span], new_rows=True))
                yield table, found.score_table(ids[span])
                advance(len(found))

    folder, also_csv = Path(config.output), new_rows.from_text
    with job.clock.measure("predict"), job.watcher.progress("predict", None) as advance:
        files = write_results(folder, results(), job.ranks, also_csv=also_csv, parts=config.parts)
    tally = _Tally.merged(job.ranks.gather(tally))
    _warn(tally, model, job)
    asked = {}
    if config.review.new_rows:
        with job.clock.measure("review"):
            questions = doubtful.questions(model, job)
            data = new_rows.as_dataset(tally.counts["rows"], model, job)
            review = Review.of(questions, data, _hiding(new_rows.settings, model), job)
            files += review.write(folder, job, config.review.label_studio)
        asked = {"review": dict(Counter(one.reason for one in questions))}
    counts, kind = tally.counts, model.target.display.facts(model.examples.labels).get("target")
    rows, unreached = counts["rows"], counts["far"] + len(tally.unreadable)
    unjudged = model.acceptance is not None and not len(model.acceptance.held_out.right)
    return Outcome(
        {
            "data": {"rows": rows, "features": model.featuriser.width}
            | ({"target": kind} if kind else {}),
            "sources": {"predicted": rows - unreached, "unreached": unreached},
            "unknown": {"rows": counts["unknown"]},
            "label_coverage": {
                "share": counts["covered"] / rows,
                "columns": model.coverage.columns,
            },
            # The audit was of the run's own rows, and new ones may differ.
            "accept": {
                **vars(replace(model.threshold, guaranteed=False)),
                "rows": counts["accept"],
                "share": counts["accept"] / rows,
                **({"judged": False} if unjudged else {}),
            },
            **model.target.decision.facts(),
            **estimated_totals(tally.sums, model.examples.labels),
            **asked,
            "files": files,
        }
    )


def _hiding(settings: DataSettings, model: Model) -> DataSettings:
    """Return the settings with the columns ignored that the model's own review did not show."""
    own = model.about["config"]["data"]
    roles = (own.get(role) for role in ("label", "truth", "ignore", "weak"))
    hidden = [name for names in (settings.ignore, *roles) for name in as_list(names)]
    return replace(settings, ignore=hidden)


class _Tally:
    """How many rows got each flag, and the ids of those that the user should look at."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.sums = np.zeros(())  # for the totals
        self.unreadable: list[object] = []
        self.partly_read: list[object] = []

    def add(self, ids: pa.Array, found: Predictions) -> None:
        self.counts["rows"] += len(found)
        self.sums = self.sums + chance_sums(found, found.unknown)
        for flag in "far", "accept", "unknown", "covered":
            self.counts[flag] += int(np.count_nonzero(getattr(found, flag)))
        self.unreadable += ids.filter(pa.array(found.unreadable)).to_pylist()
        self.partly_read += ids.filter(pa.array(found.partly_read)).to_pylist()

    @classmethod
    def merged(cls, parts: list["_Tally"]) -> "_Tally":
        whole = cls()
        for part in parts:
            whole.counts.update(part.counts)
            whole.sums = whole.sums + part.sums
            whole.unreadable += part.unreadable
            whole.partly_read += part.partly_read
        return whole


def _warn(tally: _Tally, model: Model, job: Job) -> None:
    warn_of_lost_rows(tally.unreadable, tally.partly_read, job)
    rows, far, unknown = (tally.counts[name] for name in ("rows", "far", "unknown"))
    if far:
        job.warn(
            f"{far:,} rows lie far from all that the model saw (column `far`).",
            "Check their units, or add them to the data and label some of them.",
        )
    usual = max(model.about["unknown_rows_share"], 1 - USUAL_SHARE)
    if unknown > far and bdtrc(unknown - 1, rows, min(_RISE * usual, 1)) < _BY_CHANCE:
        job.warn(
            f"{unknown:,} rows ({unknown / rows:.1%}) {model.target.display.unknown_means} "
            f"(column `unknown`). In its own run, about {usual:.0%} did.",
            "Set review.new_rows=true to review them, or add them to the data and run again.",
        )
