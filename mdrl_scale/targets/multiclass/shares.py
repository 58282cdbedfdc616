"""The share of each class among the unlabelled rows, which need not be its share of the labels.

However labels were drawn, a row of class c comes from p(x | c) = p(x) q(c | x) / π_c. Here q is the
model's probability with a bias added to its logarithms, and π is the mean of q over the unlabelled
rows. So the held-out rows give the bias a likelihood, as in a case-control study whose population
is known. It is weighed under four beliefs: that the shares are those of the labels, that they are
anything, that the model knows nothing, and that the rows were picked by their features.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, row_sums, softmax
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.targets.parts import LabelShift, Shares
from mdrl_scale.targets.wording import stated_shares

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

# Standard deviations of logarithms
_FREE_SPREAD = 1.2  # of shares that have nothing to do with the labels'
_EVEN_SPREAD = 0.1  # of shares that are about equal
_BIAS_SPREAD = 0.25  # of the bias, around what Bayes's rule asks for
# How likely the labels' shares are to hold, before any prediction is seen
_TRUST_IF_UNEVEN, _TRUST_IF_EVEN = 0.97, 0.25
_USELESS = 0.3  # how likely the model is to know nothing
# Picking by class and by a telling column look alike, so the second must explain clearly more.
_PICKED, _KEPT_IF_UNEVEN, _KEPT_IF_EVEN = 0.05, 0.9, 0.5  # its prior, and shares of its evidence
_TOTAL_VARIANCE = 0.2  # by chance, of the logarithm of the total of a class with one label
_FEWEST_LEVELLED, _LEAST_PULL, _SINKHORN_STEPS = 10, 0.2, 20
_MOST_STEPS, _LONGEST_STEP, _LEAST_GAIN = 25, 1.5, 1e-2
_SIZES = 1, 0.5, 0.1  # of a step, until one gains
_MOST_CLASSES = 300  # a step costs the rows times their square
_SPARED = 1 / 30  # of an even share, below which no class is lowered
_SOFTENING = 6  # held-out labels, with which a blend's log odds are halved


@dataclass(frozen=True, eq=False)
class ClassShares(Shares):
    stated: np.ndarray | None = None  # the share of each class, if the user gave it
    is_estimated: bool = True

    @property
    def key(self) -> tuple[object, ...]:
        return (self.stated,)

    def as_set(self, setting: str | Mapping[str, float], labels: Labels) -> Self:
        if isinstance(setting, Mapping):
            return type(self)(stated_shares(setting, labels.target.classes), is_estimated=False)
        if setting == "labels":
            return type(self)(labels.counts / max(labels.counts.sum(), 1), is_estimated=False)
        return type(self)()

    def shift(
        self,
        labels: Labels,
        held_out: Labels,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        label_shares = labels.counts / labels.counts.sum()
        shares = label_shares if self.stated is None else self.stated
        shift = LabelShift(shares / label_shares, shares)
        if unlabelled is None:
            return shift
        if self.is_estimated:
            shift = estimate_shift(
                predictions, held_out.values, unlabelled(), labels.counts, by_features
            )
        count = len(held_out)
        return replace(shift, power=count / (count + _SOFTENING) if count else 1)

    def shifted(self, predictions: np.ndarray, shift: LabelShift) -> np.ndarray:
        return reweigh(predictions, shift.ratio, shift.power)

    def weights(self, labels: Labels, shares: np.ndarray) -> np.ndarray:
        weights = (shares / np.maximum(labels.counts, 1))[labels.values]
        return weights / weights.sum()


def estimate_shift(
    held_out: np.ndarray,
    y: np.ndarray,
    unlabelled: np.ndarray,
    counts: np.ndarray,
    by_features: float = 0.0,
) -> LabelShift:
    """Estimate the label shift from the probabilities of held-out and unlabelled rows.

    `by_features` is the log likelihood that a label gains if rows were picked by their features.
    """
    label_shares, classes = counts / counts.sum(), len(counts)
    if len(y) == 0 or len(unlabelled) < 2:
        return LabelShift(np.ones(classes), label_shares)
    if len(np.unique(y)) < 2:  # then the probabilities were never calibrated
        return LabelShift(np.ones(classes), unlabelled.mean(axis=0, dtype=np.float64))
    # Labels that are this even were not drawn at random, so they hint at the shares only weakly.
    even = np.ptp(counts) <= 1
    if even and classes >= _FEWEST_LEVELLED and (shift := _levelled(unlabelled, counts.mean())):
        return shift
    if classes > _MOST_CLASSES:
        return LabelShift(np.ones(classes), label_shares)
    logs = (np.log(one.astype(np.float64).clip(1e-12)) for one in (held_out, unlabelled))
    likelihood = _Likelihood(next(logs), y, next(logs), np.log(label_shares))
    variances = np.full(classes, _EVEN_SPREAD**2) if even else 1 / counts
    trust = _TRUST_IF_EVEN if even else _TRUST_IF_UNEVEN
    with blas_threads_for(unlabelled.size * classes):
        near, near_evidence = likelihood.best_bias(np.log(label_shares), variances)
        free, free_evidence = likelihood.best_bias(
            np.zeros(classes), np.full(classes, _FREE_SPREAD**2)
        )
        # Labelled rows may score unlike the others for any reason. A useless model allows that too.
        useless_evidence = max(free_evidence - likelihood.of_labels(free), 0)
        # Rows that were picked by their features teach the right odds as they are.
        picked = len(y) * by_features * (_KEPT_IF_EVEN if even else _KEPT_IF_UNEVEN)
        picked_evidence = picked + likelihood.as_fitted() if by_features else -np.inf
    # If the model tells no classes apart, an extreme bias would fit best merely by hiding that.
    priors = (1 - _USELESS) * trust, (1 - _USELESS) * (1 - trust), _USELESS, _PICKED
    evidence = np.array([[near_evidence, free_evidence, useless_evidence, picked_evidence]])
    belief = softmax(evidence + np.log(priors))[0]
    bias = belief[:2] @ [near, free]
    # The held-out rows then stand for rows like themselves, whatever is predicted for the others.
    shares = softmax(likelihood.unlabelled + bias).mean(axis=0)
    shares = (1 - belief[3]) * shares + belief[3] * label_shares
    ratio = _sparing(np.exp(bias), shares, label_shares)
    return LabelShift(ratio, shares, picked=bool(belief[3] > 0.5))


def _sparing(ratio: np.ndarray, shares: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    """Lower a very small class only as far as if it had a somewhat larger share.

    A blend is less sure of a class with few labels than it should be. Bayes's rule then takes the
    class's own rows from it, and its share is estimated too low as well. Erring the other way
    costs next to no accuracy, since so few rows are at stake.
    """
    unchanged = ratio @ label_shares  # the ratio of a class that is neither raised nor lowered
    spared = ratio * _SPARED / (len(shares) * shares)
    return np.maximum(ratio, np.minimum(spared, unchanged))


def _levelled(unlabelled: np.ndarray, labels: float) -> LabelShift | None:
    """Shrink the classes' predicted shares towards each other (James and Stein 1961).

    With a few `labels` each, one class takes rows of the next, so the shares differ by chance.
    It returns None if they differ far more than that explains.
    """
    totals = unlabelled.mean(axis=0, dtype=np.float64)
    pull = min(_TOTAL_VARIANCE / labels / max(np.log(totals).var(), 1e-12), 1.0)
    if pull < _LEAST_PULL:
        return None
    shares, ratio = softmax((1 - pull) * np.log(totals)[None])[0], np.ones(len(totals))
    for _ in range(_SINKHORN_STEPS):
        ratio *= shares / reweigh(unlabelled, ratio).mean(axis=0, dtype=np.float64)
    return LabelShift(ratio, shares)


@dataclass(frozen=True)
class _Likelihood:
    held_out: np.ndarray  # logarithms of probabilities, like the other two
    y: np.ndarray
    unlabelled: np.ndarray
    label_shares: np.ndarray

    def best_bias(self, mean: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the likeliest bias under a normal prior on log π, and Laplace's log evidence."""
        # Adding one number to every log share changes nothing.
        precision = np.diag(1 / variances)
        precision -= np.outer(1 / variances, 1 / variances) / (1 / variances).sum()
        bias = np.zeros(len(mean))
        value, slope, information = self._posterior(bias, mean, precision)
        for _ in range(_MOST_STEPS):
            step = np.linalg.solve(information, slope)
            step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
            tries = (
                (size, self._posterior(bias + size * step, mean, precision)) for size in _SIZES
            )
            size, better = next((one for one in tries if one[1][0] > value), (0, None))
            if better is None:
                break
            bias, gain = bias + size * step, better[0] - value
            value, slope, information = better
            if gain < _LEAST_GAIN:
                break
        widths = np.linalg.slogdet([precision + 1 / len(mean), information])[1]
        return bias, value + (widths[0] - widths[1]) / 2

    def as_fitted(self) -> float:
        """Return the log likelihood of the held-out labels with no bias, against a blind guess."""
        own = self.held_out[np.arange(len(self.y)), self.y]
        return float((own - self.label_shares[self.y]).sum())

    def of_labels(self, bias: np.ndarray) -> float:
        """Return the part of the log likelihood that says which held-out row has which label."""
        shares = softmax(self.unlabelled + bias).mean(axis=0)
        own = softmax(self.held_out + bias + self.label_shares - np.log(shares))
        gains = np.log(own[np.arange(len(self.y)), self.y]) - self.label_shares[self.y]
        return float(gains.sum())

    def _posterior(
        self, bias: np.ndarray, mean: np.ndarray, precision: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log posterior, its gradient and the Fisher information."""
        classes, y = len(bias), self.y
        own, others = softmax(self.held_out + bias), softmax(self.unlabelled + bias)
        counts, shares = np.bincount(y, minlength=classes), others.mean(axis=0)
        class_means = others.T @ others / (len(others) * shares[:, None])  # of q, in each class
        jacobian, centring = np.eye(classes) - class_means, np.eye(classes) - 1 / classes
        stray = np.log(shares) - mean
        excess = centring @ (bias - np.log(shares) + self.label_shares) / _BIAS_SPREAD
        value = np.log(own[np.arange(len(y)), y]).sum() - counts @ np.log(shares)
        value -= (stray @ precision @ stray + excess @ excess) / 2
        slope = counts - own.sum(axis=0) - (counts + precision @ stray) @ jacobian
        slope -= excess @ class_means / _BIAS_SPREAD
        information = (others.T * (others @ (counts / shares))) @ others / len(others)
        information += jacobian.T @ precision @ jacobian + 1 / classes
        information += class_means.T @ (centring / _BIAS_SPREAD**2 - np.diag(counts)) @ class_means
        return float(value), slope, information


def reweigh(probabilities: Array, ratio: np.ndarray, power: float = 1) -> Array:
    """Apply Bayes's rule, for classes that are `ratio` times as common as among the labels."""
    weighted = probabilities * constant_like(ratio, probabilities)
    weighted = weighted if power == 1 else weighted ** float(power)
    return weighted / row_sums(weighted)
