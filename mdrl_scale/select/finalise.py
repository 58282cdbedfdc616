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
    # Held-out labels say nothing of rows that no label reaches.
    _doubt(predictions, np.flatnonzero(sources == UNREACHED), given)
    give_labels(predictions, sources, rows := np.flatnonzero(given.labelled), given.take(rows))
    return sources


def give_labels(predictions: Scores, sources: np.ndarray, rows: np.ndarray, labels: Target) -> None:
    """In place: these rows have these labels for certain. One with unknown cells is not given."""
    sources[rows[labels.complete]] = GIVEN
    for span in blocks(slice(0, len(rows)), 4 * labels.width):
        predictions.put(rows[span], labels.take(span).with_given(predictions[rows[span]]))


def doubt_unreadable(
    predictions: Scores, sources: np.ndarray, unreadable: np.ndarray, target: Target
) -> None:
    """In place: a row whose text or image is missing counts as unreached, unless it is given."""
    lost = np.flatnonzero(unreadable & (sources == PREDICTED))
    sources[lost] = UNREACHED
    _doubt(predictions, lost, target)


def _doubt(predictions: Scores, rows: np.ndarray, target: Target) -> None:
    for span in blocks(slice(0, len(rows)), 4 * target.width):
        predictions.put(rows[span], target.unsure(predictions[rows[span]]))
