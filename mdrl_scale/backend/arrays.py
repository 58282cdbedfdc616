"""What lets one piece of code serve numpy arrays on the host and torch tensors on a GPU."""

import sys
from typing import Any

import numpy as np

Array = Any  # numpy's or torch's


def is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")  # torch is slow to import


def namespace(values: Array) -> Any:
    """numpy or torch, for the functions that they spell alike."""
    return sys.modules["torch"] if is_tensor(values) else np


def to_host(values: Array) -> np.ndarray:
    return values.cpu().numpy() if is_tensor(values) else values


def to_tensor(values: Array, device: Any) -> Array:
    import torch

    # torch takes neither read-only memory nor negative strides.
    values = values if is_tensor(values) else np.require(values, requirements=["C", "W"])
    return torch.as_tensor(values, device=device)


def placed_like(values: Array, other: Array) -> Array:
    """`values` where `other` is. There is no copy if they are there already."""
    return to_tensor(values, other.device) if is_tensor(other) else to_host(values)
