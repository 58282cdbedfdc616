"""Search with faiss-gpu on every card, handing it the addresses of tensors rather than copies.

faiss runs on streams of its own, so each card is waited for before and after a call.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from mdrl_scale.graph.card.regions import Regions
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.faiss_kinds import faiss, kind_for
from mdrl_scale.job import Job


class FaissSearch:
    """Each card holds the same index, and takes a share of the queries."""

    def __init__(self, regions: Regions, job: Job) -> None:
        self.regions, shape = regions, regions.points.shape
        # The own card's room is known. Another may be smaller, or busy.
        self.cards = [
            card
            for card in engine.cards(job)
            if card == engine.current_card() or engine.free_bytes(card) > 4 * regions.points.nbytes
        ]
        self.kind = kind_for(shape[0], shape[1], min(map(engine.free_bytes, self.cards)) / 2)
        self.name, centred = self.kind.name, regions.points - regions.origin
        self.copies = [centred.to(f"cuda:{card}") for card in self.cards]  # CAGRA only points here
        self.indexes = [self.kind.new_index(card, shape[0], shape[1]) for card in self.cards]
        drawn = self.kind.training_rows(shape[0], job.seed)
        training = [
            copy if drawn is None else copy[torch.as_tensor(drawn, device=copy.device)]
            for copy in self.copies
        ]

        def build(index: Any, count: int, sample: Any, points: Any) -> None:
            index.train_c(count, sample)
            if drawn is not None:
                index.add_c(shape[0], points)

        pairs = zip(training, self.copies, strict=True)
        self._on_each_card(
            build, [(len(some), _floats(some), _floats(all_)) for some, all_ in pairs]
        )

    def search(self, positions: Tensor, k: int, effort: float) -> Tensor:
        """As `Regions.search`. Past faiss's limits, that takes over."""
        if not self.kind.allows(k, effort):
            return self.regions.search(positions, k, effort)
        queries = self.regions.points[positions] - self.regions.origin
        shares = queries.tensor_split(min(len(self.cards), len(queries)))
        tensors = []
        for card, share in zip(self.cards, shares, strict=False):
            share, shape = share.to(f"cuda:{card}"), (len(share), k)
            tensors.append(
                (share, share.new_empty(shape), share.new_empty(shape, dtype=torch.int64))
            )

        def search(index: Any, count: int, share: Any, squared: Any, ids: Any) -> None:
            index.search_c(count, share, k, squared, ids, self.kind.settings(index, k, effort))

        pointers = [
            (len(q), _floats(q), _floats(squared), _ids(ids)) for q, squared, ids in tensors
        ]
        self._on_each_card(search, pointers)
        return torch.cat([ids.to(queries.device) for _, _, ids in tensors])

    def _on_each_card(self, call: Callable[..., None], arguments: list[tuple[Any, ...]]) -> None:
        for card in self.cards:
            torch.cuda.synchronize(card)
        with ThreadPoolExecutor(len(arguments)) as pool:
            list(pool.map(lambda index, own: call(index, *own), self.indexes, arguments))
        for card in self.cards:
            torch.cuda.synchronize(card)


def _floats(rows: Tensor) -> Any:
    return faiss.cast_integer_to_float_ptr(rows.data_ptr())


def _ids(rows: Tensor) -> Any:
    return faiss.cast_integer_to_idx_t_ptr(rows.data_ptr())
