"""What text and image backbones share: from cells to unit vectors, with or without a gradient."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from mdrl_scale.backbone.cells import PART_READ, Cell, Unreadable, stand_in
from mdrl_scale.backend.precision import full_precision

# Some cells' places, and the model's input for them. Or one place, and why it is not read whole.
# A long cell has its place several times.
Piece = tuple[list[int], Any]


class Backbone(nn.Module):
    """A pretrained model that gives each cell a unit vector."""

    probe: np.ndarray  # the pretrained model's vectors for `probe_inputs`, set when it is loaded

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
        """Yield the cells in pieces that suit the device. `seeds` let each cell be augmented."""

    @abstractmethod
    def pooled(self, inputs: Any) -> Tensor:
        """Return a vector for each cell of a piece."""

    @abstractmethod
    def probe_inputs(self) -> Any:
        """Return the input for two fixed cells, whose vectors show how the model was set up."""

    @property
    def width(self) -> int:
        return self.probe.shape[1]

    def embed(self, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """Return the vectors, and why some cells were not read whole."""
        with torch.no_grad():
            vectors, faults = self._vectors(cells, None)
        return vectors.cpu().numpy(), faults

    def forward(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Tensor:
        return self._vectors(cells, seeds)[0]

    def probed(self) -> np.ndarray:
        with torch.no_grad():
            return self._unit(self.probe_inputs()).cpu().numpy()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that a row's vector does not depend on its batch or rank."""
        return self

    def operations(self, cells: Sequence[Cell]) -> float:
        """Return the mean count of floating-point operations that embedding one of them takes."""
        with FlopCounterMode(display=False) as counter:
            for _, inputs in self.pieces(cells):
                if not isinstance(inputs, Unreadable):
                    self._unit(inputs)
        return counter.get_total_flops() / len(cells)

    def tuned_weights(self) -> dict[str, np.ndarray]:
        trained = (pair for pair in self.named_parameters() if pair[1].requires_grad)
        return {name: value.detach().cpu().numpy().copy() for name, value in trained}

    def take_weights(self, tuned: dict[str, np.ndarray]) -> bool:
        """Load what `tuned_weights` returned, and return whether the model has all those layers."""
        tensors = {name: torch.tensor(value) for name, value in tuned.items()}
        return not self.load_state_dict(tensors, strict=False).unexpected_keys

    def _vectors(
        self, cells: Sequence[Cell], seeds: Sequence[Any] | None
    ) -> tuple[Tensor, dict[int, str]]:
        """Return the vectors, and why some cells were not read whole.

        In training, later pieces run again in the backward pass, so any batch size fits.
        """
        sums = torch.zeros(len(cells), self.width, device=self.device)
        read, faults, number = np.zeros(len(cells), bool), {}, 0
        for places, inputs in self.pieces(cells, seeds):
            if isinstance(inputs, Unreadable):
                faults[places[0]] = inputs.reason
                continue
            if number < self.kept_pieces or not torch.is_grad_enabled():
                found = self._unit(inputs)
            else:
                found = checkpoint(self._unit, inputs, use_reentrant=False)
            sums.index_put_((torch.tensor(places, device=self.device),), found, accumulate=True)
            read[places], number = True, number + 1
        lengths, stand_ins = np.ones((len(cells), 1), np.float32), np.zeros(sums.shape, np.float32)
        lengths[list(faults)], stand_ins[~read] = PART_READ, stand_in(self.width)
        vectors = nn.functional.normalize(sums) * sums.new_tensor(lengths)
        return vectors + sums.new_tensor(stand_ins), faults

    @full_precision()
    def _unit(self, inputs: Any) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.mixed):
            pooled = self.pooled(inputs)
        return nn.functional.normalize(pooled.float())
