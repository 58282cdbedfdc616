"""Spread a few labels over a graph."""

from mdrl_scale.propagate.dispatch import solve, solve_ratios
from mdrl_scale.propagate.functions import centred, harmonic, poisson, spreading
from mdrl_scale.propagate.problem import Result

__all__ = ["Result", "centred", "harmonic", "poisson", "solve", "solve_ratios", "spreading"]
