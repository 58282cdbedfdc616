"""A graph's weights as an operator, on the CPU or a GPU, whole or split between ranks."""

from mdrl_scale.backend.device import resolve_device
from mdrl_scale.backend.make import make_operator
from mdrl_scale.backend.operator import LowRank, Operator

__all__ = ["LowRank", "Operator", "make_operator", "resolve_device"]
