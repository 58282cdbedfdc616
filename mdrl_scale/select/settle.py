"""The last word on each row: a given label stands, and a row out of reach is marked."""

import numpy as np

from mdrl_scale.data.rows import blocks
from mdrl_scale.select.methods import Answer
from mdrl_scale.select.scores import Scores

GIVEN, PREDICTED, UNREACHED = range(3)


def settle(probabilities: Scores, answers: list[Answer], given: np.ndarray) -> np.ndarray:
    """Each row's source. Rewrites the probabilities of given and unreached rows in place."""
    sources = np.full(len(given), PREDICTED, np.int8)
    reached = [answer.reached for answer in answers if answer.reached is not None]
    if reached:
        sources[~np.logical_or.reduce(reached)] = UNREACHED
    sources[given >= 0] = GIVEN
    special = np.flatnonzero(sources != PREDICTED)
    for span in blocks(slice(0, len(special)), 4 * probabilities.classes):
        rows = special[span]
        dense, known = unsure(probabilities[rows]), np.flatnonzero(given[rows] >= 0)
        dense[known] = 0
        dense[known, given[rows][known]] = 1
        probabilities.put(rows, dense)
    return sources


def unsure(probabilities: np.ndarray) -> np.ndarray:
    """The same order of classes, barely above chance: held-out labels say nothing of such rows."""
    return 0.1 * probabilities + 0.9 / probabilities.shape[1]
