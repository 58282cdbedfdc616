"""What text and image backbones share: from cells to unit vectors, with or without a gradient."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from mdrl_scale.backbone.cells import Cell, Unreadable, stand_in

# Some cells' places, and the model's input for them. Or one place, and why it has none.
Piece = tuple[list[int], Any]


class Backbone(nn.Module):
    example: ClassVar[Cell]  # any readable cell

    def __init__(self, model: nn.Module, device: str, kept_pieces: int) -> None:
        """The activations of `kept_pieces` pieces of a training batch fit in memory at once."""
        super().__init__()
        self.kept_pieces = kept_pieces
        self.model, self.device, self.mixed = model.to(device).eval(), device, False
        # A few labels reach few words, and the table of all words is half of a small model.
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)

    @abstractmethod
    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Of a size that suits the device. With a seed for each cell, it may be augmented."""

    @abstractmethod
    def pooled(self, inputs: Any) -> Tensor:
        """A vector for each cell of a piece."""

    @cached_property
    def width(self) -> int:
        with torch.no_grad():
            return self._unit(next(self.pieces([self.example]))[1]).shape[1]

    def embed(self, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """The vectors, and why some places hold the stand-in."""
        vectors, faults = np.tile(stand_in(self.width), (len(cells), 1)), {}
        with torch.no_grad():
            for places, inputs in self.pieces(cells):
                if isinstance(inputs, Unreadable):
                    faults[places[0]] = inputs.reason
                else:
                    vectors[places] = self._unit(inputs).cpu().numpy()
        return vectors, faults

    def forward(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Tensor:
        """For training. Later pieces run again in the backward pass, so any batch size fits."""
        vectors = torch.from_numpy(stand_in(self.width)).to(self.device).repeat(len(cells), 1)
        for number, (places, inputs) in enumerate(self.pieces(cells, seeds)):
            if isinstance(inputs, Unreadable):
                continue
            if number < self.kept_pieces:
                vectors[places] = self._unit(inputs)
            else:
                vectors[places] = checkpoint(self._unit, inputs, use_reentrant=False)
        return vectors

    def train(self, mode: bool = True) -> Self:
        """No dropout and no batch statistics, so a row's vector does not depend on its rank."""
        return self

    def operations(self, cells: Sequence[Cell]) -> float:
        """The mean count of floating-point operations that embedding one of them takes."""
        with FlopCounterMode(display=False) as counter:
            for _, inputs in self.pieces(cells):
                if not isinstance(inputs, Unreadable):
                    self._unit(inputs)
        return counter.get_total_flops() / len(cells)

    def tuned_weights(self) -> dict[str, np.ndarray]:
        trained = (pair for pair in self.named_parameters() if pair[1].requires_grad)
        return {name: value.detach().cpu().numpy().copy() for name, value in trained}

    def _unit(self, inputs: Any) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.mixed):
            pooled = self.pooled(inputs)
        return nn.functional.normalize(pooled.float())
