"""Sentences on how good several labels a row, or numbers, are. They take `known` metrics."""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.words import NAMES, estimated, headline, number, percent

# Beside the headline, by target. The errors and the width are in the labels' own unit.
MEASURES = {
    "multilabel": ("macro_f1", "mean_average_precision", "exact_match"),
    "regression": ("rmse", "mae", "interval_coverage", "interval_width"),
}
_IN_UNITS = "rmse", "mae", "interval_width"


def shown(measure: str, value: Any) -> str:
    return number(value) if measure in _IN_UNITS else percent(value)


def estimate(metrics: dict[str, Any]) -> Iterator[str]:
    measure = headline(metrics)
    if (value := metrics.get(f"estimated_{measure}")) is None:
        return
    ends = " to ".join(map(percent, metrics[f"estimated_{measure}_interval"]))
    source = "audit answers" if metrics["estimate_from"] == "audit" else "held-out labels"
    yield f"{NAMES[measure]} {percent(value)}, estimated from {source} (95% interval {ends})"
    yield f"{percent(metrics['baselines']['constant'])} by giving every row the same answer"
    if measure in metrics:
        yield f"{percent(metrics[measure])} against the true labels"


def measures(metrics: dict[str, Any]) -> Iterator[str]:
    for prefix, kind in (("estimated_", estimated(metrics)), ("", "against the true labels")):
        found = [
            f"{NAMES[key]} {shown(key, metrics[prefix + key])}"
            for key in MEASURES[metrics["data"]["target"]]
            if prefix + key in metrics
        ]
        if found:
            yield f"{', '.join(found)} ({kind})"


def meaning_of_right(metrics: dict[str, Any]) -> Iterator[str]:
    if "tolerance" in metrics:
        yield f"a value is right within {number(metrics['tolerance'])} (accept.tolerance)"
    elif metrics.get("data", {}).get("target") == "multilabel":
        yield "a row is right if all its labels are"
