"""A trained network as an embedding."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from mdrl_scale.embed.encoders import Architecture, build_encoder
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

# On the CPU, hidden layers of this many rows stay in the cache.
_ROWS_AT_ONCE = {"cpu": 2048, "cuda": 1 << 17}


@dataclass
class Network:
    """x ↦ (encoder(x) − centre) / unit."""

    architecture: Architecture
    encoder: nn.Module
    centre: np.ndarray
    unit: float = 1.0
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return len(self.centre)

    def transform(self, block: np.ndarray, device: str = "cpu") -> np.ndarray:
        points = encode(self.encoder.to(device), block, device)
        points -= self.centre
        points /= self.unit
        return points

    def transform_tensor(self, rows: torch.Tensor) -> torch.Tensor:
        """As `transform`, on the device of `rows`."""
        encoder = self.encoder.to(rows.device).eval()
        with torch.no_grad():
            pieces = [encoder(part).float() for part in rows.split(_ROWS_AT_ONCE[rows.device.type])]
        return (torch.cat(pieces) - torch.tensor(self.centre, device=rows.device)) / self.unit

    def state(self) -> Bundle:
        fields = {name: value for name, value in vars(self).items() if name != "encoder"}
        return {"kind": "network", "weights": weights_of(self.encoder), **fields}

    @classmethod
    def from_state(cls, state: Bundle) -> "Network":
        encoder = build_encoder(state["architecture"], seed=0)
        set_weights(encoder, state["weights"])
        fields = {name: value for name, value in state.items() if name not in ("kind", "weights")}
        return cls(encoder=encoder, **fields)


def encode(encoder: nn.Module, block: np.ndarray, device: str) -> np.ndarray:
    """The output of an encoder that is on `device`, in float32 and with dropout off."""
    encoder.eval()
    step, pieces = _ROWS_AT_ONCE[device], []
    with torch.no_grad():
        for start in range(0, max(len(block), 1), step):
            rows = torch.from_numpy(np.array(block[start : start + step], np.float32))
            pieces.append(encoder(rows.to(device)).float().cpu().numpy())
    return np.concatenate(pieces)


def weights_of(encoder: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in encoder.state_dict().items()}


def set_weights(encoder: nn.Module, weights: dict[str, np.ndarray]) -> None:
    try:
        encoder.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise InputError(
            f"The saved weights do not fit the encoder: {error} Restore its code, or train again."
        ) from None
