"""The page and the closing lines of `task=cluster`."""

from itertools import groupby
from pathlib import Path
from typing import Any

from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.page import template
from mdrl_scale.report.words import counted, device, known, printable
from mdrl_scale.store.atomic import write_text

_MOST_CLUSTERS, _MOST_WORDS, _MOST_COLUMNS, _MOST_LABELS = 10, 5, 2, 2


def write_page(path: Path, outcome: Outcome) -> None:
    metrics = known(outcome.metrics)
    typical = {int(name): list(own) for name, own in groupby(outcome.examples, lambda e: e.label)}
    page = template("clusters.html").render(m=metrics, device=device(metrics), typical=typical)
    write_text(path, page)


def closing_lines(metrics: dict[str, Any]) -> list[str]:
    facts, clusters = metrics["clustering"], metrics["clusters"]
    found = counted(len(clusters), "cluster")
    lines = [f"{found} in the {facts['space']}, with a modularity of {facts['modularity']:.2f}."]
    for one in clusters[:_MOST_CLUSTERS]:
        lines.append(f"{one['cluster']:>6} {one['rows']:>11,} rows  {_gist(one)}".rstrip())
    if len(clusters) > _MOST_CLUSTERS:
        lines.append(f"And {len(clusters) - _MOST_CLUSTERS:,} more in report.html.")
    if "nmi" in facts:
        lines.append(f"Against the true labels: NMI {facts['nmi']:.3f}, ARI {facts['ari']:.3f}.")
    return lines


def _gist(cluster: dict[str, Any]) -> str:
    columns, labels = cluster["columns"][:_MOST_COLUMNS], cluster["labels"][:_MOST_LABELS]
    parts = (
        " ".join(cluster["words"][:_MOST_WORDS]),
        ", ".join(
            f"{printable(c['column'], 30)} {c['mean']} (all: {c['overall']})" for c in columns
        ),
        ", ".join(f"{printable(one['label'], 30)} ({one['rows']:,})" for one in labels),
    )
    return "; ".join(filter(None, parts))
