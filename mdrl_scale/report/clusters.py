"""The page and the closing lines of `task=cluster`."""

from pathlib import Path
from typing import Any

from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.page import render
from mdrl_scale.report.words import counted, known, sentence
from mdrl_scale.store.atomic import write_text
from mdrl_scale.text import printable

_MOST_CLUSTERS, _MOST_WORDS, _MOST_COLUMNS, _MOST_LABELS = 10, 5, 2, 2
_WEAK_MODULARITY, _WEAK_SILHOUETTE = 0.3, 0.02
_DISTINCT_SILHOUETTE = 0.25  # Kaufman and Rousseeuw (1990) see no firm structure below it


def are_arbitrary(facts: dict[str, Any]) -> bool:
    """Tell, from the `clustering` of the metrics, whether the rows have no clear groups."""
    if facts.get("silhouette") is None:
        return bool(facts["modularity"] < _WEAK_MODULARITY)
    return bool(facts["silhouette"] < _WEAK_SILHOUETTE)


def _verdict(facts: dict[str, Any]) -> str:
    """Return the one sentence that says how far the clusters can be trusted."""
    if facts["count"] == 1:
        return "the rows form a single group"
    if are_arbitrary(facts):
        return "the rows fall into no clear groups, so do not rely on these clusters"
    if (facts.get("silhouette") or 1) < _DISTINCT_SILHOUETTE:
        return "the rows form groups that touch, so a row near a border could be in either"
    return "the rows form distinct groups"


def write_page(path: Path, outcome: Outcome) -> None:
    metrics = known(outcome.metrics)
    judgement = _verdict(metrics["clustering"])
    write_text(path, render("clusters.html", metrics, outcome, gist=_gist, judgement=judgement))


def closing_lines(metrics: dict[str, Any]) -> list[str]:
    facts, clusters = metrics["clustering"], metrics["clusters"]
    found = counted(len(clusters), "cluster")
    lines = [f"{found} in the {facts['space']}, with a modularity of {facts['modularity']:.2f}."]
    lines.append(sentence(_verdict(facts)))
    for one in clusters[:_MOST_CLUSTERS]:
        lines.append(f"{one['cluster']:>6} {one['rows']:>11,} rows  {_gist(one)}".rstrip())
    if len(clusters) > _MOST_CLUSTERS:
        lines.append(f"And {len(clusters) - _MOST_CLUSTERS:,} more in report.html.")
    if "nmi" in facts:
        lines.append(f"Against the true labels: NMI {facts['nmi']:.3f}, ARI {facts['ari']:.3f}.")
    return lines


def _gist(cluster: dict[str, Any]) -> str:
    """Say in a line what sets a cluster apart: its words, its columns and its labels."""
    columns, labels = cluster["columns"][:_MOST_COLUMNS], cluster["labels"][:_MOST_LABELS]
    parts = (
        ", ".join(cluster["words"][:_MOST_WORDS]),
        ", ".join(
            f"{printable(c['column'], 50)} {c['mean']} (all: {c['overall']})" for c in columns
        ),
        "labelled " * bool(labels)
        + ", ".join(f"{printable(one['label'], 30)} ({one['rows']:,})" for one in labels),
    )
    return "; ".join(filter(None, parts))
