"""Spare a job's process the seconds that Python would spend on its large libraries."""

import atexit
import gc
import sys

_LAZY_IN_CUPY = ("cupyx", "cupy.testing")


def collect_less() -> None:
    """Make full garbage collections rare, and skip the one at exit.

    torch and its kin make a million objects that never die. A full collection visits them all, a
    dozen times as they are imported. Young objects are collected as usual.
    """
    young, older, _ = gc.get_threshold()
    gc.set_threshold(young, older, 1000)
    atexit.register(gc.freeze)


def drop_lazy_cupy() -> None:
    """Forget cupy's lazy modules in a CPU job, which imported cupy only to look for a GPU.

    W&B and torch call `inspect.getmodule`, which touches every module. That would load cupy's
    lazy ones, and through them Optuna, pandas, matplotlib and pytest.
    """
    for name in _LAZY_IN_CUPY:
        if type(sys.modules.get(name)).__name__ == "_LazyModule":
            del sys.modules[name]
