"""What a featuriser does unless its kind of input needs more."""

from typing import Any, Self

import numpy as np

from mdrl_scale.config.backbone import BackboneSettings


class FeaturiserBase:
    @property
    def frozen_columns(self) -> np.ndarray | None:
        """The features that no label has shaped. None if that is all of them."""
        return None

    def moved(self, settings: BackboneSettings) -> Self:
        """Return this with its backbones, if it has any, from the places that `settings` names."""
        return self

    def ready(self, device: str, mixed_precision: bool = True) -> Self:
        """Return this with its backbones, if it has any, loaded on the device."""
        return self

    def unreadable(self, block: Any) -> Any:
        """Return a mask of the rows whose input was empty, or could not be read."""
        return np.zeros(block.shape[0], bool)

    def partly_read(self, block: Any) -> Any:
        """Return a mask of the rows of whose input only the start was read."""
        return np.zeros(block.shape[0], bool)
