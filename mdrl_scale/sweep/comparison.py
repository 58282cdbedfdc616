"""Compare the trials of a finished sweep in a table and a plot."""

import json
import textwrap
from pathlib import Path
from typing import Any

from mdrl_scale.config import MEASURES
from mdrl_scale.report.supervision import has_no_label
from mdrl_scale.report.wording import NAMES
from mdrl_scale.report.words import headline
from mdrl_scale.store import atomic_file
from mdrl_scale.sweep.trial import Sweep, objective
from mdrl_scale.text import printable

_MOST_PLOTTED = 40
_PARTIAL = "accuracy_of_other_classes"


def compare(sweep: Sweep) -> None:
    """Write sweep.csv and sweep.png, best trial first, and print the table."""
    import pyarrow as pa

    from mdrl_scale.output.tables import write_csv

    records = sweep.records()
    if not records:
        return
    settings = [_flatten(record["settings"]) for record in records]
    keys = dict.fromkeys(key for trial in settings for key in trial)
    varied = [key for key in keys if len({trial.get(key) for trial in settings}) > 1]
    results = [sweep.metrics(one["trial"]) if one["status"] == "done" else {} for one in records]
    partial = any(metrics.get("partial_estimate") for metrics in results)
    measure = headline(next(filter(None, results), {}))
    others = [
        f"estimated_{name}" for own in MEASURES.values() if own[0] == measure for name in own[1:]
    ]
    others += ["held_out_accuracy"] * (measure == "accuracy")
    ranked_by = _ranked_by(results, partial, measure, others)
    rows: list[dict[str, Any]] = [
        {"trial": record["trial"]}
        | {key: trial.get(key) for key in varied}
        | _scores(metrics, measure)
        | {"status": record["status"], "error": record["error"]}
        | ({_PARTIAL: objective(metrics | {"maximise": "accuracy"})} if partial else {})
        | {name: metrics.get(name) for name in others}
        for record, trial, metrics in zip(records, settings, results, strict=True)
    ]
    # True labels never rank a trial: they only score it.
    rows.sort(key=lambda row: (row["status"] != "done", -(row[ranked_by] or 0)))
    write_csv(sweep.folder / "sweep.csv", pa.Table.from_pylist(rows))
    _plot(rows[:_MOST_PLOTTED], varied, measure, sweep.folder / "sweep.png")
    _print(rows, ["trial", *varied], [ranked_by, measure])
    if any(map(has_no_label, results)):
        print(
            "No true label judged these trials, so the order above says nothing of their quality. "
            "Answer the review of one, and name that file in data.labels."
        )
    elif partial:
        print(
            "A class has too few labels to hold one out, so the order above says nothing of it. "
            "Give that class more labels."
        )
    print(f"Compared in {sweep.folder / 'sweep.csv'} and sweep.png.", flush=True)


def _ranked_by(results: list[dict[str, Any]], partial: bool, usual: str, others: list[str]) -> str:
    """Return the column to sort by: the measure that all trials maximise, or else the usual one."""
    done = [one for one in results if one]
    measures = {f"estimated_{one.get('maximise')}" for one in done}
    decisions = {json.dumps([one.get("objective"), one.get("costs")]) for one in done}
    alike = len(decisions) == 1 or measures != {"estimated_weighted_accuracy"}
    if len(measures) == 1 and measures <= set(others) and alike:
        return measures.pop()
    if usual != "accuracy":
        return f"estimated_{usual}"
    if any(one.get("estimate_from") == "audit" for one in done):
        return "held_out_accuracy"
    return _PARTIAL if partial else "estimated_accuracy"


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Return nested settings as text, under the keys that the command line uses."""
    flat: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        else:
            is_option = name == "name" and prefix in ("embed.", "graph.", "propagate.")
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            flat[prefix[:-1] if is_option else prefix + name] = text
    return flat


def _scores(metrics: dict[str, Any], measure: str) -> dict[str, float | None]:
    low, high = metrics.get(f"estimated_{measure}_interval") or (None, None)
    seconds = (metrics.get("seconds") or {}).get("total")
    estimate = {
        f"estimated_{measure}": metrics.get(f"estimated_{measure}"),
        "low": low,
        "high": high,
    }
    return {**estimate, measure: metrics.get(measure), "seconds": seconds}


def _print(rows: list[dict[str, Any]], settings: list[str], scores: list[str]) -> None:
    columns = [*settings, *scores, "seconds", "status"]

    def cell(row: dict[str, Any], column: str) -> str:
        if row[column] is None:
            return "-"
        if column in (*scores, "seconds"):
            return format(row[column], ".1f" if column == "seconds" else ".1%")
        return printable(row[column])

    lines = [columns, *([cell(row, column) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    print()
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    for row in rows:
        if row["error"]:
            print(f"Trial {row['trial']}: {printable(row['error'])}")


def _plot(rows: list[dict[str, Any]], varied: list[str], measure: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    def column(name: str) -> list[float]:
        return [float("nan") if row[name] is None else row[name] for row in rows]

    def name(row: dict[str, Any]) -> str:
        text = f"{row['trial']}: " + " ".join(f"{key}={row[key]}" for key in varied)
        text += "" if row["status"] == "done" else f" ({row['status']})"
        return textwrap.fill(text, 55, max_lines=2, placeholder=" ...")

    figure = Figure(figsize=(11, 1.6 + 0.4 * len(rows)), layout="constrained")
    scores, times = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    places = range(len(rows))
    scores.hlines(places, column("low"), column("high"), color="C0", alpha=0.4, linewidth=3)
    scores.plot(column(f"estimated_{measure}"), places, "o", label="estimated, with 95% interval")
    if _PARTIAL in rows[0]:
        scores.plot(
            column(_PARTIAL), places, "|", color="C2", label="of the held-out classes alone"
        )
    if any(row[measure] is not None for row in rows):
        scores.plot(column(measure), places, "x", color="C1", label="against data.truth")
    elif all(row["low"] is None for row in rows):
        scores.text(0.5, 0.5, "No trial has an estimate", ha="center", transform=scores.transAxes)
    scores.set_yticks(places, [name(row) for row in rows], parse_math=False)
    scores.set(xlabel=NAMES[measure][0].upper() + NAMES[measure][1:], ylim=(len(rows) - 0.5, -0.5))
    scores.xaxis.set_major_formatter(PercentFormatter(1))
    scores.grid(axis="x", alpha=0.3)
    times.barh(places, [row["seconds"] or 0 for row in rows], height=0.5, color="0.6")
    times.set_xlabel("Seconds")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with atomic_file(path) as partial:
        figure.savefig(partial, dpi=120)
