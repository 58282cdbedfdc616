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
    architecture: Architecture
    encoder: nn.Module
    width: int
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    def transform(self, block: np.ndarray, device: str = "cpu") -> np.ndarray:
        points = np.empty((len(block), self.width), np.float32)
        encoder = self.encoder.to(device).eval()
        step = _ROWS_AT_ONCE[device]
        with torch.no_grad():
            for start in range(0, len(block), step):
                rows = torch.from_numpy(np.array(block[start : start + step], np.float32))
                points[start : start + step] = encoder(rows.to(device)).cpu().numpy()
        return points

    def state(self) -> Bundle:
        return {
            "kind": "network",
            "architecture": self.architecture,
            "weights": weights_of(self.encoder),
            "width": self.width,
            "history": self.history,
            "collapsed": self.collapsed,
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "Network":
        encoder = build_encoder(state["architecture"], seed=0)
        set_weights(encoder, state["weights"])
        return cls(
            state["architecture"], encoder, state["width"], state["history"], state["collapsed"]
        )


def weights_of(encoder: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in encoder.state_dict().items()}


def set_weights(encoder: nn.Module, weights: dict[str, np.ndarray]) -> None:
    try:
        encoder.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise InputError(
            f"The saved weights do not fit the encoder: {error} Restore its code, or train again."
        ) from None
