"""R², the errors, and how well the intervals hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import BootstrapMeasures
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.regression.decision import LEVEL, ExpectedValue
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_RANGES = 10  # `task=evaluate` draws as many labels as so many classes would


class RSquared(BootstrapMeasures):
    name = "r2"
    lowest = -1

    def headline(self, labels: Labels, predictions: np.ndarray) -> float:
        values = labels.target.decision.decide(Scores.dense(predictions))[0]
        variance = labels.values.var()
        return float(1 - np.mean((values - labels.values) ** 2) / variance) if variance else 0.0

    def all_of(self, labels: Labels, predictions: np.ndarray) -> Bundle:
        values, inside, widths = _intervals(labels, predictions)
        errors = values - labels.values
        return {
            "r2": self.headline(labels, predictions),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
            "interval_coverage": float(inside.mean()),
            "interval_width": float(np.median(widths)),
        }

    def details(
        self, labels: Labels, predictions: Scores, judges: Labels, judged: HeldOut, job: Job
    ) -> Bundle:
        if LEVEL * (len(judges) + 1) > len(judges):
            job.warn(
                f"With {len(judges)} held-out labels, `low` and `high` are a rough guide, "
                f"and no {LEVEL:.0%} interval.",
                "Label at least 20 rows, drawn at random.",
            )
        decision = labels.target.decision
        assert isinstance(decision, ExpectedValue)
        encoding = decision.encoding
        values, inside, _ = _intervals(judges, judged.predictions)
        errors, ranges = np.abs(values - judges.values), encoding.strata(values)
        of_all = encoding.strata(decision.decide(predictions)[0])
        predicted = job.ranks.sum(np.bincount(of_all, minlength=len(encoding.stratum_names)))
        per_range = []
        for stratum, name in enumerate(encoding.stratum_names):
            rows = ranges == stratum
            per_range.append(
                {
                    "range": name,
                    "rows": int(predicted[stratum]),
                    "held_out": int(rows.sum()),
                    "mae": float(errors[rows].mean()) if rows.any() else None,
                    "interval_coverage": float(inside[rows].mean()) if rows.any() else None,
                }
            )
        facts = {**decision.facts(), "power": encoding.scale.power, "per_range": per_range}
        return {"baselines": {"constant": 0.0}, **facts}

    def rows_a_count(self, labels: Labels) -> int:
        return _RANGES


def _intervals(labels: Labels, predictions: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each row's decided value, whether its interval holds the label, and its width."""
    decision, scores = labels.target.decision, Scores.dense(predictions)
    values = decision.decide(scores)[0]
    low, high = decision.bounds(scores, values).values()
    return values, (low <= labels.values) & (labels.values <= high), high - low
