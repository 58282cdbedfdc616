"""Search the card's points with faiss-gpu, on all the cards that have room."""

from torch import Tensor

from mdrl_scale.graph.card.regions import Regions
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.faiss_cards import FaissCards
from mdrl_scale.graph.index.faiss_kinds import SEARCH_BYTES, kind_for
from mdrl_scale.runtime.job import Job

_SHARED_FROM_ROWS = 100_000  # with fewer, waking another card costs more than it saves


class FaissSearch:
    def __init__(self, regions: Regions, job: Job) -> None:
        self.regions, (rows, width) = regions, regions.points.shape
        own, needed = engine.current_card(), 4 * regions.points.nbytes + 2 * SEARCH_BYTES
        others = engine.cards(job) if rows >= _SHARED_FROM_ROWS else []
        cards = [own, *(one for one in others if one != own and engine.free_bytes(one) > needed)]
        kind = kind_for(rows, width, min(map(engine.free_bytes, cards)) / 2)
        self.index = FaissCards(kind, cards, job.seed)
        self.index.load(regions.points - regions.origin)
        self.name = self.index.kind.name

    def search(self, positions: Tensor, k: int, effort: float) -> Tensor:
        """As `Regions.search`, which takes over past faiss's limits."""
        if not self.index.kind.allows(k, effort):
            return self.regions.search(positions, k, effort)
        return self.index.search(self.regions.points[positions] - self.regions.origin, k, effort)[1]
