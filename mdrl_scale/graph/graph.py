"""One rank's share of a weighted graph."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import LowRank, Operator, make_operator
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Graph:
    """A weighted graph, whose rows are reordered so that neighbours lie together in memory.

    The ranks' `rows`, end to end, list the input's row at each *position*. `weights` has one row
    for each of this rank's `rows`, and one column for each position.
    """

    rows: np.ndarray
    size: int
    weights: sp.csr_matrix | np.ndarray | LowRank
    diagnostics: dict[str, Any]
    # cupy's starts, columns and values of the same weights, if they were built on a GPU. It is no
    # argument, so that `replace` drops it with the weights.
    on_gpu: tuple[Any, ...] | None = field(default=None, init=False, repr=False, compare=False)

    def operator(self, job: Job) -> Operator:
        """A collective: return the operator by which the solvers multiply with the weights."""
        return make_operator(self.weights, ranks=job.ranks, device=job.device, on_gpu=self.on_gpu)

    def neighbours(self, k: int, job: Job) -> np.ndarray:
        """A collective: list the input's rows at the ends of each held row's k heaviest edges.

        A row with fewer edges fills its list with itself. The graph must be sparse.
        """
        if not isinstance(self.weights, sp.csr_matrix):
            raise InputError("A complete graph has no lists of neighbours. Use graph=knn.")
        row_at = job.ranks.concatenate(np.asarray(self.rows))
        lists = np.repeat(self.rows[:, None], k, axis=1)
        for start in range(0, len(lists), _BLOCK_ROWS):
            block = self.weights[start : start + _BLOCK_ROWS]
            row = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
            # Positive floats sort as their bits do, so one key orders by row, then by weight.
            order = np.argsort((row << 32) - block.data.view(np.int32))
            place = np.arange(block.nnz) - block.indptr[row]
            kept = place < k
            lists[start + row[kept], place[kept]] = row_at[block.indices[order[kept]]]
        return lists

    def in_input_order(self, ranks: Ranks) -> sp.csr_matrix:
        """A collective: gather a sparse graph on the first rank, in the order of the input."""
        held = self.weights
        assert isinstance(held, sp.csr_matrix)
        row_at = ranks.concatenate(np.asarray(self.rows)).astype(np.int32)
        values, columns, degrees = (
            ranks.exchange([array] + [array[:0]] * (ranks.size - 1))[0]
            for array in (held.data, row_at[held.indices], np.diff(held.indptr).astype(np.int64))
        )
        shape = self.size, self.size
        if not ranks.first:
            return sp.csr_matrix(shape, dtype=held.dtype)
        starts = np.append(0, np.cumsum(degrees))
        weights = sp.csr_matrix((values, columns, starts), shape)[np.argsort(row_at)]
        weights.sort_indices()
        return weights

    def part(self, span: slice) -> "Graph":
        """Return a graph that holds only this slice of the rows."""
        held = self.weights
        if isinstance(held, LowRank):
            weights = LowRank(held.factor[span].copy(), held.diagonal[span].copy())
            return replace(self, rows=self.rows[span], weights=weights)
        return replace(self, rows=self.rows[span], weights=held[span].copy())

    def state(self) -> Bundle:
        weights = self.weights
        if isinstance(weights, np.ndarray):
            arrays = {"dense": weights}
        elif isinstance(weights, sp.csr_matrix):
            arrays = {"data": weights.data, "indices": weights.indices, "indptr": weights.indptr}
        else:
            arrays = {"factor": weights.factor, "diagonal": weights.diagonal}
        return {"rows": self.rows, "size": self.size, "diagnostics": self.diagnostics, **arrays}

    @classmethod
    def from_state(cls, state: Bundle) -> "Graph":
        if "dense" in state:
            weights = state["dense"]
        elif "factor" in state:
            weights = LowRank(state["factor"], state["diagonal"])
        else:
            arrays = state["data"], state["indices"], state["indptr"]
            weights = sp.csr_matrix(arrays, shape=(len(state["rows"]), state["size"]))
        return cls(state["rows"], state["size"], weights, state["diagnostics"])
