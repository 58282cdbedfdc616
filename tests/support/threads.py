"""Ranks as threads of this process: no start-up, for work whose only collectives are plain."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.ranks import Ranks


@dataclass(frozen=True)
class _ThreadRanks(Ranks):
    meeting: threading.Barrier = None
    sent: list = None

    def gather(self, value):
        self.sent[self.rank] = pickle.dumps(value)
        self.meeting.wait()
        values = [pickle.loads(one) for one in self.sent]
        self.meeting.wait()
        return values

    def _reduce(self, values, operation):
        return getattr(np, operation.lower())(self.gather(values), axis=0)


def on_threads(size, function):
    """Each rank's result of `function(ranks)`, or else its error."""
    meeting, sent = threading.Barrier(size, timeout=120), [None] * size

    def run(rank):
        try:
            return function(_ThreadRanks(rank, size, meeting, sent))
        except BaseException as error:
            return error

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))
