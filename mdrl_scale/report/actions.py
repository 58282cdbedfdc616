"""Sentences on what can be acted on, for the summary and the page. They take `known` metrics."""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.supervision import has_no_label
from mdrl_scale.report.verdict import NEARLY_ALL
from mdrl_scale.report.wording import wording
from mdrl_scale.report.words import counted, number, percent, predictions


def accepted(metrics: dict[str, Any]) -> Iterator[str]:
    """Say how many predictions can be used unchecked, and how firmly."""
    if not (accept := metrics.get("accept")) or not (rows := predictions(metrics)):
        return
    precision = f"{100 * accept['precision']:g}% precision"
    if accept["rows"]:
        answers = metrics.get("audit", {}).get("kept_out_of_training", 0)
        proof = f"guaranteed with 90% confidence by {answers:,} audit answers"
        yield (
            f"{accept['rows']:,} of the {counted(rows, 'prediction')} ({percent(accept['share'])})"
            f" at {precision}: {proof if accept['guaranteed'] else 'an estimate, not a guarantee'}"
        )
    elif metrics.get("estimated_accuracy", 0) >= accept["precision"]:
        yield f"no prediction is accepted at {precision}: the estimate reaches it, but not firmly"
    else:
        yield f"no prediction is accepted at {precision}"
    audit = metrics.get("audit", {})
    if audit.get("new_rows") and audit["kept_out_of_training"]:
        yield f"none of the {counted(audit['new_rows'], 'new row')} is accepted before their audit"
    if accept["rows"] and metrics.get("verdict", {}).get("lead", "clear") != "clear":
        yield "that takes little skill where one answer is much the commonest"
    if right := wording(metrics).right:
        yield right.format(tolerance=number(metrics.get("tolerance")))


def next_precision(metrics: dict[str, Any]) -> dict[str, Any] | None:
    """Return the entry of `coverage` for the highest precision that accepts more rows."""
    entries, rows = metrics.get("coverage", []), metrics["accept"]["rows"]
    return next((one for one in entries if one.get("accepted", 0) > rows), None)


def to_accept_more(metrics: dict[str, Any]) -> Iterator[str]:
    """Say what it would take to accept some rows, or to prove the precision."""
    if not (accept := metrics.get("accept")) or not predictions(metrics):
        return
    audit, needed = metrics.get("audit", {}), accept.get("answers_needed")
    answers = audit.get("kept_out_of_training", 0)
    if audit.get("new_rows") and answers:
        yield "the review's audit rows are drawn from the new rows: answer them to judge those too"
        return
    if audit.get("surplus") and answers:
        yield (
            f"the proof and the estimate leave out {counted(audit['surplus'], 'audit answer')}, "
            "so that old and new rows count by their shares"
        )
    if has_no_label(metrics):
        yield "it takes true labels: answers to the review's audit rows can prove the precision"
    elif accept.get("judged") is False:
        yield "no label has judged this model: answer the review of its run, and run that again"
    elif not accept["rows"]:
        if (looser := next_precision(metrics)) is None:
            # `coverage` would list a lower one, but an audit may have cut that table short.
            listed = "coverage" in metrics and metrics.get("estimate_from") != "audit"
            yield "it takes more labels" + ", or perhaps a lower accept.precision" * (not listed)
        else:
            rows = counted(looser["accepted"], "prediction")
            yield f"with accept.precision={looser['accuracy']}, {rows} would be accepted"
    # The estimate is cautious, and also counts rows of unknown classes that were not marked.
    promised = accept["share"] * accept["precision"]
    if not accept["guaranteed"] and promised > metrics.get("estimated_accuracy", 1):
        yield "accepting so many is more hopeful than the estimated accuracy: an audit settles it"
    if needed and needed > answers and not (accept["guaranteed"] and accept["share"] > NEARLY_ALL):
        aim = "prove the precision" + " for more rows" * accept["guaranteed"]
        how = f"review.audit={needed - audit.get('answers', 0)}"
        if needed <= audit.get("answers", 0):
            how = "accept.guarantee=true"
        if needed < predictions(metrics):
            yield f"about {needed:,} audit answers in all could {aim} ({how})"
        elif accept["rows"] and not accept["guaranteed"]:
            yield "it is a close call: to prove the precision, an audit may need nearly all rows"
    if audit.get("started_a_class") and answers:
        yield "a guarantee needs a label from outside the audit for every class"


def unknown(metrics: dict[str, Any]) -> Iterator[str]:
    """Say how many rows are marked `unknown`, and whether a class may have no label."""
    found, of_classes = metrics.get("unknown", {}), wording(metrics).of_classes
    of_classes = of_classes and not has_no_label(metrics)
    if found.get("share"):
        ends = " to ".join(f"{end:.0%}" for end in found["share_interval"])
        yield (
            f"an estimated {found['share']:.0%} of the rows ({ends}) belong to no labelled class; "
            f"{found['rows']:,} are marked"
        )
    elif of_classes and "share" in found:
        # With a list or votes, a class may be known though it has no label.
        hinted = "listed" in metrics.get("data", {})
        other, lacks = (
            ("further class", "is missing") if hinted else ("class without labels", "has none")
        )
        marked = f"; marked {counted(found['rows'], 'lone row')}" * bool(found["rows"])
        if "could_hide" in found:
            size = f"{max(found['could_hide'], 0.01):.0%}"
            yield f"no sign of a {other} that holds over {size} of the rows{marked}"
        else:
            yield f"the labels are too few or too narrow to tell whether a class {lacks}{marked}"
    elif found.get("rows") and not of_classes:
        yield f"marked {counted(found['rows'], 'lone row')}, unlike all others"
    elif found.get("rows"):
        yield f"marked {counted(found['rows'], 'row')}"


def last_pass(metrics: dict[str, Any]) -> Iterator[str]:
    """Say what the latest labels brought, and whether more of their kind would help."""
    if not metrics.get("passes") or not predictions(metrics):
        return
    now, worth = metrics["passes"][-1], metrics.get("more_labels_worth_it")
    if "gain" in now:
        yield (
            f"the last {now['new_labels']:,} labels changed {percent(now['changed'])} of a sample "
            f"of the predictions, and gained about {100 * now['gain']:.1f} points"
        )
    # A weak or a proven result has its next step, whatever the last labels brought.
    accept = metrics["accept"]
    if accept["guaranteed"] and accept["share"] > NEARLY_ALL:
        return
    if worth:
        yield "more labels are worth it" + ": some classes have none" * bool(now["unknown"])
    elif worth is False and metrics.get("verdict", {}).get("lead") == "clear":
        yield "more labels are unlikely to raise the quality"
