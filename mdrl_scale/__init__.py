"""Semi-supervised learning at scale: a few labels in, a label for every row out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdrl_scale.estimator import MDRLClassifier, MDRLRegressor

__all__ = ["MDRLClassifier", "MDRLRegressor"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for scikit-learn.
    if name in __all__:
        return getattr(import_module("mdrl_scale.estimator"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
