"""The released import path of `Job`, which `build_graphs` and `solve_ratios` take."""

from mdrl_scale.runtime.job import Job, Watcher

__all__ = ["Job", "Watcher"]
