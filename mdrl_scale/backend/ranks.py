"""Collectives between the processes of one job. With one process, each is a plain function."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mdrl_scale.backend.arrays import Array, is_tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place in the job. Every rank must call each method, in the same order.

    With `size` above 1, torch.distributed's default group is up. gloo carries what is on the
    host, and NCCL what is on a GPU.
    """

    rank: int = 0
    size: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def bounds(self, rows: int) -> np.ndarray:
        """Return the first row of each rank, followed by `rows`. Not a collective."""
        return np.arange(self.size + 1, dtype=np.int64) * rows // self.size

    def local_rows(self, rows: int) -> slice:
        """Return this rank's slice of the input's rows. Not a collective."""
        bounds = self.bounds(rows)
        return slice(int(bounds[self.rank]), int(bounds[self.rank + 1]))

    def sum(self, values: Any) -> np.ndarray:
        return self._reduce(values, "SUM")

    def max(self, values: Any) -> np.ndarray:
        return self._reduce(values, "MAX")

    def any(self, flag: bool) -> bool:
        return bool(self.max(int(flag)))

    def barrier(self) -> None:
        self.any(False)

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, on every rank. It pickles them, so keep them small."""
        if self.size == 1:
            return [value]
        import torch.distributed as dist

        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def gather_by_key(self, values: dict[int, T]) -> list[T]:
        """Merge all ranks' dicts, and return the values in the order of their keys."""
        merged = {key: value for part in self.gather(values) for key, value in part.items()}
        return [merged[key] for key in sorted(merged)]

    def agreed(self, value: T) -> T:
        """Return the first rank's value, since ranks on unlike CPUs may round differently."""
        return self.gather(value if self.first else None)[0]  # type: ignore[return-value]

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Return every rank's rows in rank order, on every rank."""
        return values if self.size == 1 else self.exchange([values] * self.size)[0]

    def exchange(self, outgoing: list[Array]) -> tuple[Array, np.ndarray]:
        """Send `outgoing[r]` to rank r. Return the rows received, and their count by sender.

        Either all ranks send numpy arrays, or all send tensors, which stay on their device.
        """
        counts = np.array([len(part) for part in outgoing], np.int64)
        if self.size == 1:
            return outgoing[0], counts
        import torch
        import torch.distributed as dist

        expected = np.empty_like(counts)
        dist.all_to_all_single(torch.from_numpy(expected), torch.from_numpy(counts))
        if is_tensor(outgoing[0]):
            leaving = torch.cat(outgoing).contiguous()
            arrived = leaving.new_empty((int(expected.sum()), *leaving.shape[1:]))
            if all(leaving.shape[1:]):  # rows of no columns hold nothing to send
                dist.all_to_all_single(arrived, leaving, expected.tolist(), counts.tolist())
            return arrived, expected
        sent = np.ascontiguousarray(np.concatenate(outgoing))
        received = np.empty((expected.sum(), *sent.shape[1:]), sent.dtype)
        row_bytes = sent.itemsize * int(np.prod(sent.shape[1:]))
        dist.all_to_all_single(
            torch.from_numpy(received.reshape(-1).view(np.uint8)),
            torch.from_numpy(sent.reshape(-1).view(np.uint8)),
            (expected * row_bytes).tolist(),
            (counts * row_bytes).tolist(),
        )
        return received, expected

    def take(self, local_values: np.ndarray, wanted: np.ndarray, rows: int) -> np.ndarray:
        """Return the rows `wanted` of an array of which each rank holds its local rows."""
        if self.size == 1:
            return local_values[wanted]
        owner = np.searchsorted(self.bounds(rows), wanted, side="right") - 1
        asked, counts = self.exchange([wanted[owner == rank] for rank in range(self.size)])
        answers = local_values[asked - self.local_rows(rows).start]
        received, _ = self.exchange(np.split(answers, np.cumsum(counts)[:-1]))
        values = np.empty_like(received)
        values[np.argsort(owner, kind="stable")] = received
        return values

    def send_to_owners(self, values: np.ndarray, row_ids: np.ndarray, rows: int) -> np.ndarray:
        """Send each row to the rank that owns it. The ranks' `row_ids` hold each row once."""
        if self.size > 1:
            owner = np.searchsorted(self.bounds(rows), row_ids, side="right") - 1
            values, _ = self.exchange([values[owner == rank] for rank in range(self.size)])
            row_ids, _ = self.exchange([row_ids[owner == rank] for rank in range(self.size)])
        local_values = np.empty_like(values)
        local_values[row_ids - self.local_rows(rows).start] = values
        return local_values

    def _reduce(self, values: Any, operation: str) -> np.ndarray:
        result = np.array(values, order="C")
        if self.size > 1:
            import torch
            import torch.distributed as dist

            flat = torch.from_numpy(result.reshape(-1))
            dist.all_reduce(flat, getattr(dist.ReduceOp, operation))
        return result
