"""What `metrics.json` says of how the labels were gathered, and what that does to the estimate."""

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.pipeline import Labelling
from mdrl_scale.report.words import counted, labelled_range, printable
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.finalise import GIVEN
from mdrl_scale.store import Bundle
from mdrl_scale.trust.estimate import for_new_rows, over_all_rows


def label_facts(data: Dataset, result: Labelling, quality: Bundle, job: Job) -> Bundle:
    """A collective. Some of its entries replace those of `quality`, the target's own estimate."""
    decision, target, name = result.decision, result.target, f"estimated_{result.target.measure}"
    others = result.sources != GIVEN
    outside = np.flatnonzero(others & ~result.found.covered)
    confidence = target.decide(result.predictions.moved(lambda array: array[outside]))[1]
    sums = others.sum(), len(outside), confidence.sum(dtype=np.float64)
    rows, uncovered, confidence = job.ranks.sum(sums).tolist()
    share = uncovered / max(rows, 1)
    # Rows of unknown classes are uncovered too, and the estimate has counted those as wrong.
    unexplained = max(share - decision.unknown.share, 0)
    widened = over_all_rows(quality, target, unexplained, confidence / max(uncovered, 1))

    held_out = result.plan.held_out
    picked = np.setdiff1d(data.answers.suggested, result.screening.rows)
    hard = held_out.take(np.isin(held_out.rows, picked))
    new = for_new_rows(quality | widened, target, decision.judges, hard, len(picked))
    _warn(data, result, share if unexplained else 0, job)
    return {
        **widened,
        f"{name}_new_rows": new,
        "label_coverage": {
            "share": 1 - share,
            "estimate": quality[name] if widened else None,
            "columns": decision.coverage.columns,
            "audited": decision.coverage.audited,
        },
        "copies": len(result.screening.copies),
    }


def _warn(data: Dataset, result: Labelling, uncovered: float, job: Job) -> None:
    coverage, screening = result.decision.coverage, result.screening
    if uncovered and not coverage.audited:
        columns = ", ".join(map(labelled_range, coverage.columns))
        job.warn(
            f"{uncovered:.0%} of the rows are unlike the labelled ones{' in ' * bool(columns)}"
            f"{columns}. They get less confidence, and only an audit can get them accepted.",
            "Answer the `label_next` and `audit` rows of review.csv, or label random rows.",
        )
    if len(wild := screening.wild):
        name = printable(str(data.ids_of(wild[:1])[0].as_py()))
        job.warn(
            f"{counted(len(wild), 'given value')} far from all others did not teach, such as "
            f"{result.target.values[wild[0]]:g} in row {name}.",
            "Mend or confirm the `suspect_label` rows of review.csv. If a value means no label, "
            "name it in data.unlabelled.",
        )
