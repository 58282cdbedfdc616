"""`task=predict`: label new rows with a saved model, each rank its own share, block by block."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.data.faults import gather_or_raise
from mdrl_scale.data.formats.files import listed
from mdrl_scale.data.rows import blocks
from mdrl_scale.load import read_new_rows
from mdrl_scale.model import Model
from mdrl_scale.model.finalise import PREDICTED, UNREACHED
from mdrl_scale.model.flags import Flags, Found
from mdrl_scale.output.results import write_results
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Regression, Scores
from mdrl_scale.tasks.writing import prediction_table, score_table
from mdrl_scale.trust.novelty import USUAL_SHARE

_RISE, _BY_CHANCE = 2, 0.01  # of the share of unknown rows, that is worth a warning


def run(config: Config, job: Job) -> Outcome:
    with job.clock.measure("read"):
        model = load_model(config, job)
        new_rows = read_new_rows(config.data, model.featuriser, job.ranks)
    target, counts, flagged = model.target, np.zeros(3, np.int64), np.zeros(3, np.int64)
    threshold = model.threshold(config.accept.precision)
    unreadable: list[pa.Array] = []  # their ids
    too_long: list[pa.Array] = []
    # Shares differ in their number of blocks, so nothing done to a block may be a collective.
    local = replace(job, ranks=Ranks(), logs_warnings=job.logs_warnings and job.ranks.first)

    def labelled(ids: pa.Array, features: np.ndarray) -> tuple[pa.Table, pa.Table]:
        assessed = model.assess(features, local)
        if assessed.unreadable.any():
            unreadable.append(ids.filter(pa.array(assessed.unreadable)))
        if (cut := model.too_long(features)).any():
            too_long.append(ids.filter(pa.array(cut)))
        sources = np.where(assessed.unreached, UNREACHED, PREDICTED)
        counts[:] += np.bincount(sources, minlength=3)
        scores = Scores(assessed.probabilities, target.width)
        values, confidence = target.decide(scores)
        found = Found(scores, sources, assessed.novelty, assessed.covered, cut)
        standing = found.standing(confidence, model.novelty.cut, model.coverage)
        flags = Flags.of(found, standing, model.novelty.cut, threshold)
        flagged[:] += flags.accept.sum(), flags.unknown.sum(), flags.covered.sum()
        more = {"far": assessed.far, **flags.columns(target.bounds(scores, values))}
        table = prediction_table(ids, target, values, confidence, sources, **more)
        return table, score_table(ids, target, scores)

    def results() -> Iterator[tuple[pa.Table, pa.Table]]:
        for ids, features in new_rows:
            for span in blocks(slice(0, features.shape[0]), target.width):
                local.stop_if_asked()
                yield labelled(ids[span], features[span])
                advance(span.stop - span.start)

    folder, also_csv = Path(config.output), new_rows.from_text
    with job.clock.measure("predict"), job.watcher.progress("predict", None) as advance:
        files = write_results(folder, results(), job.ranks, also_csv=also_csv, parts=config.parts)
    total = job.ranks.sum(counts)
    if lost := _all_ids(unreadable, job):
        job.warn(
            f"{len(lost):,} rows have a text or image that cannot be read. By id: {listed(lost)}.",
            "They get low confidence, as `unreached`. Mend them, or leave them out.",
        )
    if long := _all_ids(too_long, job):
        job.warn(
            f"Only the start of the text was read in {len(long):,} rows, which are not accepted. "
            f"By id: {listed(long)}.",
            "To read on, make the model again with a higher backbone.max_tokens.",
        )
    if strange := total[UNREACHED] - len(lost):
        job.warn(
            f"{strange:,} rows lie far from all that the model saw (column `far`).",
            "Check their units, or add them to the data and label some of them.",
        )
    (accepted, unknown, covered), rows = job.ranks.sum(flagged).tolist(), int(total.sum())
    usual = max(model.about.get("unknown_rows_share", 0), 1 - USUAL_SHARE)
    if unknown > strange and bdtrc(unknown - 1, rows, min(_RISE * usual, 1)) < _BY_CHANCE:
        what = "may belong to no class that" if target.has_classes else "are unlike those that"
        job.warn(
            f"{unknown:,} rows ({unknown / rows:.1%}) {what} the model knows "
            f"(column `unknown`). In its own run, about {usual:.0%} did.",
            "Add these rows to the data and run again: review.csv then asks about them.",
        )
    kind = {} if target.has_classes else {"target": target.name}
    return Outcome(
        {
            "data": {"rows": rows, "features": model.featuriser.width, **kind},
            "sources": {"predicted": int(total[PREDICTED]), "unreached": int(total[UNREACHED])},
            "unknown": {"rows": unknown},
            "label_coverage": {"share": covered / rows, "columns": model.coverage.columns},
            # The audit was of the run's own rows, and new ones may differ.
            "accept": {
                **vars(replace(threshold, guaranteed=False)),
                "rows": accepted,
                "share": accepted / rows,
            },
            **({"tolerance": target.tolerance} if isinstance(target, Regression) else {}),
            "files": files,
        }
    )


def _all_ids(own: list[pa.Array], job: Job) -> list:
    """A collective: return the ids that the ranks have collected, as one list."""
    return [name for part in job.ranks.gather(own) for ids in part for name in ids.to_pylist()]


def load_model(config: Config, job: Job) -> Model:
    """A collective."""

    def warn(message: str, advice: str) -> None:
        job.warn(message, advice)
        job.ranks.barrier()  # only the first rank prints, and none may import before it has

    model = Model.load(Path(str(config.model)).expanduser(), config.trust_code, warn)
    model = model.deciding(config.objective, config.costs)

    def ready() -> Model:
        return model.moved(config.backbone).ready(job.device, config.trainer.mixed_precision)

    gather_or_raise(lambda: job.ranks.first and bool(ready()), job.ranks)  # it alone downloads
    return ready()
