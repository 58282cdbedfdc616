"""TF32 on a CPU: while torch's setting allows it, the factors of a product keep 10 bits."""

import traceback
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mdrl_scale

PACKAGE = Path(mdrl_scale.__file__).parent
_FIRST_FACTOR = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}


def to_ten_bits(values):
    return ((values.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


class _Rounding(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.rounded_in = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        first = _FIRST_FACTOR.get(function.overloadpacket.__name__.rstrip("_"))
        allowed = first is not None and torch.backends.cuda.matmul.fp32_precision == "tf32"
        if allowed and arguments[first].dtype == torch.float32:
            arguments = list(arguments)
            arguments[first : first + 2] = map(to_ten_bits, arguments[first : first + 2])
            ours = [f for f in traceback.extract_stack() if f.filename.startswith(str(PACKAGE))]
            self.rounded_in |= {f"{Path(f.filename).name}:{f.lineno}" for f in ours[-1:]}
        return function(*arguments, **(options or {}))


def reset_precision():
    torch.set_float32_matmul_precision("highest")
    for backend in torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul:
        backend.fp32_precision = "none"


@contextmanager
def under_tf32():
    """Turn TF32 on. Yields the lines of the package whose products it has rounded."""
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        with _Rounding() as mode:
            yield mode.rounded_in
        assert torch.backends.cuda.matmul.allow_tf32, "The caller's setting was not restored."
    finally:
        reset_precision()
