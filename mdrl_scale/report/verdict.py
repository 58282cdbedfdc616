"""The sentences that judge a run, for the summary and the page alike. They take `known` metrics."""

from typing import Any

from mdrl_scale.report.supervision import has_no_label
from mdrl_scale.report.wording import wording
from mdrl_scale.report.words import headline, percent, predictions

NEARLY_ALL = 0.9


def verdict(metrics: dict[str, Any]) -> str | None:
    """Return the one sentence that says what the predictions are good for."""
    accept, lead = metrics.get("accept"), metrics.get("verdict", {}).get("lead")
    if not accept or "audit" not in metrics:
        return None
    if not predictions(metrics):
        return "every row has a given label, so nothing was predicted"
    if has_no_label(metrics):
        return "no true label judges the predictions yet, so they are only suggestions"
    unjudged = metrics.get("partial_estimate", {}).get("share_left_out", 0)
    if lead is None or (lead != "clear" and unjudged > 0.5):
        return "there are too few labels to say how good the predictions are"
    if lead != "clear":
        how = "look" if lead == "none" else "may be"
        return f"the predictions {how} no better than {wording(metrics).constant}"
    if not accept["rows"]:
        return "no prediction is sure enough yet to use unchecked"
    how = "are proven" if accept["guaranteed"] else "seem"
    if accept["share"] > NEARLY_ALL:
        return f"nearly all predictions {how} good enough to use unchecked"
    many = "most" if accept["share"] > 0.5 else "only some"
    return f"{many} predictions {how} good enough to use unchecked"


def constant_score(metrics: dict[str, Any]) -> str | None:
    """Return what a constant answer scores, if that was measured as the headline was."""
    found = metrics.get("verdict", {})
    if found.get("weighted", True) or not _is_headline(metrics, found["score"]):
        return None
    return f"{wording(metrics).constant} would score {percent(found['constant'])}"


def _is_headline(metrics: dict[str, Any], score: float | None) -> bool:
    """Tell whether `score` reads the same as the estimate."""
    return percent(score) == percent(metrics.get(f"estimated_{headline(metrics)}"))


def comparison(metrics: dict[str, Any]) -> tuple[str, list[tuple[str, float]]]:
    """Return the labels that judge a run of classes, and what it and the baselines get on them.

    Once an audit gives the estimate, cross-validation's figures would be a second verdict.
    """
    found, baselines = metrics.get("verdict", {}), metrics.get("baselines", {})
    constant = wording(metrics).constant
    if metrics.get("estimate_from") == "audit":
        judges = "the audit's answers"
        scores = {} if found.get("weighted", True) else {constant: found["constant"]}
    else:
        judges = "held-out labels" + " of the other classes" * ("partial_estimate" in metrics)
        scores = {
            constant: baselines.get("commonest_class"),
            "logistic regression on the labels alone": baselines.get("logistic"),
        }
        # Unknown and uncovered rows lower the estimate, and the baselines know nothing of those.
        if not _is_headline(metrics, own := metrics.get("held_out_accuracy")):
            scores = {"this run, before rows unlike the labelled ones are counted": own} | scores
    return judges, [(name, score) for name, score in scores.items() if score is not None]
