"""Linear layers that multiply in bfloat16 or int8, which is most of what makes a backbone fast."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from mdrl_scale.backend.jit import kernel

_Product = Callable[[Tensor], Tensor]
_ZERO = 128  # the unsigned byte that stands for 0
_ROW_STEP = 4  # oneDNN compiles a kernel for each count of rows, so short texts share a few


class Linear(nn.Linear):
    """Keeps its weights in float32, and beside them a copy in the type in which it multiplies.

    The copy is made once. A product that needs a gradient casts the weights themselves.
    """

    def __init__(self, weight: nn.Parameter, bias: nn.Parameter | None) -> None:
        nn.Module.__init__(self)  # `nn.Linear` would draw weights of its own
        self.out_features, self.in_features = weight.shape
        self.weight, self.bias = weight, bias  # type: ignore[assignment]
        self.multiply_in(torch.float32, torch.float32)

    def multiply_in(self, embedding: torch.dtype, training: torch.dtype) -> None:
        """Set the types of products without and with a gradient, and forget the copy."""
        self._embedding, self._training = embedding, training
        self._products: dict[int, _Product] = {}  # by the number of layers that each serves

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (self.weight.requires_grad or input.requires_grad):
            self._products.clear()  # the weights are about to change
            return self._cast(self._training)(input)
        if 1 not in self._products:
            self._products[1] = self._cast(self._embedding)
        return self._products[1](input)

    def beside(self, others: Sequence["Linear"], input: Tensor) -> Sequence[Tensor]:
        """Return the outputs of this layer and of others, which are always trained with it.

        In int8 they are one product, so that the input is rounded once.
        """
        layers = [self, *others]
        if torch.is_grad_enabled() or self._embedding != torch.int8:
            return [layer(input) for layer in layers]
        if len(layers) not in self._products:
            weights, biases = zip(*((one.weight, one.bias) for one in layers), strict=True)
            self._products[len(layers)] = _Int8Product(torch.cat(weights), torch.cat(biases))
        return self._products[len(layers)](input).chunk(len(layers), -1)

    def _cast(self, dtype: torch.dtype) -> _Product:
        if dtype == torch.int8:
            return _Int8Product(self.weight, self.bias)
        weight, bias = self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
        return lambda rows: linear(rows.to(dtype), weight, bias)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_products": {}}  # a deep copy makes its own

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._products.clear()
        super()._load_from_state_dict(*arguments)


def replace_linear_layers(model: nn.Module) -> None:
    """Put a `Linear` with the same parameters in place of each of torch's."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, Linear(child.weight, child.bias))  # type: ignore[arg-type]


class _Int8Product:
    """Each token and each output has a scale of its own, so no row depends on its batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.scales = weight.abs().amax(1).clamp(min=1e-20) / _largest_weight()
        self.packed = _packed((weight / self.scales[:, None]).round())
        self.bias = torch.zeros(len(weight)) if bias is None else bias
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, rows: Tensor) -> Tensor:
        # numpy, since on a few tokens each call to torch takes as long as its work
        flat = np.ascontiguousarray(rows.detach().float().numpy()).reshape(-1, rows.shape[-1])
        codes = np.empty((len(flat) + -len(flat) % _ROW_STEP, flat.shape[1]), np.uint8)
        units = np.empty((len(flat), 1), np.float32)
        _quantise(flat, codes, units)
        found = _multiply(torch.from_numpy(codes), self.packed, self.scales, self.zeros)
        found = found[: len(flat)]
        torch.addcmul(self.bias, found, torch.from_numpy(units), out=found)
        return found.view(*rows.shape[:-1], -1)


# These are the operators of oneDNN that torch's compiler emits. `torch.ao` is deprecated, and its
# dynamic quantisation has one scale for a whole batch.


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)


def _multiply(codes: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_pointwise.default(
        codes, 1.0, _ZERO, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def _largest_weight() -> int:
    """Return 127, or 63 on a CPU with no VNNI, which adds pairs of products in only 16 bits."""
    codes = torch.full((64, 64), 255, dtype=torch.uint8)
    zeros = torch.zeros(64, dtype=torch.int64)
    found = _multiply(codes, _packed(torch.full((64, 64), 127)), torch.ones(64), zeros)
    return 127 if (found == 64 * 127 * (255 - _ZERO)).all() else 63


@kernel
def _quantise(rows: np.ndarray, codes: np.ndarray, units: np.ndarray) -> None:
    """Write each row as whole multiples of its unit, from -127 to 127, in one pass over memory."""
    for n in range(len(rows)):
        row, out = rows[n], codes[n]
        bits, most = row.view(np.int32), np.int32(0)
        for j in range(len(row)):  # as integers, magnitudes keep their order and are vectorised
            most = max(most, np.int32(bits[j] & 0x7FFFFFFF))
        units[n, 0] = np.int32(most).view(np.float32) / np.float32(127)
        scale = np.float32(1) / max(units[n, 0], np.float32(1e-30))
        for j in range(len(row)):
            out[j] = np.int32(row[j] * scale + np.float32(_ZERO + 0.5))
