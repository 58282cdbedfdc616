"""The last word on each row: a given label stands, and a row out of reach is marked."""

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.rows import blocks
from mdrl_scale.labels.screening.screen import Screening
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
    predictions.rewrite(np.flatnonzero(sources == UNREACHED), given.unsure)
    give_labels(predictions, sources, rows := np.flatnonzero(given.labelled), given.take(rows))
    return sources


def give_labels(predictions: Scores, sources: np.ndarray, rows: np.ndarray, labels: Target) -> None:
    """In place: these rows have these labels for certain. One with unknown cells is not given."""
    sources[rows[labels.complete]] = GIVEN
    for span in blocks(slice(0, len(rows)), 4 * labels.width):
        predictions.put(rows[span], labels.take(span).with_given(predictions[rows[span]]))


def restore_labels(
    predictions: Scores,
    sources: np.ndarray,
    given: Target,
    withheld: np.ndarray,
    screening: Screening,
    ranks: Ranks,
) -> None:
    """A collective: give the local rows that were `withheld` their labels, in place."""
    local = ranks.local_rows(len(given))
    # No graph held a copy, so what is unknown of it is predicted as for its original.
    own = (screening.copies >= local.start) & (screening.copies < local.stop)
    own &= ~given.take(screening.copies).complete
    originals = predictions.moved(
        lambda array: ranks.take(array, screening.originals[own], len(given))
    )
    if own.any():
        predictions.put(copies := screening.copies[own] - local.start, originals[:])
        sources[copies] = PREDICTED
    # The known cells of a row that is partly given may have been blurred since they were set.
    rows = np.union1d(withheld, np.flatnonzero(given.labelled & ~given.complete))
    rows = rows[(rows >= local.start) & (rows < local.stop)]
    give_labels(predictions, sources, rows - local.start, given.take(rows))


def doubt_unreadable(
    predictions: Scores, sources: np.ndarray, unreadable: np.ndarray, target: Target
) -> None:
    """In place: a row whose text or image is missing counts as unreached, unless it is given."""
    lost = np.flatnonzero(unreadable & (sources == PREDICTED))
    sources[lost] = UNREACHED
    predictions.rewrite(lost, target.unsure)
