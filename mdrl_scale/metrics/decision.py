"""What `metrics.json` says of unknown rows, the audit and the accepted rows, and its warnings."""

import numpy as np

from mdrl_scale.labels.answers import Answers
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import GIVEN
from mdrl_scale.report.words import counted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.trust.audit import AGREES, WORSE

_FEWEST_TO_TELL = 5  # labels of the median class
_MOST_HIDDEN = 0.1


def decision_facts(result: Labelling, job: Job) -> Bundle:
    """A collective: return those entries. They count only the rows that have no given label."""
    judgement, answers, config = result.judgement, result.data.answers, result.fit.all_rows.config
    found, flags = judgement.unknown, result.predictions
    others = flags.sources != GIVEN
    counts = others.sum(), flags.unknown.sum(), (flags.accept & others).sum()
    rows, unknown, accepted = job.ranks.sum(counts).tolist()
    if found.share:
        new_class = "one answer starts a new class"
        if result.data.class_list is not None:
            new_class = "if they show a new class, add it to data.classes"
        job.warn(
            f"About {found.share:.0%} of the rows seem to belong to classes that have no label. "
            f"{unknown:,} rows are marked `unknown`.",
            f"Label the `unknown_group` rows of review.csv: {new_class}.",
        )
    _warn_of_audit(answers, job)
    if judgement.verdict == WORSE:
        job.warn(
            "The audit shows more mistakes, or larger ones, than your other labels led to expect. "
            "The estimate is the audit's, and only rows that it proves are accepted.",
            "Check how those labels were made, and label more rows drawn at random.",
        )
    threshold, audit = judgement.acceptance.threshold(), judgement.judges.audit
    needed = judgement.acceptance.answers_needed(threshold.precision)
    return {
        "objective": config.objective or "accuracy",
        "costs": config.costs,
        "maximise": config.measure,
        "unknown": {
            "rows": unknown,
            "flagged_share": unknown / max(rows, 1),
            "share": found.share,
            "share_interval": list(found.interval),
            "could_hide": None if found.share else _could_hide(result),
        },
        "accept": {
            **vars(threshold),
            "rows": accepted,
            "share": accepted / max(rows, 1),
            "answers_needed": needed and min(needed, rows + len(answers.audit)),
        },
        "audit": {
            "answers": len(answers.audit),
            "kept_out_of_training": len(judgement.audited),
            "contradicts": judgement.verdict != AGREES,
            "corrected_shares": bool(judgement.correction and judgement.correction.moves_shares),
            "started_a_class": 0 if audit is None else audit.taught,
            "skipped": len(answers.skipped) + answers.deleted,
            "not_reached": answers.not_reached,
            "outdated": len(answers.outdated),
            "new_rows": len(answers.new_rows),
            "surplus": int(np.isin(answers.surplus, answers.audit).sum()),
        },
    }


def _could_hide(result: Labelling) -> float | None:
    """Return the share of the rows that classes with no label may hold, though none was found.

    None if the labels are too few or too narrow to tell. Where a class was seen only once, others
    were probably not seen at all (Good 1953).
    """
    counts, judgement = result.fit.given.counts, result.judgement
    too_few = (counts == 1).any() or np.median(counts) < _FEWEST_TO_TELL
    unclear = too_few or judgement.coverage.is_partial or judgement.unknown.unnoticed > _MOST_HIDDEN
    return None if unclear else judgement.unknown.unnoticed


def _warn_of_audit(answers: Answers, job: Job) -> None:
    disputed = int(np.isin(answers.skipped, [*answers.conflicts, *answers.unlisted]).sum())
    if disputed:
        job.warn(
            f"The answers to {counted(disputed, 'audit row')} conflict or are not listed. The "
            "estimate leaves them out, and may be too high.",
            "Settle them in the review. Until then `accept` counts them as wrong.",
        )
    if skipped := len(answers.skipped) - disputed + answers.deleted:
        job.warn(
            f"You skipped {counted(skipped, 'audit row')}. Skipping the hard ones biases the "
            "estimated accuracy upwards.",
            "Answer them too, with your best guess. Until then `accept` counts them as wrong.",
        )
    if answers.not_reached:
        job.warn(
            f"No answer reached the last {counted(answers.not_reached, 'audit row')}.",
            "That is no bias if you went in the order given. More answers give a closer estimate.",
        )
    if outdated := len(answers.outdated):
        job.warn(
            f"The data has gained or lost rows since {counted(outdated, 'audit answer')} "
            "were drawn. Those now teach as ordinary labels and prove nothing, since they are too "
            "few, or the rows that they were drawn from cannot be found.",
            "Answer the new audit rows of review.csv.",
        )
    if new := len(answers.new_rows):
        job.warn(
            f"No audit speaks yet for {counted(new, 'row')} that came after yours was drawn, and "
            "such rows may differ. The audit still counts for the other rows.",
            "Answer the audit rows of review.csv, which are drawn from the new rows.",
        )
