"""How the reports speak of each kind of target. Nothing else in them tells the kinds apart."""

from dataclasses import dataclass, replace
from typing import Any

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "weighted_accuracy": "accuracy weighted by cost",
    "auc": "AUC",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "mean_average_precision": "mean average precision",
    "exact_match": "rows wholly right",
    "r2": "R²",
    "rmse": "root mean square error",
    "mae": "mean absolute error",
    "interval_coverage": "values within their interval",
    "interval_width": "median width of an interval",
}


@dataclass(frozen=True)
class Wording:
    """The words for one kind of target. The defaults are those for classes."""

    measure: str = "accuracy"  # the headline
    meaning: str = "is the share of all predictions that are right"  # of that measure
    others: tuple[str, ...] = "balanced_accuracy", "macro_f1", "auc", "weighted_accuracy"
    draws: str = "accuracies"  # the key of the draws' scores in `task=evaluate`
    group: str = "class"  # what the rows are listed by
    groups: str = "classes"
    colour: str = "predicted class"  # of a row in the pictures
    constant: str = "always guessing the commonest class"
    right: str | None = None  # when a prediction counts as right, unless that goes without saying
    loss: str = "Log loss"
    loss_meaning: str = "Log loss is lower when a method is right and knows when it is unsure."
    moved: str = "Probability"  # by shuffling a column
    importance: str = "The share of a row's predicted probability that moves to other classes"
    importance_unit: str | None = None
    of_classes: bool = True  # the reports add their sentences on classes and class baselines

    @property
    def name(self) -> str:
        return NAMES[self.measure]


_NO_CLASSES = Wording(constant="giving every row the same answer", of_classes=False)
WORDING = {
    "multiclass": Wording(),
    "multilabel": replace(
        _NO_CLASSES,
        measure="micro_f1",
        meaning="balances how many of the predicted labels are right against how many of the true "
        "ones are found",
        others=("macro_f1", "mean_average_precision", "exact_match"),
        draws="micro_f1",
        group="label",
        groups="labels",
        colour="their rarest predicted label",
        right="a row is right if all its labels are",
        importance="Half of all the change in a row's probabilities",
    ),
    "regression": replace(
        _NO_CLASSES,
        measure="r2",
        meaning="is the share of the values' variance that the predictions explain",
        others=("rmse", "mae", "interval_coverage", "interval_width"),
        draws="r2",
        group="range",
        groups="ranges",
        colour="predicted range",
        right="a value is right within {tolerance} (accept.tolerance)",
        loss="Loss",
        loss_meaning="The loss is its mean squared error, as a share of the variance.",
        moved="Value",
        importance="The change in a row's value, as a share of the labels' standard deviation,",
        importance_unit="each is a share of the labels' standard deviation",
    ),
}


def wording(metrics: dict[str, Any]) -> Wording:
    return WORDING[(metrics.get("data") or {}).get("target", "multiclass")]
