"""Numbers and users' text, made fit to show."""

from typing import Any

from mdrl_scale.report.wording import NAMES, wording
from mdrl_scale.store.atomic import plain
from mdrl_scale.text import printable

_ABSENT = "–"
_MOST_NAMED = 3


def known(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return `metrics` in plain types, with no key whose value is null or not finite."""

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pruned(item) for key, item in value.items() if item is not None}
        return [pruned(item) for item in value] if isinstance(value, list) else value

    return pruned(plain(metrics))


def headline(metrics: dict[str, Any]) -> str:
    """Return the measure that a run's target is first judged by."""
    return wording(metrics).measure


def predictions(metrics: dict[str, Any]) -> int:
    """Count the rows with no given label, which every share of the predictions is of."""
    return sum(rows for source, rows in metrics.get("sources", {}).items() if source != "given")


def predictions_file(metrics: dict[str, Any]) -> str:
    has_csv = "predictions.csv" in metrics.get("files", [])
    return "predictions.csv" if has_csv else "predictions.parquet"


def sentence(line: str) -> str:
    """Return a line of the summary as the page shows it."""
    return f"{line[:1].upper()}{line[1:]}."


def percent(share: Any) -> str:
    if not isinstance(share, int | float):
        return _ABSENT
    if 0.9995 <= share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def some_names(names: list[str]) -> str:
    """Quote the first few names, and count the rest."""
    first = ", ".join(f"'{printable(name, 30)}'" for name in names[:_MOST_NAMED])
    return first + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)


def left_out(partial: dict[str, Any]) -> str:
    """Say which classes no held-out label judges, and how the estimate allows for them."""
    classes = partial["classes_left_out"]
    names = some_names(classes)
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
        return _ABSENT
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e12 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def device(metrics: dict[str, Any]) -> str:
    return f"{metrics['device_name']}, {counted(metrics.get('ranks', 1), 'rank')}"


def named_rows(ids: list[str]) -> str:
    rows = counted(len(ids), "row")
    return f"classes that lack labels were also learnt from {rows}, found by name or by votes"


def backbone(facts: dict[str, Any]) -> str:
    """Say whether a backbone was tuned and why, from its entry in the metrics' `backbones`."""
    state = f"tuned in {counted(facts['rounds'], 'round')}" if facts["rounds"] else "frozen"
    text = f"{facts['name']} on {facts['column']!r}, {state}: {facts['reason']}"
    measure = next((name for name in NAMES if f"tuned_{name}" in facts), None)
    if measure is None:
        return text
    before, after = percent(facts[f"frozen_{measure}"]), percent(facts[f"tuned_{measure}"])
    return f"{text} (a linear probe gets {before} frozen, and {after} tuned)"
