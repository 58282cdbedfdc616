"""Count the real numbers on the host that each function of the package gets, makes or returns."""

import re
import sys
import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import scipy.sparse as sp
import torch

from mdrl_scale.backend import cpu
from tests.support.torch_gpu import gpu_of


def _size(value):
    if isinstance(value, torch.Tensor):
        with torch._C.DisableTorchFunction():
            return value.numel() * (gpu_of(value) is None and value.is_floating_point())
    if isinstance(value, np.ndarray):
        return value.size * (value.dtype.kind == "f")
    return value.nnz if sp.issparse(value) else 0


def _name(frame):
    """A comprehension counts for the function around it, and a dataclass for its class."""
    name = frame.f_code.co_qualname
    if name.startswith("__create_fn__"):
        return f"{type(frame.f_locals['self']).__name__}.{frame.f_code.co_name}"
    return re.sub(r"\.<locals>\.<(genexpr|listcomp)>", "", name)


@contextmanager
def profiled(function):
    before = sys.getprofile(), threading.getprofile()
    sys.setprofile(function)
    threading.setprofile(function)
    try:
        yield
    finally:
        sys.setprofile(before[0])
        threading.setprofile(before[1])


@contextmanager
def counting_host_values():
    """Yields the counts by function: of its variables and its result, whenever it returns.

    A compiled kernel has no frame, so its arrays count for the function that calls it.
    """
    counts = Counter()

    def note(frame, event, result):
        if event == "return" and frame.f_globals.get("__name__", "").startswith("mdrl_scale"):
            values = {id(value): value for value in (result, *frame.f_locals.values())}
            if size := sum(map(_size, values.values())):
                module = frame.f_globals["__name__"].removeprefix("mdrl_scale.")
                counts[f"{module}.{_name(frame)}"] += size

    # The pool's threads may be older than the profile. If they never start, the caller does all.
    idle_pool = SimpleNamespace(submit=lambda work: Future())
    with profiled(note), mock.patch.object(cpu, "_pool", return_value=idle_pool):
        yield counts
