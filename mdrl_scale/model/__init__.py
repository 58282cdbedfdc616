"""What a run leaves behind to label new rows with."""

from mdrl_scale.model.build import build_model
from mdrl_scale.model.model import Model

__all__ = ["Model", "build_model"]
