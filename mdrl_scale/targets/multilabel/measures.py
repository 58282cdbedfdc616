"""F1 and the other metrics of tags, over the cells that are known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import BootstrapMeasures
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.multilabel.decision import Thresholds
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels


class MicroF1(BootstrapMeasures):
    name = "micro_f1"

    def headline(self, labels: Labels, predictions: np.ndarray) -> float:
        found, actual, guessed = _totals(labels, predictions).sum(axis=1)
        return float(2 * found / max(actual + guessed, 1))

    def all_of(self, labels: Labels, predictions: np.ndarray) -> Bundle:
        found, actual, guessed = _totals(labels, predictions)
        seen = np.flatnonzero(actual).tolist()  # the means are over the tags that some row has
        precisions = [_average_precision(labels, predictions, tag) for tag in seen]
        f1 = 2 * found[seen] / (actual + guessed)[seen]
        whole = labels.predicted_right(predictions)[labels.complete]
        return {
            "micro_f1": self.headline(labels, predictions),
            "macro_f1": float(f1.mean()) if len(seen) else None,
            "mean_average_precision": float(np.mean(precisions)) if len(seen) else None,
            "exact_match": float(whole.mean()) if len(whole) else None,
        }

    def details(
        self, labels: Labels, predictions: Scores, judges: Labels, judged: HeldOut, job: Job
    ) -> Bundle:
        decision, local = _thresholds(labels), labels.take(job.ranks.local_rows(len(labels)))
        found, actual, guessed = _totals(judges, judged.predictions).tolist()
        predicted = job.ranks.sum((decision.decide(predictions)[0] & ~local.known).sum(axis=0))
        given, thresholds = (labels.values == 1).sum(axis=0), decision.thresholds
        per_tag = [
            {
                "class": str(name),
                "labelled": int(given[tag]),
                "predicted": int(predicted[tag]),
                "precision": found[tag] / guessed[tag] if guessed[tag] else None,
                "recall": found[tag] / actual[tag] if actual[tag] else None,
                "threshold": float(thresholds[tag]),
            }
            for tag, name in enumerate(labels.target.classes)
        ]
        # The best constant answer is some number of the commonest tags.
        order = np.argsort(-decision.encoding.shares)
        hits, answers = np.array(actual)[order], judges.known.sum(axis=0)[order]
        f1 = 2 * np.cumsum(hits) / (np.cumsum(answers) + sum(actual)).clip(1)
        return {"baselines": {"constant": float(f1.max())}, "per_class": per_tag}

    def rows_a_count(self, labels: Labels) -> int:
        return labels.target.width


def _thresholds(labels: Labels) -> Thresholds:
    assert isinstance(labels.target.decision, Thresholds)
    return labels.target.decision


def _totals(labels: Labels, predictions: np.ndarray) -> np.ndarray:
    """Return each tag's true, actual and predicted positives, among the known cells."""
    yes = labels.values == 1
    chosen = (predictions >= _thresholds(labels).thresholds) & labels.known
    return np.array([cells.sum(axis=0) for cells in (yes & chosen, yes, chosen)])


def _average_precision(labels: Labels, predictions: np.ndarray, tag: int) -> float:
    from sklearn.metrics import average_precision_score

    rows = labels.values[:, tag] >= 0
    return average_precision_score(labels.values[rows, tag], predictions[rows, tag])
