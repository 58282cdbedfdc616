"""Functions that let one piece of code serve numpy arrays on the host and tensors on a GPU."""

import sys
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

Array = Any  # numpy's or torch's

T = TypeVar("T")

_uploaded: dict[tuple[int, str], Array] = {}  # by the id of the host array, and the device
_derived: dict[Hashable, Any] = {}


def is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")  # torch is slow to import


def is_on_gpu(values: Any) -> bool:
    return is_tensor(values) and values.device.type == "cuda"


def namespace(values: Array) -> Any:
    """Return the library of `values`, numpy or torch, for the functions that they spell alike."""
    return sys.modules["torch"] if is_tensor(values) else np


def to_host(values: Array) -> np.ndarray:
    return values.cpu().numpy() if is_tensor(values) else values


def to_tensor(values: Array, device: Any) -> Array:
    import torch

    # torch takes neither read-only memory nor negative strides.
    values = values if is_tensor(values) else np.require(values, requirements=["C", "W"])
    return torch.as_tensor(values, device=device)


def placed_like(values: Array, other: Array) -> Array:
    """Return `values` in the library and on the device of `other`, copying only if needed."""
    return to_tensor(values, other.device) if is_tensor(other) else to_host(values)


def to_device(block: Any, device: str) -> Any:
    """Move a dense block to a job's device. A sparse block stays on the host."""
    return to_tensor(block, device) if device == "cuda" and isinstance(block, np.ndarray) else block


def constant_like(values: np.ndarray, other: Array) -> Array:
    """Return a fitted array on the device of `other`, as float32 if it holds real numbers.

    It goes to a GPU once, and stays there for as long as `values` lives. So write to neither.
    """
    if type(other) is np.ndarray and values.dtype == np.float32:
        return to_host(values)
    key = id(values), str(other.device)
    if key in _uploaded:
        return _uploaded[key]
    single = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
    placed = placed_like(single, other)
    if key[1] != "cpu":
        _uploaded[key] = placed
        weakref.finalize(values, _uploaded.pop, key, None)
    return placed


def derived(make: Callable[..., T], values: Array, *settings: Hashable) -> T:
    """Return `make(values, *settings)`, which is kept for as long as the fitted `values` live.

    So write to neither. The result must not refer to `values`, which would then never be freed.
    """
    key = make, id(values), settings
    if key not in _derived:
        _derived[key] = make(values, *settings)
        weakref.finalize(values, _derived.pop, key, None)
    return _derived[key]


def as_float32(values: Array) -> Array:
    return values.float() if is_tensor(values) else np.asarray(values, np.float32)


def row_sums(values: Array) -> Array:
    """Return the row sums as a column. numpy's `sum` is several times slower on short rows."""
    return (values.sum(1) if is_tensor(values) else np.einsum("ij->i", values))[:, None]


def squared_lengths(rows: Array) -> Array:
    return rows.square().sum(1) if is_tensor(rows) else np.einsum("ij,ij->i", rows, rows)


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows in their order, and each row's index among them."""
    points = np.ascontiguousarray(points + 0.0)  # −0 becomes 0, as bytes are quicker to compare
    as_bytes = points.view(f"V{points[0].nbytes}").ravel()
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return points[np.sort(first)], np.argsort(np.argsort(first))[copy_of]


def softmax(scores: Array) -> Array:
    """Return the softmax of each row."""
    if is_tensor(scores):
        return scores.softmax(1)
    # numpy finds the largest of each short row far sooner if the rows lie side by side.
    largest = (np.asfortranarray(scores) if scores.shape[1] < 64 else scores).max(axis=1)
    powers = scores - largest[:, None]
    np.exp(powers, out=powers)
    powers /= row_sums(powers)
    return powers


def arcsinh(values: Array) -> Array:
    """Return arcsinh to about 1e-7, up to 1e18. numpy's is not vectorised without AVX-512."""
    if is_tensor(values):
        return values.arcsinh()
    sizes = np.abs(values).clip(0, 1e18)
    sizes += np.sqrt(sizes * sizes + 1)
    return np.copysign(np.log(sizes, out=sizes), values, out=sizes)
