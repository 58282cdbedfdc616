"""The share of each class among the unlabelled rows, which need not be its share of the labels.

However labels were drawn, a row of class c comes from p(x | c) = p(x) q(c | x) / π_c. Here q is the
model's probability with a bias added to its logarithms, and π is the mean of q over the unlabelled
rows. So the held-out rows give the bias a likelihood, as in a case-control study whose population
is known. It is weighed under four beliefs: that the shares are those of the labels, that they are
anything, that the model knows nothing, and that the rows were picked by their features.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, row_sums, softmax
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.errors import InputError
from mdrl_scale.targets.base import LabelShift

# Standard deviations of logarithms
_FREE_SPREAD = 1.2  # of shares that have nothing to do with the labels'
_EVEN_SPREAD = 0.1  # of shares that are about equal
_BIAS_SPREAD = 0.25  # of the bias, around what Bayes's rule asks for
# How likely the labels' shares are to hold, before any prediction is seen
_TRUST_IF_UNEVEN, _TRUST_IF_EVEN = 0.97, 0.5
_USELESS = 0.3  # how likely the model is to know nothing
# Picking by class and by a telling column look alike, so the second must explain clearly more.
_PICKED, _KEPT_IF_UNEVEN, _KEPT_IF_EVEN = 0.05, 0.9, 0.5  # its prior, and shares of its evidence
_TOTAL_VARIANCE = 0.2  # by chance, of the logarithm of the total of a class with one label
_FEWEST_LEVELLED, _LEAST_PULL, _SINKHORN_STEPS = 10, 0.2, 20
_MOST_STEPS, _LONGEST_STEP, _LEAST_GAIN = 25, 1.5, 1e-2
_SIZES = 1, 0.5, 0.1  # of a step, until one gains
_MOST_CLASSES = 300  # a step costs the rows times their square


def estimate_shift(
    held_out: np.ndarray,
    y: np.ndarray,
    unlabelled: np.ndarray,
    counts: np.ndarray,
    by_features: float = 0.0,
) -> LabelShift:
    """From the probabilities of held-out and unlabelled rows, and each class's number of labels.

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
    return LabelShift(np.exp(bias), shares, picked=bool(belief[3] > 0.5))


def _levelled(unlabelled: np.ndarray, labels: float) -> LabelShift | None:
    """Draw the classes' totals together by as much of their spread as chance explains.

    With a few `labels` each, one class takes rows of the next. Many classes show how far their
    totals really differ (James and Stein 1961). None if they differ far more than by chance.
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
        """Under a normal prior on log π, by Fisher scoring; and Laplace's log evidence for it."""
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
        """The log likelihood of the held-out labels with no bias, against a blind guess."""
        own = self.held_out[np.arange(len(self.y)), self.y]
        return float((own - self.label_shares[self.y]).sum())

    def of_labels(self, bias: np.ndarray) -> float:
        """The part of the log likelihood that comes from which held-out row has which label."""
        shares = softmax(self.unlabelled + bias).mean(axis=0)
        own = softmax(self.held_out + bias + self.label_shares - np.log(shares))
        gains = np.log(own[np.arange(len(self.y)), self.y]) - self.label_shares[self.y]
        return float(gains.sum())

    def _posterior(
        self, bias: np.ndarray, mean: np.ndarray, precision: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Its logarithm, gradient and Fisher information."""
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


def stated_shares(shares: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """The shares that the user gave by name, in class order."""
    found = _by_class(shares, classes)
    if np.isnan(found).any() or len(shares) != len(classes):
        raise InputError(
            f"class_shares names {', '.join(shares)}, but the classes are {_shown(classes)}. "
            "Give a share for each class, or leave class_shares=estimate."
        )
    return found / sum(shares.values())


def stated_costs(costs: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """The costs that the user gave by name, in class order. Any other class costs 1."""
    known = {_folded(str(name)) for name in classes}
    if unknown := [name for name in costs if _folded(name) not in known]:
        raise InputError(
            f"costs names {unknown[0]!r}, but the classes are {_shown(classes)}. "
            "Check the spelling."
        )
    return np.nan_to_num(_by_class(costs, classes), nan=1)


def _by_class(values: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """NaN for a class that is not named. A name that is one class's exactly is no other's."""
    names = [str(name) for name in classes]
    folded = {_folded(name): values[name] for name in values.keys() - set(names)}
    return np.array([values.get(name, folded.get(_folded(name), np.nan)) for name in names], float)


def _shown(classes: np.ndarray) -> str:
    return ", ".join(map(str, classes[:20])) + (", ..." if len(classes) > 20 else "")


def _folded(name: str) -> str:
    return name.strip().casefold().removesuffix(".0")  # blanks turn whole numbers into floats


def reweigh(probabilities: Array, ratio: np.ndarray, power: float = 1) -> Array:
    """Bayes's rule, for classes that are `ratio` times as common as among the labels."""
    weighted = probabilities * constant_like(ratio, probabilities)
    weighted = weighted if power == 1 else weighted ** float(power)
    return weighted / row_sums(weighted)
