"""The predictions that the next round's network learns from."""

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.targets.base import CONFIDENT_SHARE
from mdrl_scale.targets.scores import Scores

_BINS = 4096


def confident_labels(
    probabilities: Scores, y: np.ndarray, ranks: Ranks, share: float = CONFIDENT_SHARE
) -> np.ndarray:
    """A collective: `y`, and the surest share of each predicted class, for all rows.

    A share of each class, rather than of all rows, keeps easy classes from crowding out hard ones.
    """
    given = y[ranks.local_rows(len(y))]
    codes, confidence = probabilities.best()
    # Ranks agree on each class's threshold through a histogram of log doubt.
    doubt = np.log(np.maximum(1 - confidence, 1e-6)) / np.log(1e-6)
    bins = np.minimum(doubt * _BINS, _BINS - 1).astype(np.int32)
    cells = codes[given < 0] * np.int64(_BINS) + bins[given < 0]
    counts = ranks.sum(np.bincount(cells, minlength=probabilities.classes * _BINS))
    below = counts.reshape(-1, _BINS).cumsum(axis=1)
    threshold = (below <= (1 - share) * below[:, -1:]).sum(axis=1)
    confident = np.where(bins >= threshold[codes], codes, -1)
    return ranks.concatenate(np.where(given >= 0, given, confident).astype(np.int32))
