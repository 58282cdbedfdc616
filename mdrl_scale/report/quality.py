"""Sentences on how good the predictions are, for the summary and the page.

They take `known` metrics.
"""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.supervision import has_no_label
from mdrl_scale.report.verdict import comparison
from mdrl_scale.report.wording import NAMES, wording
from mdrl_scale.report.words import counted, labelled_range, left_out, number, percent

_IN_UNITS = "rmse", "mae", "interval_width"  # of the labels. All other measures are shares


def shown(measure: str, value: Any) -> str:
    return number(value) if measure in _IN_UNITS else percent(value)


def estimate(metrics: dict[str, Any]) -> Iterator[str]:
    """Give the estimate of the headline measure, its baselines, and the score on true labels."""
    words, audited = wording(metrics), metrics.get("estimate_from") == "audit"
    value = metrics.get(f"estimated_{words.measure}")
    ends = " to ".join(map(percent, metrics.get(f"estimated_{words.measure}_interval", [])))
    interval = f" (95% interval {ends})" if ends else ""
    source = "audit answers" if audited else "held-out labels"
    if "audited_estimate" in metrics:
        source += " and a guess for the new rows"
    if has_no_label(metrics) and "review" in metrics:
        yield "there is no estimate until you answer the review"
    elif words.of_classes:
        if "estimate" in metrics.get("label_coverage", {}):
            source += " and the confidence of uncovered rows"
        if value is not None:
            yield f"{percent(value)} estimated from {source}{interval}"
        elif ends:
            yield f"anywhere from {ends}"
        yield from _class_baselines(metrics, audited)
    elif value is not None:
        yield f"{words.name} {percent(value)}, estimated from {source}{interval}"
        yield f"{percent(metrics['baselines']['constant'])} by {words.constant}"
    if words.measure in metrics:
        yield f"{percent(metrics[words.measure])} against the true labels"


def other_measures(metrics: dict[str, Any]) -> list[str]:
    """List the measures beside the headline. With no costs, the weighted one repeats another."""
    others = wording(metrics).others
    return [one for one in others if one != "weighted_accuracy" or metrics.get("costs")]


def measures(metrics: dict[str, Any]) -> Iterator[str]:
    """Give a line of the other measures as estimated, and one against the true labels."""
    narrow = "estimate" in metrics.get("label_coverage", {})
    estimated = "estimated, on the covered rows" if narrow else "estimated"
    estimated += ", without the new rows" * ("audited_estimate" in metrics)
    for prefix, kind in (("estimated_", estimated), ("", "against the true labels")):
        found = [
            f"{NAMES[key]} {shown(key, metrics[prefix + key])}"
            for key in other_measures(metrics)
            if prefix + key in metrics
        ]
        if found:
            yield f"{', '.join(found)} ({kind})"


def scope(metrics: dict[str, Any]) -> Iterator[str]:
    """Say which rows the labels cover, and so which rows the estimate speaks for."""
    found, words = metrics.get("label_coverage", {}), wording(metrics)
    if copies := metrics.get("copies"):
        yield f"{counted(copies, 'labelled row')} only repeated another, which counts once"
    yield from added_rows(metrics)
    if found.get("share", 1) < 1:
        yield f"the labels cover {percent(found['share'])} of the predictions (column `covered`)"
        if "estimate" in found:
            score = percent(found["estimate"])
            yield f"held-out labels speak only for those, with {words.name} {score}"
        if found["columns"]:
            yield "the others differ in " + ", ".join(map(labelled_range, found["columns"]))
    new, left = (metrics.get(f"estimated_{words.measure}{kind}") for kind in ("_new_rows", ""))
    if new is not None and "weak_sources" in metrics:
        yield f"new rows are labelled without votes; for those, expect {percent(new)}"
    elif new is not None and new == left:
        yield f"expect {percent(new)} for new rows like these too; those left may be easier"
    elif new is not None:
        yield (
            "the estimate is of the rows that are left; for new rows like these, with the hard "
            f"ones that you reviewed, expect {percent(new)}"
        )


def added_rows(metrics: dict[str, Any]) -> Iterator[str]:
    """Say what an audit shows of its own rows, and that it shows nothing of those added since."""
    if not (own := metrics.get("audited_estimate")):
        return
    ends = " to ".join(map(percent, own["interval"]))
    yield (
        f"on the rows that the audit was drawn from, {wording(metrics).name} is "
        f"{percent(own['value'])} (95% interval {ends})"
    )
    yield (
        f"no audit speaks yet for the {counted(metrics['audit']['new_rows'], 'new row')}, so the "
        "interval of all rows allows for their being all wrong or all right"
    )


def _class_baselines(metrics: dict[str, Any], audited: bool) -> Iterator[str]:
    if partial := metrics.get("partial_estimate"):
        yield left_out(partial)
    for name, score in comparison(metrics)[1]:
        yield f"{percent(score)} by {name}"
    if not audited and "baselines" in metrics and "logistic" not in metrics["baselines"]:
        yield "no logistic baseline: too costly here, or the stages are an earlier release's"
