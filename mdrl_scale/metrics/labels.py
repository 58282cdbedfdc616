"""What `metrics.json` says of how the labels were gathered, and what that does to the estimate."""

import numpy as np

from mdrl_scale.data.rows import in_span
from mdrl_scale.labels.labels import Source
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import GIVEN
from mdrl_scale.report.words import counted, labelled_range
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.text import printable
from mdrl_scale.trust.estimate import beyond_hard_rows, for_new_rows, over_all_rows

_MAYBE_A_TAIL = 4  # different wild values, from which the interval allows for their being real


def label_facts(result: Labelling, quality: Bundle, job: Job) -> Bundle:
    """A collective: return those entries. Some replace the target's own estimate in `quality`."""
    judgement, labels, found = result.judgement, result.labels, result.predictions
    name = f"estimated_{labels.target.measures.name}"
    others = found.sources != GIVEN
    # Where the labels cover the run, only a few far rows are marked, and those have a warning.
    outside = np.flatnonzero(others & ~found.covered & judgement.coverage.is_partial)
    confidence = found.confidence[outside]
    totals = confidence.sum(dtype=np.float64), found.confidence[others].sum(dtype=np.float64)
    rows, uncovered, confidence, of_all = job.ranks.sum(
        (others.sum(), len(outside), *totals)
    ).tolist()
    share = uncovered / max(rows, 1)
    # Rows of unknown classes are uncovered too, and the estimate has counted those as wrong.
    unexplained = max(share - judgement.unknown.share, 0)
    widened = beyond_hard_rows(quality, labels, judgement.judges, of_all / max(rows, 1))
    is_audited = quality.get("estimate_from") == "audit"
    if not is_audited:
        sure = confidence / max(uncovered, 1)
        widened |= over_all_rows(quality | widened, labels, unexplained, sure)

    ends = (quality | widened).get(f"{name}_interval")
    if_real = _if_wild_are_real(result) if len(result.screening.wild) else 0.0
    if len(np.unique(labels.values[result.screening.wild])) >= _MAYBE_A_TAIL:
        widened[f"{name}_interval"] = ends and [min(ends[0], if_real), ends[1]]

    held_out = result.plan.held_out
    picked = np.setdiff1d(labels.rows_from(Source.ANSWER), result.screening.rows)
    hard = held_out.take(np.isin(held_out.rows, picked))
    new = for_new_rows(quality | widened, labels, judgement.judges, hard, len(picked))
    _warn(result, share if unexplained else 0, if_real, job)
    return {
        **widened,
        f"{name}_new_rows": new,
        **(_with_added_rows(result, quality | widened, rows, job) if is_audited else {}),
        "label_coverage": {
            "share": 1 - share,
            "estimate": quality[name] if name in widened else None,
            "columns": judgement.coverage.columns,
            "audited": judgement.coverage.audited,
        },
        "copies": len(result.screening.copies),
    }


def _with_added_rows(result: Labelling, quality: Bundle, predicted: float, job: Job) -> Bundle:
    """A collective: keep an audit's estimate to its own rows, if others were added since."""
    labels, added = result.labels, result.data.answers.new_rows
    if not len(added):
        return {}
    name, local = f"estimated_{labels.target.measures.name}", job.ranks.local_rows(len(labels))
    own = result.predictions.confidence[added[in_span(added, local)] - local.start]
    confidence = float(job.ranks.sum([own.sum(dtype=np.float64)])[0]) / len(added)
    return {
        **over_all_rows(quality, labels, len(added) / predicted, confidence),
        f"{name}_new_rows": None,
        "audited_estimate": {"value": quality[name], "interval": quality[f"{name}_interval"]},
    }


def _if_wild_are_real(result: Labelling) -> float:
    """Return the held-out measure with the wild values among the labels that judge."""
    held_out, wild = result.plan.held_out, result.screening.wild
    some = len(held_out.rows) * len(wild) // np.count_nonzero(result.fit.given.labelled) or 1
    labels = result.labels.take(np.append(held_out.rows, wild[:some]))
    return labels.score(np.vstack([held_out.predictions, result.instead_of_wild[:some]]))


def _warn(result: Labelling, uncovered: float, if_real: float, job: Job) -> None:
    coverage, screening = result.judgement.coverage, result.screening
    if uncovered and not coverage.audited:
        columns = ", ".join(map(labelled_range, coverage.columns))
        where = f" in {columns}" if columns else ""
        job.warn(
            f"{uncovered:.0%} of the predictions are for rows unlike your labelled sample{where}. "
            "They get less confidence, and only an audit can get them accepted.",
            "Answer review.csv: its `label_next` rows teach, and its `audit` rows judge. Leave out "
            "a column that says nothing of the labels with data.ignore.",
        )
    if len(wild := screening.wild):
        name = printable(result.data.ids_of(wild[:1])[0].as_py())
        job.warn(
            f"{counted(len(wild), 'given value')} far from all others did not teach, such as "
            f"{result.labels.values[wild[0]]:g} in row {name}. "
            f"They are taken for slips. If they are real, R² is about {if_real:.2f}.",
            "Mend or confirm the `suspect_label` rows of review.csv. If a value means no label, "
            "name it in data.unlabelled.",
        )
