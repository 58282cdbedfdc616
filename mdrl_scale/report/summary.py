"""The few lines that close a job."""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report import actions, quality, supervision, totals, verdict
from mdrl_scale.report.outcome import Step
from mdrl_scale.report.wording import wording
from mdrl_scale.report.words import (
    backbone,
    counted,
    device,
    duration,
    headline,
    known,
    named_rows,
    number,
    percent,
    predictions_file,
)
from mdrl_scale.text import printable

_MOST_CLASSES, _MOST_NOTES, _MOST_CANDIDATES, _MOST_COLUMNS = 12, 8, 3, 5


def summary_lines(
    metrics: dict[str, Any], folder: str, step: Step | None = None
) -> list[tuple[str, str]]:
    """Return (heading, text) pairs. The heading is empty where a line continues the last."""
    metrics = known(metrics)
    written = [f"{folder}: {', '.join(metrics['files'])}"] if metrics.get("files") else []
    sections = {
        "Read": _read(metrics),
        "Answers": supervision.agreement(metrics),
        "Weak": supervision.weak_sources(metrics),
        "LLM": supervision.llm(metrics),
        "Backbone": map(backbone, metrics.get("backbones", [])),
        "Chosen": _chosen(metrics),
        "Labelled": _sources(metrics.get("sources", {})),
        "Verdict": filter(None, [verdict.verdict(metrics)]),
        "Accuracy" if wording(metrics).of_classes else "Quality": quality.estimate(metrics),
        "Scope": quality.scope(metrics),
        "Measures": quality.measures(metrics),
        "Accept": _accept(metrics),
        "Totals": totals.lines(metrics),
        "Unknown": actions.unknown(metrics),
        "Passes": actions.last_pass(metrics),
        "Columns": _columns(metrics),
        "Warning": (f"{w['message']} {w.get('advice', '')}" for w in metrics.get("warnings", [])),
        "Device": [device(metrics)] if "device_name" in metrics else [],
        "Time": _time(metrics.get("seconds", {})),
        "Wrote": written,
        "Next": filter(None, [step.text, step.command] if step else []),
    }
    return [
        ("" if index else heading, printable(line))
        for heading, lines in sections.items()
        for index, line in enumerate(lines)
    ]


def best_first(candidates: list[dict[str, Any]], measure: str) -> list[dict[str, Any]]:
    """Sort the candidates by their weight in the blend, and then by that held-out measure."""
    return sorted(candidates, key=lambda one: (-one.get("weight", 0), -one.get(measure, 0)))


def _read(metrics: dict[str, Any]) -> Iterator[str]:
    data, no_label = metrics.get("data", {}), supervision.has_no_label(metrics)
    classes, counts = data.get("classes", []), data.get("labels_per_class", [])
    sizes = [f"{data[unit]:,} {unit}" for unit in ("rows", "features") if unit in data]
    if no_label:
        words, counts = wording(metrics), []
        kind = "listed " * data.get("listed", False) + (
            words.groups if classes[1:] else words.group
        )
        sizes.append(f"{len(classes):,} {kind}, no labelled row")
    elif counts:
        sizes.append(f"{sum(counts):,} labels in {len(counts):,} classes")
    elif data.get("labels"):
        kinds = f" with {counted(len(classes), 'different label')}" if classes else " with a value"
        sizes.append(f"{data['labels']:,} rows{kinds}")
    if sizes:
        yield ", ".join(sizes)
    if len(counts) > _MOST_CLASSES:
        fewest, most = min(counts), max(counts)
        yield f"{fewest:,}{f' to {most:,}' if most > fewest else ''} labels a class"
    elif counts and classes:
        pairs = zip(classes, counts, strict=False)
        yield "labels: " + ", ".join(f"{printable(name, 30)} ({n:,})" for name, n in pairs)
    yield from supervision.without_labels(metrics)
    notes = data.get("notes", [])
    yield from notes[:_MOST_NOTES]
    if len(notes) > _MOST_NOTES:
        yield f"{len(notes) - _MOST_NOTES:,} more notes are in metrics.json."


def _chosen(metrics: dict[str, Any]) -> Iterator[str]:
    if summary := metrics.get("chosen", {}).get("summary"):
        yield summary
    if metrics.get("named_rows"):
        yield named_rows(metrics["named_rows"])
    if metrics.get("chosen", {}).get("student"):
        rows = metrics["chosen"]["rows_in_graphs"]
        yield f"run on {rows:,} rows, and distilled into a network for the rest (see graph_rows)"
    if metrics.get("chosen", {}).get("text_student"):
        rows = metrics["chosen"]["rows_in_graphs"]
        yield f"run on {rows:,} rows; of the rest, only those in doubt passed the backbone"
    measure = headline(metrics)
    scored = [one for one in metrics.get("candidates", []) if measure in one]
    partial = metrics.get("partial_estimate")
    if len(scored) > 1 and (not partial or "accuracy_of_others" in partial):
        caveat = " (not of every class)" if partial else ""
        yield f"the best of {len(scored)} candidates, by their own held-out scores{caveat}:"
        for one in sorted(scored, key=lambda one: -one[measure])[:_MOST_CANDIDATES]:
            yield f"{percent(one[measure]):>8}  {one['name']}"


def _sources(sources: dict[str, int]) -> Iterator[str]:
    if any(sources.values()):
        yield ", ".join(f"{number(rows)} {source}" for source, rows in sources.items() if rows)


def _accept(metrics: dict[str, Any]) -> Iterator[str]:
    yield from actions.accepted(metrics)
    if metrics.get("accept", {}).get("rows") and "files" in metrics:
        yield f"use the rows of {predictions_file(metrics)} whose `accept` is true"
    yield from actions.to_accept_more(metrics)


def _columns(metrics: dict[str, Any]) -> Iterator[str]:
    columns = metrics.get("column_importance", [])[:_MOST_COLUMNS]
    top = [one for one in columns if one["importance"] >= 0.0005]
    if top:
        shown = (f"{printable(one['column'], 30)} ({percent(one['importance'])})" for one in top)
        yield "predictions move most with " + ", ".join(shown)
        if unit := wording(metrics).importance_unit:
            yield unit


def _time(seconds: dict[str, float]) -> Iterator[str]:
    stages = ", ".join(
        f"{stage} {duration(time)}"
        for stage, time in seconds.items()
        if stage != "total" and time >= 0.05
    )
    if seconds:
        total = duration(seconds.get("total", sum(seconds.values())))
        yield f"{total} ({stages})" if stages else total
