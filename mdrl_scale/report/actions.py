"""Sentences on what can be acted on, for the summary and the page. They take `known` metrics."""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.quality import meaning_of_right
from mdrl_scale.report.words import NAMES, counted, estimated, headline, labelled_range, percent

MEASURES = {
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "auc": "AUC",
    "weighted_accuracy": "accuracy weighted by cost",
}
_NEARLY_ALL = 0.9


def accepted(metrics: dict[str, Any]) -> Iterator[str]:
    if not (accept := metrics.get("accept")) or not _predicted(metrics):
        return
    audit, precision = metrics.get("audit", {}), f"{100 * accept['precision']:g}% precision"
    answers, needed = audit.get("kept_out_of_training", 0), accept.get("answers_needed")
    if not accept["rows"]:
        how = "proven" if accept["guaranteed"] else "likely"
        way_out = "label more rows, or lower accept.precision"
        yield f"no predicted row is {how} to reach {precision}: {way_out}"
    else:
        rows = f"{counted(accept['rows'], 'predicted row')} ({percent(accept['share'])})"
        rows += f" at {precision}"
        proof = f"guaranteed with 90% confidence by {answers:,} audit answers"
        yield f"{rows}: {proof if accept['guaranteed'] else 'an estimate, not a guarantee'}"
    yield from meaning_of_right(metrics)
    if needed and needed > answers and not (accept["guaranteed"] and accept["share"] > _NEARLY_ALL):
        aim = "prove it for more rows" if accept["guaranteed"] else "settle it"
        how = f"review.audit={needed - audit.get('answers', 0)}"
        if needed <= audit.get("answers", 0):
            how = "accept.guarantee=true"
        if needed < _predicted(metrics):
            yield f"about {needed:,} audit answers in all would {aim} ({how})"
        elif not accept["guaranteed"]:
            yield f"it is a close call, and may take all {needed:,} audit answers to settle"
    if audit.get("started_a_class") and answers:
        yield "a guarantee needs a label from outside the audit for every class"


def unknown(metrics: dict[str, Any]) -> Iterator[str]:
    found = metrics.get("unknown", {})
    if found.get("share"):
        ends = " to ".join(f"{end:.0%}" for end in found["share_interval"])
        yield (
            f"about {found['share']:.0%} of the rows ({ends}) belong to no labelled class; "
            f"{found['rows']:,} are marked"
        )
    elif headline(metrics) == "accuracy" and "share" in found:
        marked = f"; marked {counted(found['rows'], 'lone row')}" * bool(found["rows"])
        if "could_hide" in found:
            size = f"{max(found['could_hide'], 0.01):.0%}"
            yield f"no sign of a class without labels that holds over {size} of the rows{marked}"
        else:
            yield f"the labels are too few or too narrow to tell whether a class has none{marked}"
    elif found.get("rows") and headline(metrics) != "accuracy":
        yield f"marked {counted(found['rows'], 'lone row')}, unlike all others"
    elif found.get("rows"):
        yield f"marked {counted(found['rows'], 'row')}"


def scope(metrics: dict[str, Any]) -> Iterator[str]:
    """Say which rows the labels cover, and so which rows the estimate speaks for."""
    found, measure = metrics.get("label_coverage", {}), headline(metrics)
    if copies := metrics.get("copies"):
        yield f"{counted(copies, 'labelled row')} only repeated another, which counts once"
    if found.get("share", 1) < 1:
        yield f"the labels cover {percent(found['share'])} of the rows (column `covered`)"
        if "estimate" in found:
            yield (
                f"held-out labels speak only for those, with {NAMES[measure]} "
                f"{percent(found['estimate'])}"
            )
        if found["columns"]:
            yield "the others differ in " + ", ".join(map(labelled_range, found["columns"]))
    new, left = (metrics.get(f"estimated_{measure}{kind}") for kind in ("_new_rows", ""))
    if new is not None and new == left:
        yield f"expect {percent(new)} for new rows like these too; those left may be easier"
    elif new is not None:
        yield (
            "the estimate is of the rows that are left; for new rows like these, with the hard "
            f"ones that you reviewed, expect {percent(new)}"
        )


def measure_names(metrics: dict[str, Any]) -> dict[str, str]:
    """With no costs, the weighted accuracy only repeats another measure."""
    return {k: v for k, v in MEASURES.items() if k != "weighted_accuracy" or metrics.get("costs")}


def measures(metrics: dict[str, Any]) -> Iterator[str]:
    for prefix, kind in (("estimated_", estimated(metrics)), ("", "against the true labels")):
        found = [
            f"{name} {percent(metrics[prefix + key])}"
            for key, name in measure_names(metrics).items()
            if prefix + key in metrics
        ]
        if found:
            yield f"{', '.join(found)} ({kind})"


def next_pass(metrics: dict[str, Any]) -> Iterator[str]:
    if not metrics.get("passes") or not _predicted(metrics):
        return
    now, worth = metrics["passes"][-1], metrics.get("more_labels_worth_it")
    if "gain" in now:
        yield (
            f"the last {now['new_labels']:,} labels changed {percent(now['changed'])} of the "
            f"predictions, and gained about {100 * now['gain']:.1f} points"
        )
    if worth is None:
        yield "label the suggested rows and run again, to see what more labels bring"
    elif worth:
        yield "more labels are worth it" + ": some classes have none" * bool(now["unknown"])
    else:
        yield "more labels are unlikely to be worth it"


def _predicted(metrics: dict[str, Any]) -> int:
    return sum(rows for source, rows in metrics.get("sources", {}).items() if source != "given")
