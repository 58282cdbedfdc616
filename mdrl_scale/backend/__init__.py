"""Everything that depends on the device or on the number of ranks.

`Operator` holds a graph's weights on the CPU or a GPU, whole or split between ranks. `device`
chooses and describes the device, `arrays` lets one piece of code serve numpy and torch, and `ranks`
has the collectives.
"""

from mdrl_scale.backend.device import resolve_device
from mdrl_scale.backend.make import make_operator
from mdrl_scale.backend.operator import LowRank, Operator

__all__ = ["LowRank", "Operator", "make_operator", "resolve_device"]
