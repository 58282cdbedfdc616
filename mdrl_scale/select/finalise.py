"""The last word on each row: a given label stands, and a row out of reach is marked."""

import numpy as np

from mdrl_scale.data.rows import blocks
from mdrl_scale.methods import MethodOutput
from mdrl_scale.targets import Scores, Target

SOURCES = ("given", "predicted", "unreached")
GIVEN, PREDICTED, UNREACHED = range(len(SOURCES))


def finalise(predictions: Scores, outputs: list[MethodOutput], given: Target) -> np.ndarray:
    """Each row's source. Rewrites the predictions of given and unreached rows in place."""
    sources = np.full(len(given), PREDICTED, np.int8)
    reached = [output.reached for output in outputs if output.reached is not None]
    if reached:
        sources[~np.logical_or.reduce(reached)] = UNREACHED
    sources[given.labelled] = GIVEN
    special = np.flatnonzero(sources != PREDICTED)
    for span in blocks(slice(0, len(special)), 4 * given.width):
        rows = special[span]
        # Held-out labels say nothing of rows that no label reaches.
        dense, labels = given.unsure(predictions[rows]), given.take(rows)
        dense[labels.labelled] = labels.right_hand_side()
        predictions.put(rows, dense)
    return sources


def doubt_unreadable(
    predictions: Scores, sources: np.ndarray, unreadable: np.ndarray, target: Target
) -> None:
    """In place: a row whose text or image is missing counts as unreached, unless it is given."""
    lost = np.flatnonzero(unreadable & (sources == PREDICTED))
    sources[lost] = UNREACHED
    for span in blocks(slice(0, len(lost)), 4 * target.width):
        predictions.put(lost[span], target.unsure(predictions[lost[span]]))
