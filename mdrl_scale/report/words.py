"""Numbers and users' text, made fit to show."""

from typing import Any

from mdrl_scale.config import MEASURES
from mdrl_scale.store.atomic import plain
from mdrl_scale.text import printable as printable

ABSENT = "–"
NAMES = {
    "accuracy": "accuracy",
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
_MOST_NAMED = 3


def known(metrics: dict[str, Any]) -> dict[str, Any]:
    """`metrics` in plain types, with no key whose value is null or not finite."""

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pruned(item) for key, item in value.items() if item is not None}
        return [pruned(item) for item in value] if isinstance(value, list) else value

    return pruned(plain(metrics))


def headline(metrics: dict[str, Any]) -> str:
    """The measure that a run's target is first judged by."""
    return MEASURES[(metrics.get("data") or {}).get("target", "multiclass")][0]


def predictions(metrics: dict[str, Any]) -> int:
    """Count the rows with no given label, which every share of the predictions is of."""
    return sum(rows for source, rows in metrics.get("sources", {}).items() if source != "given")


def predictions_file(metrics: dict[str, Any]) -> str:
    return (
        "predictions.csv"
        if "predictions.csv" in metrics.get("files", [])
        else "predictions.parquet"
    )


def sentence(line: str) -> str:
    """Return a line of the summary as the page shows it."""
    return f"{line[:1].upper()}{line[1:]}."


def estimated(metrics: dict[str, Any]) -> str:
    """Say what the measures beside the headline are, which is less if labels are narrow."""
    return "estimated" + ", on the covered rows" * ("estimate" in metrics.get("label_coverage", {}))


def percent(share: Any) -> str:
    if not isinstance(share, int | float):
        return ABSENT
    if 0.9995 <= share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def left_out(partial: dict[str, Any]) -> str:
    """Say which classes no held-out label judges, and how the estimate allows for them."""
    classes = partial["classes_left_out"]
    names = ", ".join(f"'{printable(name, 30)}'" for name in classes[:_MOST_NAMED])
    if len(classes) > _MOST_NAMED:
        names += f" and {len(classes) - _MOST_NAMED:,} more"
    subject = f"class {names} has" if len(classes) == 1 else f"classes {names} have"
    return (
        f"{subject} too few labels to hold one out, so the interval allows for "
        f"{'its' if len(classes) == 1 else 'their'} rows being all wrong or all right"
    )


def labelled_range(column: dict[str, Any]) -> str:
    """Name a column in which uncovered rows differ, with the values that covered rows have."""
    low, high = column["low"], column["high"]
    values = f"always {low}" if low == high else f"{low} to {high}"
    return f"'{printable(column['column'], 40)}' ({values} where covered)"


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float):
        return ABSENT
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e12 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def device(metrics: dict[str, Any]) -> str:
    ranks = metrics.get("ranks", 1)
    return f"{metrics['device_name']}, {ranks:,} rank{'s' * (ranks > 1)}"


def named_rows(ids: list[str]) -> str:
    classes = f"{len(ids):,} class{'es' * (len(ids) > 1)}"
    return f"{classes} also learnt from the text most like the class's name (backbone.class_names)"


def backbone(facts: dict[str, Any]) -> str:
    """An entry of `backbones` in the metrics."""
    rounds = facts["rounds"]
    state = f"tuned in {rounds} round{'s' * (rounds > 1)}" if rounds else "frozen"
    text = f"{facts['name']} on {facts['column']!r}, {state}: {facts['reason']}"
    measure = next((name for name in NAMES if f"tuned_{name}" in facts), None)
    if measure is None:
        return text
    before, after = percent(facts[f"frozen_{measure}"]), percent(facts[f"tuned_{measure}"])
    return f"{text} (a linear probe gets {before} frozen, and {after} tuned)"
