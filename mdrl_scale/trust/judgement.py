"""Judge a run by held-out labels and the audit: how to decide, and which rows to accept."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.config.review import USUAL_PRECISION
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among, draw_rows, in_span
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.screening.screen import Screening
from mdrl_scale.predictions import NEVER, PREDICTED, Assessment, Predictions, give_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Audit, HeldOut, Scores
from mdrl_scale.trust.acceptance import Acceptance, Checked
from mdrl_scale.trust.audit import AGREES, WORSE, verdict
from mdrl_scale.trust.correction import Correction, audited_shares, fit_correction
from mdrl_scale.trust.coverage import Coverage, open_rows
from mdrl_scale.trust.label_mass import UnknownShare

_LEAST_AUDIT = 0.1  # answers for each cross-validated label, from which they are the better guide
_SAMPLED_ROWS, _SAMPLED_VALUES, _KEPT_CONFIDENCES = 200_000, 20_000_000, 10_000


@dataclass(frozen=True)
class Judgement:
    labels: Labels  # all the given ones, with the decision that the settings ask for
    judges: HeldOut  # that the estimates rest on
    acceptance: Acceptance
    unknown: UnknownShare
    coverage: Coverage
    barred: np.ndarray  # rows that are not accepted, however sure
    audited: np.ndarray  # the audit's rows that were kept out of training
    verdict: int = AGREES  # of the audit, on cross-validation
    correction: Correction | None = None  # that the audit called for


@dataclass(frozen=True)
class _Sample:
    """Random rows with no label, which stand for all the rows that could be accepted."""

    found: Assessment
    confidence: np.ndarray
    barred: np.ndarray  # a mask
    few: np.ndarray  # as many of them as can be held with all their scores

    def surest(self, novelty_cut: float, coverage: Coverage) -> np.ndarray:
        """Return the confidence of evenly spaced rows, the surest first."""
        eligible = self.found.eligible(novelty_cut, coverage.audited) & ~self.barred
        ordered = np.sort(np.where(eligible, self.confidence, NEVER))[::-1]
        step = 1 + len(ordered) // _KEPT_CONFIDENCES
        return ordered[step - 1 :: step].copy()


def judge(
    data: Dataset,
    screening: Screening,
    held_out: HeldOut,
    found: Assessment,
    unknown: UnknownShare,
    coverage: Coverage,
    config: Config,
    job: Job,
) -> Judgement:
    """A collective: set the decision, and the confidence from which rows are accepted.

    `found` is the assessment of this rank's local rows.
    """
    labels = replace(data.labels, target=screening.teaching.target)
    answers = screening.skipping_wild(data.answers).fair
    audited = np.intersect1d(screening.audited, answers.audit)
    # The audit was drawn after the suggestions and before the new rows came, and is of neither.
    new = answers.new_rows if len(audited) else audited[:0]
    barred = np.setdiff1d(answers.unaudited, answers.skipped) if len(audited) else audited[:0]
    barred = np.union1d(barred, new)
    barred = np.union1d(barred, np.array([*answers.conflicts, *answers.unlisted], np.int64))
    # Rows that were picked for being hard would make the model look worse than it is.
    judges = held_out.take(~labels.take(held_out.rows).atypical)
    judges = replace(judges, unknown=(unknown.share, unknown.interval[1]))

    rows = np.setdiff1d(open_rows(data, labels.hide(audited)), new, assume_unique=True)
    rows = draw_among(rows, _SAMPLED_ROWS, job.seed)
    sampled = found.gather(rows, len(labels), job.ranks)
    few = draw_rows(len(rows), _SAMPLED_VALUES // labels.target.width, job.seed)
    mean = sampled.scores[few].mean(axis=0, dtype=np.float64) if len(rows) else held_out.shares
    if "class_shares" in labels.target.steps:  # no objective may favour a class that has no rows
        mean = np.where(held_out.shares > 0, mean, 1)
    decision = labels.target.decision.as_set(config.objective, config.costs, mean)
    labels = labels.with_decision(decision.calibrated(labels, judges, config.accept))
    sampled.doubt(labels.target)
    confidence = labels.target.decision.decide(sampled.scores)[1]
    sample = _Sample(sampled, confidence, np.isin(rows, barred), few)

    # Labels of a single class cannot show a mistake on the rows of another.
    one_sided = labels.take(judges.rows).is_one_class
    checked = _checked(judges.take(np.arange(0)) if one_sided else judges, labels)
    precision = config.accept.precision or USUAL_PRECISION
    acceptance = Acceptance(precision, sample.surest(unknown.cut, coverage), checked, None)
    judgement = Judgement(labels, judges, acceptance, unknown, coverage, barred, audited)

    if len(audited):
        drawn = found.gather(np.concatenate([audited, answers.skipped]), len(labels), job.ranks)
        drawn.doubt(labels.target)
        judgement, audit = _by_audit(judgement, drawn, answers, sample, job)
    elif overruled := _overruled_by_taught_audit(judgement, answers, job):
        judgement, audit = overruled
    else:
        return judgement
    return _with_estimate(_corrected(judgement, audit, sample, config, job), config)


def conclude(
    found: Assessment, judgement: Judgement, screening: Screening, ranks: Ranks
) -> tuple[Predictions, np.ndarray]:
    """A collective: decide on the local rows as `Model.predict` does, but let given labels stand.

    It also returns the scores that the rows with a wild value had before. `found` is used up.
    """
    labels, cut = judgement.labels, judgement.unknown.cut
    local = ranks.local_rows(len(labels))
    found.doubt(labels.target, judgement.correction)
    instead_of_wild = found.scores.gather(screening.wild, len(labels), ranks)[:]
    _restore_labels(found, labels, screening, ranks)
    acceptable = found.eligible(cut, judgement.coverage.audited)
    acceptable[judgement.barred[in_span(judgement.barred, local)] - local.start] = False
    least = judgement.acceptance.threshold().confidence
    predictions = Predictions.decide(
        found, labels.target, acceptable, least, cut, labels.take(local)
    )
    return predictions, instead_of_wild


def _restore_labels(found: Assessment, labels: Labels, screening: Screening, ranks: Ranks) -> None:
    """A collective: give the local rows whose labels did not teach those labels, in place."""
    local = ranks.local_rows(len(labels))
    # No graph held a copy, so what is unknown of it is predicted as for its original.
    own = in_span(screening.copies, local) & ~labels.take(screening.copies).complete
    originals = found.scores.gather(screening.originals[own], len(labels), ranks)
    if own.any():
        copies = screening.copies[own] - local.start
        found.scores.put(copies, originals[:])
        found.sources[copies] = PREDICTED
    # The known cells of a row that is partly given may have been blurred since they were set.
    partly = np.flatnonzero(labels.labelled & ~labels.complete)
    rows = np.union1d(np.union1d(screening.audited, screening.rows), partly)
    rows = rows[in_span(rows, local)]
    give_labels(found.scores, found.sources, rows - local.start, labels.take(rows))


def _by_audit(
    judgement: Judgement, drawn: Assessment, answers: Answers, sample: _Sample, job: Job
) -> tuple[Judgement, Audit]:
    """Let the audit prove a precision. `drawn` has its answered rows, and then the skipped ones."""
    labels, judges, audited = judgement.labels, judgement.judges, judgement.audited
    coverage, cut = judgement.coverage, judgement.unknown.cut
    predictions = drawn.scores[: len(audited)]
    skipped, taught = len(answers.skipped) + answers.deleted, len(answers.audit) - len(audited)
    audit = Audit(audited, predictions, float(sample.confidence.mean()), skipped, taught)
    inside = HeldOut(audited, predictions, judges.shares).take(drawn.covered[: len(audited)])
    said = verdict(labels, judges, inside, job.seed)

    # A skipped row may have been a hard one, so it counts as wrong. So does a partial answer.
    answered = labels.take(np.concatenate([audited, answers.skipped]))
    values, confidence = labels.target.decision.decide(drawn.scores)
    deleted = 0, answers.deleted  # which could have been any rows, even the surest
    right = np.pad(answered.right(values) & answered.complete, deleted)

    def checked_by_audit(coverage: Coverage) -> Judgement:
        standing = np.where(drawn.eligible(cut, coverage.audited), confidence, NEVER)
        checked = Checked(np.pad(standing, deleted, constant_values=1), right, np.ones(len(right)))
        proof = None if taught else checked  # the model then depends on the audit
        precision, surest = judgement.acceptance.precision, sample.surest(cut, coverage)
        acceptance = Acceptance(precision, surest, checked, proof, said == WORSE)
        return replace(judgement, acceptance=acceptance, coverage=coverage, verdict=said)

    # Only a proof can open the uncovered rows to acceptance.
    opened = checked_by_audit(replace(coverage, audited=coverage.is_partial))
    threshold = opened.acceptance.threshold()
    if not coverage.is_partial or (threshold.guaranteed and threshold.confidence is not None):
        return opened, audit
    if threshold.guaranteed:  # an ample audit proved nothing
        return replace(opened, coverage=coverage), audit
    # A second try at a proof would double its risk, so only the estimate is left.
    closed = checked_by_audit(coverage)
    return replace(closed, acceptance=replace(closed.acceptance, audit=None)), audit


def _overruled_by_taught_audit(
    judgement: Judgement, answers: Answers, job: Job
) -> tuple[Judgement, Audit] | None:
    """Let audit answers that taught contradict the other labels, though they prove nothing."""
    judges, labels = judgement.judges, judgement.labels
    drawn = np.isin(judges.rows, answers.at_random)
    own = judges.take(np.flatnonzero(drawn)[np.unique(judges.rows[drawn], return_index=True)[1]])
    if verdict(labels, judges.take(~drawn), own, job.seed) != WORSE:
        return None
    checked = replace(_checked(own, labels), weights=np.ones(len(own.rows)))
    skipped = len(answers.skipped) + answers.deleted
    audit = Audit(own.rows, own.predictions, float(checked.confidence.mean()), skipped, 0)
    acceptance = replace(judgement.acceptance, held_out=checked, needs_proof=True)
    return replace(judgement, acceptance=acceptance, verdict=WORSE), audit


def _corrected(
    judgement: Judgement, audit: Audit, sample: _Sample, config: Config, job: Job
) -> Judgement:
    """A collective: attach the audit, and fit the correction of probabilities that it calls for."""
    target, judges = judgement.labels.target, replace(judgement.judges, audit=audit)
    if "class_shares" not in target.steps or not len(sample.few):
        return replace(judgement, judges=judges)
    # Shares that the user stated are obeyed, and a named method keeps its formula's labels.
    estimates = target.shares.is_estimated and config.propagate.name == "auto"
    bar, answers = judgement.acceptance.threshold().confidence, judgement.labels.take(audit.rows)
    fitted = job.ranks.agreed(
        fit_correction(audit.predictions, answers.values, bar, target.decision.costs, estimates)
    )
    if fitted is not None:
        correction, predictions = fitted
        corrected = Scores.dense(correction(sample.found.scores[sample.few]))
        confidence = float(target.decision.decide(corrected)[1].mean())
        audit = replace(audit, predictions=predictions, mean_confidence=confidence)
        judges, judgement = replace(judges, audit=audit), replace(judgement, correction=correction)
    if estimates:
        judges = replace(judges, shares=audited_shares(judges.shares, answers.counts))
    return replace(judgement, judges=judges)


def _with_estimate(judgement: Judgement, config: Config) -> Judgement:
    """Let the audit give the estimate and the intervals, unless it is tiny and adds nothing new."""
    labels, judges, audit = judgement.labels, judgement.judges, judgement.judges.audit
    assert audit is not None
    alone = (
        judgement.verdict != AGREES or judgement.coverage.is_partial or bool(judgement.correction)
    )
    decides = alone or len(audit.rows) >= _LEAST_AUDIT * len(judges.rows)
    judges = replace(judges, audit=replace(audit, decides=decides, alone=alone))
    decision = labels.target.decision.calibrated(labels, judges, config.accept)
    # Other confidences would accept other rows than those that the audit proved.
    if judgement.verdict == WORSE and judgement.acceptance.threshold().confidence is None:
        decision = decision.humbled(labels, judges.best_judges())
    return replace(judgement, labels=labels.with_decision(decision), judges=judges)


def _checked(held_out: HeldOut, labels: Labels) -> Checked:
    values, confidence = labels.target.decision.decide(Scores.dense(held_out.predictions))
    judges = labels.take(held_out.rows)
    return Checked(confidence, judges.right(values), judges.weights(held_out.shares))
