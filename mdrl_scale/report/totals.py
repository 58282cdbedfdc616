"""Sentences on how many rows each class or tag has. They take `known` metrics."""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.words import counted, predictions
from mdrl_scale.text import printable

_MOST_SHOWN = 6


def largest_first(totals: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted(totals.items(), key=lambda pair: -pair[1]["count"])


def lines(metrics: dict[str, Any]) -> Iterator[str]:
    """Give the largest totals with their intervals, and say what they rest on."""
    if not (totals := metrics.get("totals")):
        return
    yield _listed(totals)
    yield from basis(metrics)
    if audited := metrics["totals_basis"].get("audited"):
        yield f"among those {audited['rows']:,}: {_listed(audited['totals'])}"


def basis(metrics: dict[str, Any]) -> Iterator[str]:
    """Say whether the totals are an audit's or an estimate, and which rows widen them."""
    found = metrics["totals_basis"]
    if not predictions(metrics):
        yield "counted from the given labels"
        return
    answers = counted(found.get("answers", 0), "audit answer")
    if found["from"] == "audit" and found["uses_model"]:
        yield f"95% intervals by {answers}, which hold however wrong the model is"
    elif found["from"] == "audit":
        yield f"95% intervals by {answers} alone, since the model has learnt from the audit"
    elif "audited" in found:
        yield "an estimate, since no audit speaks yet for the new rows"
    else:
        remedy = ": only an audit gives intervals that hold" * ("audit" in metrics)
        yield f"an estimate from the model's probabilities, which may be further off{remedy}"
    if rows := found["unjudged_rows"]:
        why = "the audit could not have drawn" if "answers" in found else "the labels do not cover"
        yield f"each interval allows for all or none of the {counted(rows, 'row')} that {why}"
    if "audited" in found:
        others = counted(found["audited"]["rows"], "other row")
        yield f"the {answers} still give 95% intervals for the {others}"


def _listed(totals: dict[str, Any]) -> str:
    shown = (
        "{}: {:,} ({:,} to {:,})".format(printable(name, 30), one["count"], *one["interval"])
        for name, one in largest_first(totals)[:_MOST_SHOWN]
    )
    others = len(totals) - _MOST_SHOWN
    return "; ".join(shown) + f"; {others:,} more are in metrics.json" * (others > 0)
