"""All that turns labels into scores, behind one interface: solvers, boosting, classifiers."""

from mdrl_scale.methods.base import Grid, Method, MethodInput, MethodOutput
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.registry import get_method, method_of, register

__all__ = [
    "Classifier",
    "Grid",
    "Method",
    "MethodInput",
    "MethodOutput",
    "TrainingSet",
    "get_method",
    "method_of",
    "register",
]
