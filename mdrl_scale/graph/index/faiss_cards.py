"""The same faiss-gpu index on several cards, each of which takes a share of the queries.

faiss is handed the addresses of tensors, on the host or a card, so that nothing is copied for it.
It runs on streams of its own, so the cards are waited for before and after each call.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mdrl_scale.graph.index.faiss_kinds import Cagra, InvertedLists, address, faiss

log = logging.getLogger("mdrl_scale")


class FaissCards:
    def __init__(self, kind: Cagra | InvertedLists, cards: list[int], seed: int) -> None:
        self.kind, self.cards, self.seed = kind, cards, seed
        self._indexes: list[Any] = []
        self._points: list[Tensor] = []  # CAGRA only points to them

    def load(self, points: Tensor) -> None:
        """Index these points, in place of any others."""
        try:
            self._load(points)
        except RuntimeError as error:  # as cuVS may on data with many copies
            if not isinstance(self.kind, Cagra):
                raise
            log.warning("Search uses inverted lists, as CAGRA failed: %s", str(error))
            self.kind = InvertedLists()
            self._load(points)

    def search(self, queries: Tensor, k: int, effort: float) -> tuple[Tensor, Tensor]:
        """Squared distances and ids, which faiss may pad, on the device of the queries."""
        calls: list[list[Callable[[], None]]] = []
        results = []
        shares = queries.tensor_split(min(len(self.cards), len(queries)))
        step = self.kind.queries_at_once(queries.shape[1], k, effort)
        for card, index, share in zip(self.cards, self._indexes, shares, strict=False):
            share, settings = _near(card, share), self.kind.settings(index, k, effort)
            squared = share.new_empty((len(share), k))
            ids = share.new_empty((len(share), k), dtype=torch.int64)
            results.append((share, squared, ids))
            calls.append([])
            for some, *found in zip(*(part.split(step) for part in results[-1]), strict=True):
                outputs = address(found[0]), faiss.cast_integer_to_idx_t_ptr(found[1].data_ptr())
                calls[-1].append(
                    partial(index.search_c, len(some), address(some), k, *outputs, settings)
                )
        self._run(calls)
        squared, ids = (torch.cat([one[i].to(queries.device) for one in results]) for i in (1, 2))
        return squared, ids

    def _load(self, points: Tensor) -> None:
        self._indexes, self._points = [], []  # frees the cards first
        self._indexes = [self.kind.new_index(card, *points.shape) for card in self.cards]
        plans = [
            self.kind.filling(index, card, _near(card, points), self.seed)
            for card, index in zip(self.cards, self._indexes, strict=True)
        ]
        self._run([calls for calls, _ in plans])
        if isinstance(self.kind, Cagra):
            self._points = [tensors[0] for _, tensors in plans]

    def _run(self, calls: Sequence[Sequence[Callable[[], None]]]) -> None:
        """Each card's calls in turn. An index is not thread-safe, so each has one thread."""
        self._wait()
        with ThreadPoolExecutor(len(calls)) as pool:
            list(pool.map(lambda own: [call() for call in own], calls))
        self._wait()

    def _wait(self) -> None:
        for card in {*self.cards, torch.cuda.current_device()}:
            torch.cuda.synchronize(card)


def _near(card: int, rows: Tensor) -> Tensor:
    """Where that card's index reads them best. From the host, faiss fetches rows by pages."""
    return (rows if rows.device.type == "cpu" else rows.to(f"cuda:{card}")).contiguous()
