"""The labelled rows that judge a run, with the predictions that were made without their labels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit


@dataclass(frozen=True)
class Audit:
    """Answers about rows that were drawn at random, and that the model never saw."""

    rows: np.ndarray
    predictions: np.ndarray
    mean_confidence: float  # of all the rows that they were drawn from
    skipped: int  # rows that got no answer, and may have been the hard ones
    taught: int  # answers that taught, as their class had no other label. They count as wrong
    decides: bool = True  # it gives the estimate, in place of cross-validation
    alone: bool = False  # it also gives the figures of each class without cross-validation


@dataclass(frozen=True)
class HeldOut:
    """The cross-validated predictions, from which the quality of a run is estimated."""

    rows: np.ndarray  # the labelled rows that were held out
    predictions: np.ndarray  # for them, from models and weights that never saw them
    shares: np.ndarray  # of each column among the unlabelled rows
    baseline: np.ndarray | None = None  # a plain supervised model's values for them, if it ran
    pseudo_counts: int = 0  # half of them right, added to the rows so that a lucky few claim less
    audit: Audit | None = None
    unknown: tuple[float, float] = 0, 0  # the likely and the highest share of unlabelled classes
    groups: np.ndarray | None = None  # a number that rows which shared a fold have in common
    picked: bool = False  # see `LabelShift`

    def take(self, places: np.ndarray) -> "HeldOut":
        baseline = None if self.baseline is None else self.baseline[places]
        rows, predictions = self.rows[places], self.predictions[places]
        groups = None if self.groups is None else self.groups[places]
        return replace(self, rows=rows, predictions=predictions, baseline=baseline, groups=groups)

    def design_effect(self, errors: np.ndarray, weights: np.ndarray) -> float:
        """Return the factor by which groups, whose rows err alike, shrink the sample size.

        It is the variance of the mean error by whole groups, over that by single rows.
        """
        if self.groups is None or len(set(self.groups.tolist())) == len(self.groups):
            return 1.0
        groups = np.unique(self.groups, return_inverse=True)[1]
        strays, count = weights * (errors - weights @ errors), groups.max() + 1
        most = np.square(np.bincount(groups, weights)).sum() / (weights @ weights)
        if count < 2 or not np.ptp(errors):
            return float(most)
        # A few groups show their own spread only roughly, which Student's t allows for.
        rough = count / (count - 1) * (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2
        seen = np.square(np.bincount(groups, strays)).sum() / (strays @ strays)
        return float(np.clip(rough * seen, 1, most))

    def best_judges(self) -> "HeldOut":
        """Return the audit's rows if it decides, and otherwise the cross-validated ones."""
        if self.audit is None or not self.audit.decides:
            return self
        return HeldOut(self.audit.rows, self.audit.predictions, self.shares)
