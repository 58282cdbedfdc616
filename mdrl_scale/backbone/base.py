"""What text and image backbones share: from cells to unit vectors, with or without a gradient."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from mdrl_scale.backbone.cells import PART_READ, Cell, Unreadable, stand_in
from mdrl_scale.backbone.linear import Linear, replace_linear_layers
from mdrl_scale.backbone.workers import run_pieces, sent
from mdrl_scale.backend.precision import fast_types, full_precision

# Some cells' places, and the model's input for them. Or one place, and why it is not read whole.
# A long cell has its place several times.
Piece = tuple[list[int], Any]

_MOST_ROUNDING = 0.15  # of a probe's vector, as a share of its distance from the other's


class Backbone(nn.Module):
    """A pretrained model that gives each cell a unit vector."""

    probe: np.ndarray  # the pretrained model's vectors for `probe_inputs`, set when it is loaded
    autocasts = True  # its other layers need autocast to take what a `Linear` gives in bfloat16

    def __init__(self, model: nn.Module, device: str, kept_pieces: int) -> None:
        """The activations of `kept_pieces` pieces of a training batch fit in memory at once."""
        super().__init__()
        self.kept_pieces = kept_pieces
        replace_linear_layers(model)
        self.model, self.device = model.to(device).eval(), device
        self.versions: list[Any] = [self.model]  # each gives a vector
        self.embeds_in = self.trains_in = torch.float32
        # A few labels reach few words, and the table of all words is half of a small model.
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)

    @abstractmethod
    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Yield the cells in pieces that suit the device. `seeds` let each cell be augmented."""

    @abstractmethod
    def pooled(self, inputs: Any) -> Tensor:
        """Return the vectors of a piece, as cells × versions × width."""

    @abstractmethod
    def probe_inputs(self) -> Any:
        """Return the input for two fixed cells, whose vectors show how the model was set up."""

    def is_small(self, inputs: Any) -> bool:
        """Tell whether a piece is so little work that one thread does it sooner than several."""
        return False

    @property
    def width(self) -> int:
        return self.probe.shape[1]

    def embed(self, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """Return the versions' vectors side by side, and why some cells were not read whole."""
        with torch.no_grad():
            vectors, faults = self._vectors(cells, None)
        return vectors.cpu().numpy(), faults

    def forward(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Tensor:
        return self._vectors(cells, seeds)[0]

    def probed(self) -> np.ndarray:
        with torch.no_grad():
            return self._unit(self.probe_inputs())[:, 0].cpu().numpy()

    def use_fast_types(self) -> None:
        """Multiply in the device's fastest type that suits the pretrained model.

        Some models have a few huge activations, beside which int8 would round the rest away.
        """
        types = [getattr(torch, name) for name in fast_types(self.device)]
        wider = torch.bfloat16 if torch.bfloat16 in types else torch.float32
        if torch.int8 in types:
            self._multiply_in(torch.int8, wider)
            allowed = _MOST_ROUNDING * np.linalg.norm(self.probe[0] - self.probe[1])
            with suppress(RuntimeError):  # a build of torch may lack the operators
                if np.linalg.norm(self.probed() - self.probe, axis=1).max() <= allowed:
                    return
        self._multiply_in(wider, wider)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that a row's vector does not depend on its batch or rank."""
        return self

    def operations(self, cells: Sequence[Cell]) -> float:
        """Return the mean count of floating-point operations that embedding one of them takes."""
        with ExitStack() as undo, FlopCounterMode(display=False) as counter:
            undo.callback(self._multiply_in, self.embeds_in, self.trains_in)
            self._multiply_in(torch.float32, torch.float32)  # the counter knows no int8
            for _, inputs in self.pieces(cells):
                if not isinstance(inputs, Unreadable):
                    self._unit(inputs)
        return counter.get_total_flops() / len(cells)

    def freeze_trunk(self) -> None:
        """Leave only the upper half of the layers to be trained, where its spec `has_trunk`."""

    def tuned_weights(self) -> dict[str, np.ndarray]:
        trained = (pair for pair in self.named_parameters() if pair[1].requires_grad)
        return {name: value.detach().cpu().numpy().copy() for name, value in trained}

    def take_weights(self, tuned: dict[str, np.ndarray]) -> bool:
        """Load what `tuned_weights` returned, and return whether the model has all those layers."""
        tensors = {name: torch.tensor(value) for name, value in tuned.items()}
        return not self.load_state_dict(tensors, strict=False).unexpected_keys

    def keep_frozen(self, tuned: Collection[str]) -> None:
        """Keep the present model as the first version, before the parameters so named change.

        The versions share all other parameters, and each module that has only those.
        """
        changing = {id(one) for name, one in self.named_parameters() if name in tuned}
        shared: dict[int, Any] = {id(p): p for p in self.parameters() if id(p) not in changing}
        for module in self.model.modules():
            if changing.isdisjoint(map(id, module.parameters())):
                shared[id(module)] = module
        self.versions = [copy.deepcopy(self.model, shared), self.model]

    def _multiply_in(self, embedding: torch.dtype, training: torch.dtype) -> None:
        self.embeds_in, self.trains_in = embedding, training
        for module in self.modules():
            if isinstance(module, Linear):
                module.multiply_in(embedding, training)

    def _vectors(
        self, cells: Sequence[Cell], seeds: Sequence[Any] | None
    ) -> tuple[Tensor, dict[int, str]]:
        """Return the vectors, and why some cells were not read whole.

        In training, later pieces run again in the backward pass, so any batch size fits.
        """
        places, faults = list[int](), dict[int, str]()

        def readable() -> Iterator[Any]:
            for own, inputs in self.pieces(cells, seeds):
                if isinstance(inputs, Unreadable):
                    faults[own[0]] = inputs.reason
                else:
                    places.extend(own)
                    yield inputs

        if torch.is_grad_enabled():
            again = partial(checkpoint, self._unit, use_reentrant=False)
            pieces = enumerate(readable())
            found = [self._unit(one) if n < self.kept_pieces else again(one) for n, one in pieces]
        else:
            found = run_pieces(self._unit, readable(), self.device, self.is_small)
        sums = torch.zeros(len(cells), len(self.versions), self.width, device=self.device)
        rows = sent(torch.tensor(places, dtype=torch.int64), self.device)
        for start, vectors in zip(accumulate(map(len, found), initial=0), found, strict=False):
            own = rows[start : start + len(vectors)]
            sums.index_put_((own,), vectors, accumulate=True)
        lengths, unread = torch.ones(len(cells), 1, 1), torch.ones(len(cells), 1, 1)
        lengths[list(faults)], unread[places] = PART_READ, 0
        mark = torch.from_numpy(stand_in(self.width))
        lengths, unread, mark = (sent(one, self.device) for one in (lengths, unread, mark))
        return (nn.functional.normalize(sums, dim=2) * lengths + unread * mark).flatten(1), faults

    @full_precision()
    def _unit(self, inputs: Any) -> Tensor:
        dtype = self.trains_in if torch.is_grad_enabled() else self.embeds_in
        mixed = self.autocasts and dtype == torch.bfloat16
        with torch.autocast(self.device, torch.bfloat16, enabled=mixed):
            pooled = self.pooled(inputs)
        return nn.functional.normalize(pooled.float(), dim=2)
