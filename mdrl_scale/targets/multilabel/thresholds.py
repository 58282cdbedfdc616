"""Find the probability from which a row gets each tag.

With calibrated probabilities, F1 is highest at a threshold of half that F1 (Lipton, Elkan and
Naryanaswamy 2014): one for all labels under micro-F1, and each label's own under macro-F1. Each
label's held-out answers then move its threshold, where its probabilities are too high or too low.
"""

import numpy as np

UNTUNED = 0.3  # the threshold, before any label is held out
_TRUST = 0.25  # in the held-out answers, beside the probabilities. A few of them fit any threshold
_STEPS = 10


def tuned_thresholds(probabilities: np.ndarray, y: np.ndarray, balanced: bool) -> np.ndarray:
    """Return each tag's threshold, from held-out rows. `y` is -1 where it is unknown."""
    p = np.where(y >= 0, probabilities, 0)
    worth = np.where(y >= 0, _TRUST * y + (1 - _TRUST) * p, 0)
    aims = half_f1(p, worth, balanced)
    order = np.argsort(-p, axis=0, kind="stable")
    falling = np.take_along_axis(p, order, 0)
    gains = np.cumsum(np.take_along_axis(worth, order, 0) - aims, axis=0)
    taken = np.vstack([np.zeros_like(aims), gains]).argmax(axis=0)
    # Any threshold between the last row taken and the next one does as well.
    ends = np.vstack([np.ones_like(aims), falling, np.zeros_like(aims)])
    labels = np.arange(len(aims))
    return aims.clip(ends[taken + 1, labels] + 1e-6, ends[taken, labels]).clip(0.01, 0.99)


def half_f1(p: np.ndarray, worth: np.ndarray, balanced: bool = False) -> np.ndarray:
    """Return each tag's fixed point of t = F1(t) / 2. `worth` is each cell's chance of a yes."""
    axis, aims = 0 if balanced else None, np.zeros(p.shape[1])
    for _ in range(_STEPS):
        taken = p > aims
        aims[:] = (worth * taken).sum(axis) / np.maximum(taken.sum(axis) + worth.sum(axis), 1e-9)
    return aims
