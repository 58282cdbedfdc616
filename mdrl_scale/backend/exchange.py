"""Move device arrays between ranks: by NCCL from a GPU, by gloo from the CPU."""

from typing import Any

import numpy as np

from mdrl_scale.backend.kernels import Array, Kernels
from mdrl_scale.backend.ranks import Ranks


class Link:
    """Collectives on device arrays, which count the bytes that this rank hands over."""

    def __init__(self, ranks: Ranks, kernels: Kernels) -> None:
        self.ranks = ranks
        self.kernels = kernels
        self.bytes_sent = 0

    def sum(self, sums: np.ndarray) -> np.ndarray:
        """Return the total over ranks of a few numbers on the host."""
        if self.ranks.size == 1:
            return sums
        self.bytes_sent += sums.nbytes
        return self.ranks.sum(sums)

    def add_up(self, values: Array) -> None:
        """Replace device `values` by their total over ranks."""
        if self.ranks.size > 1:
            import torch.distributed as dist

            self.bytes_sent += values.nbytes
            dist.all_reduce(self._tensor(values))

    def swap(self, sent: Array, counts: list[int], received: Array, expected: list[int]) -> None:
        """Send `counts[r]` rows to each rank r, and receive `expected[r]` rows from it."""
        import torch.distributed as dist

        self.bytes_sent += sent.nbytes
        dist.all_to_all_single(self._tensor(received), self._tensor(sent), expected, counts)

    def _tensor(self, values: Array) -> Any:
        """View `values` as a tensor. cupy and torch share CUDA's default stream and its order."""
        import torch

        return torch.from_dlpack(values)


class Halo:
    """The ghosts, which are other ranks' rows that this rank's edges reach, and their exchange."""

    def __init__(self, columns: np.ndarray, bounds: np.ndarray, link: Link) -> None:
        self.link = link
        self.start, self.stop = (int(end) for end in bounds[link.ranks.rank :][:2])
        self.ghosts = np.unique(columns[(columns < self.start) | (columns >= self.stop)])
        wanted = np.split(self.ghosts.astype(np.int64), np.searchsorted(self.ghosts, bounds[1:-1]))
        asked, counts = link.ranks.exchange(wanted)
        self._expected = [len(part) for part in wanted]
        self._counts = counts.tolist()
        self._boundary = asked - self.start
        self._boundary_on_device = link.kernels.upload(self._boundary, np.int64)

    def renumber(self, columns: Array) -> Array:
        """Turn column numbers into places in a vector: this rank's rows first, then the ghosts."""
        ghosts, kernels = self.ghosts, self.link.kernels
        local = (columns - self.start).astype(np.int32, copy=False)
        if len(ghosts):
            if not isinstance(columns, np.ndarray):
                ghosts = kernels.upload(ghosts, columns.dtype)
            outside = (columns < self.start) | (columns >= self.stop)
            places = ghosts.searchsorted(columns[outside]).astype(np.int32)
            local[outside] = places + (self.stop - self.start)
        return local

    def fill(self, vector: Array) -> None:
        """Bring the ghost rows of a device vector up to date."""
        sent = vector.take(self._boundary_on_device, axis=0)
        self.link.swap(sent, self._counts, vector[self.stop - self.start :], self._expected)

    def fetch(self, values: np.ndarray) -> np.ndarray:
        """Return the ghosts' entries of a host array of which each rank holds its own rows."""
        parts = np.split(values[self._boundary], np.cumsum(self._counts)[:-1])
        return self.link.ranks.exchange(parts)[0]
