"""Keep float32 products in float32, whatever the caller has allowed torch and cupy to do.

TF32 keeps 10 bits of each factor, and bfloat16 7. Distances and kernels here are small differences
of large products, and need all 23. NVIDIA's containers turn TF32 on, and Lightning advises it.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_inside = ContextVar("inside full_precision", default=False)


class _SharedSetting:
    """A setting of the whole process. The first to enter makes it, and the last undoes it."""

    def __init__(self, setting: Callable[[Any], AbstractContextManager[None]]) -> None:
        self._setting, self._undo = setting, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self, library: Any) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting(library))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off torch's TF32, bfloat16 products and autocast, and then restore the caller's choice.

    Decorate with it each function that multiplies float32 tensors.
    """
    torch = sys.modules.get("torch")  # without it, there is no tensor to multiply
    casting = list(filter(torch.is_autocast_enabled, ("cpu", "cuda"))) if torch else []
    if torch is None or (_inside.get() and not casting):  # one row comes by here a hundred times
        yield
        return
    with ExitStack() as undo:
        undo.enter_context(_torch_in_float32(torch))
        undo.callback(_inside.reset, _inside.set(True))
        for device in casting:
            undo.enter_context(torch.autocast(device, enabled=False))
        yield


def has_bfloat16(device: str) -> bool:
    """Return whether a small network gains by bfloat16: only on a GPU with it in hardware."""
    if device == "cpu":
        return False
    import torch

    return torch.cuda.is_bf16_supported(False)


def fast_types(device: str) -> list[str]:
    """Return the types in which the device multiplies faster than in float32, fastest first."""
    if device != "cpu":
        return ["bfloat16"] * has_bfloat16(device)
    import torch

    has = torch.cpu.get_capabilities()
    if not (has.get("avx2") and torch.backends.mkldnn.is_available()):
        return []
    # Only the operator knows whether ONEDNN_MAX_CPU_ISA forbids the instructions.
    native = has.get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return ["int8"] + ["bfloat16"] * bool(native)


def cupy_product(cupy: Any, left: Any, right: Any) -> Any:
    """Return `left @ right` in float32, even where CUPY_TF32 is set."""
    if "CUPY_TF32" not in os.environ:
        return left @ right
    with _cupy_in_float32(cupy):
        return left @ right


@_SharedSetting
@contextmanager
def _torch_in_float32(torch: Any) -> Iterator[None]:
    """Set torch's float32 products to full precision, and restore the setting afterwards.

    torch has an older setting and newer ones, and refuses to read the older while they disagree.
    Lightning reads the older, so both are set. TORCH_ALLOW_TF32_CUBLAS_OVERRIDE only gives them
    their first values.
    """
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    newer = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        for backend, precision in zip(backends, newer, strict=True):
            backend.fp32_precision = "none"  # so it follows `torch.backends` again, if it did
            if backend.fp32_precision != precision:
                backend.fp32_precision = precision


@_SharedSetting
@contextmanager
def _cupy_in_float32(cupy: Any) -> Iterator[None]:
    """Overrule CUPY_TF32. cupy reads it once, and has only these private names to change it."""
    core = cupy._core
    earlier = core.get_compute_type(np.float32)
    core.set_compute_type(np.float32, core._routines_linalg.COMPUTE_TYPE_DEFAULT)
    try:
        yield
    finally:
        core.set_compute_type(np.float32, earlier)
