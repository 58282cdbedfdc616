"""A trained network as an embedding."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from mdrl_scale.backend.arrays import Array, namespace, placed_like
from mdrl_scale.backend.device import by_device
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.embed.encoders import Architecture, build_encoder
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

# On the CPU, hidden layers of this many rows stay in the cache.
_ROWS_AT_ONCE = by_device(cpu=2048, gpu=1 << 17)


@dataclass
class Network:
    """The embedding x ↦ (encoder(x) − centre) / unit."""

    architecture: Architecture
    encoder: nn.Module
    centre: np.ndarray
    unit: float = 1.0
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return len(self.centre)

    def transform(self, block: Array, device: str = "cpu") -> Array:
        points = encode(self.encoder.to(device), block, device)
        points -= placed_like(self.centre, points)
        points /= self.unit
        return points

    def state(self) -> Bundle:
        fields = {name: value for name, value in vars(self).items() if name != "encoder"}
        return {"kind": "network", "weights": weights_of(self.encoder), **fields}

    @classmethod
    def from_state(cls, state: Bundle) -> "Network":
        encoder = build_encoder(state["architecture"], seed=0)
        set_weights(encoder, state["weights"])
        fields = {name: value for name, value in state.items() if name not in ("kind", "weights")}
        return cls(encoder=encoder, **fields)


@full_precision()
def encode(encoder: nn.Module, block: Array, device: str) -> Array:
    """Run an encoder on `device` with dropout off. The result is float32, on `block`'s device."""
    encoder.eval()
    xp, step, pieces = namespace(block), _ROWS_AT_ONCE[device], []
    with torch.no_grad():
        for start in range(0, max(len(block), 1), step):
            # A copy, as a user's encoder may write to its input.
            rows = xp.asarray(block[start : start + step], dtype=xp.float32, copy=True)
            pieces.append(placed_like(encoder(torch.as_tensor(rows, device=device)).float(), block))
    return xp.concatenate(pieces)


def weights_of(encoder: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in encoder.state_dict().items()}


def set_weights(encoder: nn.Module, weights: dict[str, np.ndarray]) -> None:
    try:
        encoder.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise InputError(
            f"The saved weights do not fit the encoder: {error} Restore its code, or train again."
        ) from None
