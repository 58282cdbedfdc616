"""Semi-supervised learning at scale: a few labels in, a label for every row out."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdrl_scale.estimator import MDRLClassifier

__all__ = ["MDRLClassifier"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for scikit-learn.
    if name == "MDRLClassifier":
        from mdrl_scale.estimator import MDRLClassifier

        return MDRLClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
