"""Give each class that has no label some rows to be learnt from. They never judge."""

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.targets import Scores

# With no true label, so many rows are seeds: that many a class, within a number and a share.
_A_CLASS, _FEWEST, _MOST_SHARE = 10, 200, 0.2


def with_seeds(labels: Labels, rows: np.ndarray, beliefs: np.ndarray, named: np.ndarray) -> Labels:
    """Seed each `named` class with no label by some of `rows`, as many as its share calls for.

    They are spread over the surer half of the class, since the very surest are all alike. Tags are
    learnt one by one, so they need seeds only where no row has a label.
    """
    count, width, encoding = int(labels.labelled.sum()), labels.target.width, labels.target.encoding
    if count and not encoding.one_hot:
        return labels
    missing = np.flatnonzero(named & (labels.counts[:width] == 0))
    total = count or min(max(_A_CLASS * width, _FEWEST), _MOST_SHARE * len(rows))
    free, likeliest = ~labels.labelled[rows], beliefs.argmax(axis=1)
    sizes, classes = np.bincount(likeliest, minlength=width), np.full(len(rows), -1)
    for code in missing[np.argsort(sizes[missing], kind="stable")]:  # small ones have less choice
        wanted = max(round(total * sizes[code] / len(rows)), 1)
        surest = np.flatnonzero(free)[np.argsort(-beliefs[free, code], kind="stable")]
        surest = surest[: max(sizes[code] // 2, wanted)]
        picked = surest[
            np.linspace(0, len(surest), wanted, endpoint=False).astype(int)[: len(surest)]
        ]
        classes[picked], free[picked] = code, False
    seeds = np.flatnonzero(classes >= 0)
    if encoding.one_hot:
        return labels.add(rows[seeds], classes[seeds], Source.SEED)
    tags = labels.target.decision.decide(Scores.dense(beliefs[seeds]))[0]
    tags[np.arange(len(seeds)), classes[seeds]] = 1
    return labels.add(rows[seeds], tags, Source.SEED)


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
