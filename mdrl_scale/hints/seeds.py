"""Give each class that lacks labels some rows to be learnt from. They never judge."""

import math

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.hints.hints import Hints
from mdrl_scale.labels.labels import FEWEST_TYPICAL, Labels, Source

# With no true label, so many rows are seeds: that many a class, within a number and a share.
_A_CLASS, _FEWEST, _MOST_SHARE = 10, 200, 0.2
_ENOUGH_TAGGED = 30  # rows, from which the shares of the tags can be told


def with_seeds(labels: Labels, hints: Hints, beliefs: np.ndarray) -> Labels:
    """Return the labels with seeds among the hints' rows, of which the model has these beliefs."""
    count, width, rows = int(labels.labelled.sum()), labels.target.width, hints.rows
    usual = min(max(_A_CLASS * width, _FEWEST), _MOST_SHARE * len(rows))
    free = ~labels.labelled[rows]
    if labels.target.encoding.one_hot:
        # A review asks about hard rows, so its answers neglect the classes that are easy.
        shares = np.bincount(beliefs.argmax(axis=1), minlength=width) / len(rows)
        answers = labels.rows_from(Source.ANSWER)
        due = shares * (len(answers) if count else usual)
        lacks = (labels.counts < due / 2) & (labels.hide(answers).counts < FEWEST_TYPICAL)
        wanted = np.where(lacks, np.round(due) - labels.counts, 0)
        wanted = np.maximum(wanted, labels.counts == 0) * hints.taught
        places, values = _of_classes(beliefs, free, wanted.astype(np.int64))
    elif count < _ENOUGH_TAGGED and free.any():
        # These teach the tags of held-out rows too, so no true label may have a say in them.
        beliefs = hints.fit(labels.hide(labels.labelled)).probabilities if count else beliefs
        places = _spread_over(np.flatnonzero(free), math.ceil(usual))
        values = beliefs[places] > 0.5
    else:
        return labels
    return labels.add(rows[places], values, Source.SEED)


def _of_classes(
    beliefs: np.ndarray, free: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pick the `wanted` number of rows for each class. Return their places and classes.

    They are spread over the surer half of the class, since the very surest are all alike.
    """
    sizes = np.bincount(beliefs.argmax(axis=1), minlength=beliefs.shape[1])
    picked = np.full(len(free), -1)
    classes = np.flatnonzero(wanted)
    for code in classes[np.argsort(sizes[classes], kind="stable")]:  # small ones have less choice
        rows = np.flatnonzero(free & (picked < 0))
        surest = rows[np.argsort(-beliefs[rows, code], kind="stable")]
        picked[_spread_over(surest[: max(sizes[code] // 2, wanted[code])], wanted[code])] = code
    return np.flatnonzero(picked >= 0), picked[picked >= 0]


def _spread_over(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows), min(count, len(rows)), endpoint=False).astype(np.int64)]


def with_stand_ins(labels: Labels, left_out: np.ndarray) -> Labels:
    """Give a row to each class that nothing teaches: an unlabelled one, or else a spare label's."""
    if not labels.target.encoding.one_hot or labels.counts.all():
        return labels
    missing, free = np.flatnonzero(labels.counts == 0), ~labels.labelled
    free[left_out] = False
    rows = np.flatnonzero(free)[: len(missing)]
    if len(rows) < len(missing):
        rows = np.append(rows, labels.can_spare(np.flatnonzero(labels.labelled)))[: len(missing)]
    if len(rows) < len(missing):
        raise InputError(
            f"{len(labels):,} rows are too few for {labels.target.width:,} classes. Give more "
            "rows, or list fewer classes."
        )
    return labels.add(rows, missing, Source.STAND_IN)
