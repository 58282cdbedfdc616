"""The tables of thresholds in `metrics.json`. Their rows are counted among the predictions."""

import math

import numpy as np

from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import GIVEN, NEVER
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.trust.acceptance import Threshold
from mdrl_scale.trust.audit import WORSE
from mdrl_scale.trust.judgement import Judgement

_PRECISIONS = 0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5
_DIGITS = range(3, 10)


def threshold_facts(result: Labelling, metrics: Bundle, job: Job) -> Bundle:
    """A collective: return `coverage`, and `by_threshold` with its shares of the rows."""
    facts: Bundle = {"coverage": _coverage(result, metrics.get("estimated_accuracy"), job)}
    if table := metrics.get("by_threshold"):
        code = result.labels.target.encoding.stratum_names.index(table["class"])
        chances = result.predictions.scores.values[result.predictions.sources != GIVEN, code]
        counts = [np.count_nonzero(chances >= point["threshold"]) for point in table["points"]]
        rows, *taken = job.ranks.sum([len(chances), *counts]).tolist()
        pairs = zip(table["points"], taken, strict=True)
        points = [point | {"share": own / max(rows, 1)} for point, own in pairs]
        facts["by_threshold"] = table | {"points": points}
    return facts


def _coverage(result: Labelling, accuracy: float | None, job: Job) -> list[Bundle]:
    """A collective: list what each precision accepts, by the rule that sets `accept`.

    The strictest comes first. The last entry is of all predictions, if their `accuracy` is known.
    """
    judgement, found = result.judgement, result.predictions
    others = found.sources != GIVEN
    confidence, acceptable = found.confidence[others], found.acceptable[others]
    rows = int(job.ranks.sum([len(confidence)])[0])

    def entry(threshold: Threshold) -> Bundle:
        sure = threshold.passes(confidence)
        kept, accepted = job.ranks.sum([sure.sum(), (sure & acceptable).sum()]).tolist()
        below = float(job.ranks.max([confidence[~sure].max(initial=NEVER)])[0])
        return {
            "accuracy": threshold.precision,
            "confidence": threshold.confidence and _rounded(threshold.confidence, below),
            "rows": kept,
            "kept": kept / max(rows, 1),
            "accepted": accepted,
            "guaranteed": threshold.guaranteed,
        }

    acceptance = judgement.acceptance
    stricter = [entry(acceptance.threshold())]
    looser = stricter.copy()
    for precision in job.ranks.agreed(_other_precisions(judgement, accuracy)):
        one = entry(acceptance.threshold(precision))
        # A proof and an estimate can disagree. The one nearer to the run's own precision stands.
        if precision > acceptance.precision and one["accepted"] < stricter[-1]["accepted"]:
            stricter.append(one)
        elif precision < acceptance.precision and one["accepted"] > looser[-1]["accepted"]:
            looser.append(one)
    entries = [one for one in (*reversed(stricter), *looser[1:]) if one["accepted"]]
    if accuracy is not None and rows:
        entries.append({"accuracy": accuracy, "confidence": 0.0, "rows": rows, "kept": 1.0})
    return entries


def _other_precisions(judgement: Judgement, accuracy: float | None) -> list[float]:
    """Return the other precisions that are worth a line, the nearest to the run's own first.

    An audit may have changed the confidences, or opened rows, to suit the run's own precision.
    Another then takes a run of its own.
    """
    changed = judgement.correction or judgement.verdict == WORSE or judgement.coverage.is_partial
    if changed and judgement.judges.audit is not None:
        return []
    asked = judgement.acceptance.precision
    others = (one for one in _PRECISIONS if one != asked and one > (accuracy or 0))
    return sorted(others, key=lambda one: abs(one - asked))


def _rounded(bar: float, below: float) -> float:
    """Return `bar` rounded down as far as it still leaves out `below`, the next confidence."""
    shorter = (math.floor(bar * 10**digits) / 10**digits for digits in _DIGITS)
    return next((one for one in shorter if np.float32(one) > np.float32(below)), bar)
