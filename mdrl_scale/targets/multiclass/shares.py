"""The share of each class among the unlabelled rows, which need not be its share of the labels."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, softmax

from mdrl_scale.backend.arrays import Array, constant_like, row_sums
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.errors import InputError

_CHANCE = 0.01  # a mismatch this rare under equal shares starts to count as a real one


def estimate_shares(
    held_out: np.ndarray, y: np.ndarray, unlabelled: np.ndarray, label_shares: np.ndarray
) -> np.ndarray:
    """Find the mix of classes whose held-out probabilities average to the unlabelled rows'.

    This is black-box shift estimation (Lipton, Wang and Smola 2018), which holds even when the
    probabilities are miscalibrated. It leaves the labels' shares as far as the evidence is firm.
    """
    classes = len(label_shares)
    if len(y) == 0 or len(unlabelled) < 2:
        return label_shares
    counts = np.bincount(y, minlength=classes)
    means, variances = np.eye(classes), np.zeros((classes, classes))
    for code in np.flatnonzero(counts):
        own = held_out[y == code]
        means[code], variances[code] = own.mean(axis=0), own.var(axis=0)
    # A few labels that all came out right understate the spread: allow for half a mistake.
    doubt = 0.5 * (np.eye(classes) + 1 / classes) / (counts[:, None] + 1)
    variances = (variances + doubt) / np.maximum(counts - 1, 1)[:, None]
    observed = unlabelled.mean(axis=0, dtype=np.float64)
    sampling = unlabelled.var(axis=0, dtype=np.float64) / len(unlabelled)

    def precision(shares: np.ndarray) -> np.ndarray:
        return (1 - 1 / classes) / (shares**2 @ variances + sampling)

    mismatch = precision(label_shares) @ (label_shares @ means - observed) ** 2
    firmness = 1 - (chdtri(classes - 1, _CHANCE) / max(mismatch, 1e-12)) ** 2
    if firmness <= 0:
        return label_shares

    def loss(logs: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(logs)
        gap = shares @ means - observed
        # The logarithm keeps a rare class, which has labels, from a share of zero.
        slope = means @ (weight * gap) - 0.5 / shares
        return (weight @ gap**2 - np.log(shares).sum()) / 2, shares * (slope - shares @ slope)

    logs, bounds = np.log(label_shares), [(-20, 20)] * classes
    with blas_threads_for(classes**2):
        for _ in range(2):
            logs = minimize(loss, logs, (precision(softmax(logs)),), jac=True, bounds=bounds).x
    return softmax(firmness * logs + (1 - firmness) * np.log(label_shares))


def stated_shares(shares: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """The shares that the user gave by name, in class order."""
    names = [str(name) for name in classes]
    folded = {_folded(name): share for name, share in shares.items()}
    found = [shares.get(name, folded.get(_folded(name))) for name in names]
    if None in found or len(shares) != len(names):
        shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        raise InputError(
            f"class_shares names {', '.join(shares)}, but the classes are {shown}. "
            "Give a share for each class, or leave class_shares=estimate."
        )
    return np.array(found, np.float64) / sum(shares.values())


def _folded(name: str) -> str:
    return name.strip().casefold().removesuffix(".0")  # blanks turn whole numbers into floats


def reweigh(probabilities: Array, ratio: np.ndarray) -> Array:
    """Bayes's rule, for classes that are `ratio` times as common as among the labels."""
    weighted = probabilities * constant_like(ratio, probabilities)
    return weighted / row_sums(weighted)
