"""Read some rows of the data again, each rank its own share of them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.share import Share
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.runtime.job import Job

T = TypeVar("T")


def read_again(
    table: Table,
    columns: Sequence[str],
    rows: np.ndarray,
    work: Callable[[np.ndarray, Batch, np.ndarray], T],
    job: Job,
) -> list[T]:
    """A collective: return what `work` makes of each batch that has some of the ascending `rows`.

    `work` gets those rows, the batch, and their places in it.
    """
    ranks = job.ranks
    share = table.shared(Share.of_rank(ranks.rank, ranks.size))
    counts = gather_or_raise(lambda: share.count() if ranks.rank + 1 < ranks.size else 0, ranks)
    first, stop = np.append(np.cumsum([0, *counts[:-1]]), np.iinfo(int).max)[ranks.rank :][:2]
    own = rows[slice(*np.searchsorted(rows, [first, stop]))]

    def read_own() -> list[T]:
        results, done = [], 0
        for places, batch in share.pick(columns, own - first):
            if job.stop.is_set():
                raise Preempted
            results.append(work(own[done : done + len(places)], batch, places))
            done += len(places)
        if done < len(own):
            raise InputError(f"{table.origin} has fewer rows than it had.")
        return results

    return [result for part in gather_or_raise(read_own, ranks) for result in part]
