"""The pipeline as scikit-learn estimators."""

from mdrl_scale.estimator.classifier import MDRLClassifier
from mdrl_scale.estimator.regressor import MDRLRegressor

__all__ = ["MDRLClassifier", "MDRLRegressor"]
