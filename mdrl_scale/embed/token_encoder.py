"""The network of the text student, which also sees the order of a text's first tokens."""

import torch
from torch import Tensor, nn

from mdrl_scale.backend.device import by_device

_ROWS_AT_ONCE = by_device(cpu=128, gpu=1 << 13)  # on a CPU, so many stay in the cache
_POSITION_SCALE = 5  # so that the positions learn as fast as the products of many weights do


class TokenEncoder(nn.Module):
    """A convolution over pairs of tokens, pooled by its maximum (Kim 2014), and a perceptron.

    The last `tokens` inputs are lines of `table`, which is not trained. The others are features.
    """

    table: Tensor

    def __init__(
        self, inputs: int, tokens: int, table: list[int], hidden: list[int], width: int
    ) -> None:
        super().__init__()
        filters, units = hidden
        self.tokens = tokens
        self.register_buffer("table", torch.zeros(table, dtype=torch.float16))
        self.pairs = nn.Conv1d(table[1], filters, 2)
        self.positions = nn.Parameter(torch.zeros(filters, tokens - 1))
        self.perceptron = nn.Sequential(
            nn.Linear(inputs - tokens + filters, units), nn.GELU(), nn.Linear(units, width)
        )

    def forward(self, rows: Tensor) -> Tensor:
        runs = rows[:, -self.tokens :].long().split(_ROWS_AT_ONCE[rows.device.type])
        found = torch.cat([self._pooled(run) for run in runs])
        return self.perceptron(torch.cat([rows[:, : -self.tokens], found.relu()], dim=1))

    def _pooled(self, ids: Tensor) -> Tensor:
        vectors = nn.functional.embedding(ids, self.table).float()
        return self.pairs(vectors.mT).add_(_POSITION_SCALE * self.positions).max(dim=2).values
