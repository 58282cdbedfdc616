"""Test whether some mixture of the labelled classes can explain the unlabelled rows.

Each row has a score of how much it resembles the labelled rows. If the labels of each class are a
fair sample of that class, no more of the unlabelled rows score low than of some class's labels,
whatever the classes' shares. Rows beyond that have moved in their features.
"""

import numpy as np

SCARCER = 3  # labels do not cover a region in which they are so many times scarcer than rows
LEAST_EXCESS = 0.05  # the share of the rows that such a region must hold
_FEWEST_IN_CLASS = 5  # labels, from which a class alone can explain the low scores
_MARGIN = 1.5  # by which it may fall short of them
_AMPLE_IN_CLASS, _FREE_SHARES = 10, 0.7  # a class's weight in the prior on shares, from so many
_BY_CHANCE = 1e-4  # the significance level, which is low because many cuts are tried
_BY_OTHER_SHARES = 0.05  # of uneven labels, which are mostly a random sample
_DRAWN_VALUES, _MOST_DRAWS, _CUTS = 1_000_000, 50_000, 200


def unexplained_below(
    labelled: np.ndarray, classes: np.ndarray, unlabelled: np.ndarray, seed: int
) -> tuple[float, bool] | None:
    """Return the score up to which unlabelled rows are several times as common as labelled ones.

    `labelled` has held-out scores, and `classes` their classes. None means that chance or other
    class shares could explain the scores. The flag says that other shares remain a real, if
    unlikely, explanation.
    """
    classes = np.unique(classes, return_inverse=True)[1]
    counts, ordered = np.bincount(classes), np.sort(unlabelled)
    cuts = np.unique(ordered[:: 1 + len(ordered) // _CUTS])
    shares = np.searchsorted(ordered, cuts, "right") / len(ordered)
    below = np.zeros((len(cuts) + 1, len(counts)))
    np.add.at(below, (np.searchsorted(cuts, labelled), classes), 1)
    below = below.cumsum(axis=0)[:-1]
    # One low label of a class may be an outlier, so it does not count for that class alone.
    alone = ((below - 1) / counts * (counts >= _FEWEST_IN_CLASS)).max(axis=1)
    pooled = below.sum(axis=1) / counts.sum()
    excess = shares - np.maximum(SCARCER * pooled, _MARGIN * alone)
    best, random = int(excess.argmax()), np.random.default_rng(seed)
    if excess[best] < LEAST_EXCESS:
        return None

    def chance(prior: np.ndarray) -> float:
        """Return the chance of so many low scores, if the classes' shares are Dirichlet(prior)."""
        draws = min(_MOST_DRAWS, max(_DRAWN_VALUES // len(counts), 2000))
        weights = random.gamma(prior, size=(draws, len(counts))) + 1e-300
        low = random.beta(below[best] + 1 / len(counts), counts - below[best] + 1, weights.shape)
        seen = shares[best] * len(ordered)
        true = random.beta(seen, len(ordered) - seen + 1, draws)
        return float(np.mean((weights * low).sum(axis=1) >= true * weights.sum(axis=1)))

    free = chance(_FREE_SHARES * np.minimum(counts / _AMPLE_IN_CLASS, 1))
    doubtful = free >= _BY_CHANCE
    if doubtful and (
        np.ptp(counts) <= 1 or free >= _BY_OTHER_SHARES or chance(counts) >= _BY_CHANCE
    ):
        return None
    return float(cuts[best]), doubtful
