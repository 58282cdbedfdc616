"""From probabilities to what can be acted on: a label, and whether it can be accepted."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import AcceptSettings, Config
from mdrl_scale.config.review import USUAL_PRECISION
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among, draw_rows
from mdrl_scale.labels.answers import Answers
from mdrl_scale.model import Model
from mdrl_scale.model.finalise import GIVEN
from mdrl_scale.model.flags import Found
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import atypical_rows
from mdrl_scale.targets import Audit, HeldOut, Multiclass, Scores, Target
from mdrl_scale.trust.acceptance import NEVER, Acceptance, Checked
from mdrl_scale.trust.audit import AGREES, WORSE, verdict
from mdrl_scale.trust.correction import Correction, audited_shares, fit_correction
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.label_mass import UnknownShare

FEWEST_AUDITED = 30  # fewer answers prove nothing, so they teach as any label does
_LEAST_AUDIT = 0.1  # answers for each cross-validated label, from which they are the better guide
_SAMPLED_ROWS, _SAMPLED_VALUES, _KEPT_CONFIDENCES = 200_000, 20_000_000, 10_000


@dataclass(frozen=True)
class Decision:
    target: Target  # all the given labels, with the decision that the settings ask for
    judges: HeldOut  # that the estimates rest on
    acceptance: Acceptance
    unknown: UnknownShare
    coverage: Coverage
    barred: np.ndarray  # rows that are not accepted, however sure
    audited: np.ndarray  # the audit's rows that were kept out of training
    verdict: int = AGREES  # of the audit, on cross-validation
    correction: Correction | None = None  # that the audit called for

    def applied_to(self, model: Model) -> Model:
        coverage = replace(self.coverage, frozen=model.novelty.columns)
        model = replace(model, coverage=coverage, correction=self.correction)
        return replace(model.with_target(self.target), acceptance=self.acceptance)


def audit_rows(answers: Answers, given: Target, settings: AcceptSettings) -> np.ndarray:
    """Those to keep out of training. A class that has no other label learns from its first."""
    rows = answers.audit
    if len(rows) < FEWEST_AUDITED or not settings.guarantee:
        return rows[:0]
    if not given.has_classes:  # but the other labels must leave something to learn
        return rows if np.count_nonzero(given.hide(rows).counts) > 1 else rows[:0]
    classes, first = np.unique(given.groups[rows], return_index=True)
    return np.delete(rows, first[given.hide(rows).counts[classes] == 0])


def decide(
    data: Dataset,
    given: Target,
    audited: np.ndarray,
    held_out: HeldOut,
    found: Found,
    unknown: UnknownShare,
    coverage: Coverage,
    config: Config,
    job: Job,
) -> Decision:
    """A collective: set the decision, and the confidence from which rows are accepted.

    `found` is of the local rows. Its uncovered rows lose confidence, and its predictions are
    corrected if the `audited` rows call for that.
    """
    answers, precision = data.answers, config.accept.precision or USUAL_PRECISION

    def take(rows: np.ndarray) -> Found:
        return found.moved(lambda array: job.ranks.take(array, rows, len(given)))

    sample = draw_among(open_rows(data, given.hide(audited)), _SAMPLED_ROWS, job.seed)
    sampled = take(sample)
    few = draw_rows(len(sample), _SAMPLED_VALUES // given.width, job.seed)
    mean = (
        sampled.predictions[few].mean(axis=0, dtype=np.float64) if len(sample) else held_out.shares
    )
    # Rows that were picked for being hard would make the model look worse than it is.
    hard = np.flatnonzero(np.isin(held_out.rows, answers.suggested))
    judges = held_out.take(~atypical_rows(given.take(held_out.rows), hard))
    judges = replace(judges, unknown=(unknown.share, unknown.interval[1]))
    target = given.deciding(config.objective, config.costs, mean).calibrated(judges, config.accept)
    for one in found, sampled:
        one.predictions.rewrite(
            np.flatnonzero(~one.covered & (one.sources != GIVEN)), target.extrapolated
        )
    confidence = target.decide(sampled.predictions)[1]

    # The audit was drawn after the suggestions, so it does not speak for those.
    barred = np.setdiff1d(answers.unaudited, answers.skipped) if len(audited) else audited[:0]

    def surest(coverage: Coverage) -> np.ndarray:
        standing = sampled.standing(confidence, unknown.cut, coverage)
        ordered = np.sort(np.where(np.isin(sample, barred), NEVER, standing))[::-1]
        step = 1 + len(ordered) // _KEPT_CONFIDENCES
        return ordered[step - 1 :: step].copy()

    # Labels of a single class cannot show a mistake on the rows of another.
    one_sided = given.has_classes and np.count_nonzero(given.take(judges.rows).counts) < 2
    checked = _checked(judges.take(np.arange(0)) if one_sided else judges, target)
    acceptance = Acceptance(precision, surest(coverage), checked, None)
    decision = Decision(target, judges, acceptance, unknown, coverage, barred, audited)

    def heeding(decision: Decision, audit: Audit) -> Decision:
        return _with_audit(
            _corrected(decision, audit, sampled.predictions[few], found, config, job), config
        )

    if not len(audited):
        overruled = _overruled_by_taught_audit(decision, answers, job)
        return heeding(*overruled) if overruled else decision

    # A skipped row may have been a hard one, so it counts as wrong.
    drawn = take(rows := np.concatenate([audited, answers.skipped]))
    answered, predictions = target.take(rows), drawn.predictions[: len(audited)]
    skipped, taught = len(answers.skipped) + answers.deleted, len(answers.audit) - len(audited)
    audit = Audit(audited, predictions, float(confidence.mean()), skipped, taught)
    inside = HeldOut(audited, predictions, judges.shares).take(drawn.covered[: len(audited)])
    said = verdict(target, judges, inside, job.seed)

    def checked_by_audit(coverage: Coverage) -> Decision:
        values, own = target.decide(drawn.predictions)
        lost = 0, answers.deleted  # which could have been any rows, even the surest
        right = np.pad(answered.right(values) & answered.complete, lost)  # a part is not enough
        own = np.pad(drawn.standing(own, unknown.cut, coverage), lost, constant_values=1)
        checked = Checked(own, right, np.ones(len(right)))
        proof = None if taught else checked  # the model then depends on the audit
        acceptance = Acceptance(precision, surest(coverage), checked, proof, said == WORSE)
        return replace(decision, acceptance=acceptance, coverage=coverage, verdict=said)

    # Only a proof can open the uncovered rows to acceptance.
    opened = checked_by_audit(replace(coverage, audited=coverage.is_partial))
    threshold = opened.acceptance.threshold()
    proven = threshold.guaranteed and threshold.confidence is not None
    if proven or not coverage.is_partial:
        decision = opened
    elif threshold.guaranteed:  # an ample audit proved nothing
        decision = replace(opened, coverage=coverage)
    else:  # a second try at a proof would double its risk, so only the estimate is left
        decision = checked_by_audit(coverage)
        decision = replace(decision, acceptance=replace(decision.acceptance, audit=None))
    return heeding(decision, audit)


def _corrected(
    decision: Decision, audit: Audit, sample: np.ndarray, found: Found, config: Config, job: Job
) -> Decision:
    """A collective: attach the audit, and correct the classes' probabilities by it, in `found` too.

    `sample` has the predictions of some of the rows that the audit was drawn from.
    """
    target, judges = decision.target, replace(decision.judges, audit=audit)
    if not isinstance(target, Multiclass) or not len(sample):
        return replace(decision, judges=judges)
    # Shares that the user stated are obeyed, and a named method keeps its formula's labels.
    estimates = target.shares is None and config.propagate.name == "auto"
    bar, answers = decision.acceptance.threshold().confidence, target.take(audit.rows)
    fitted = job.ranks.agreed(
        fit_correction(audit.predictions, answers.values, bar, target.costs, estimates)
    )
    if fitted is not None:
        correction, predictions = fitted
        found.predictions.rewrite(np.flatnonzero(found.sources != GIVEN), correction)
        confidence = float(target.decide(Scores(correction(sample), target.width))[1].mean())
        judges = replace(
            judges, audit=replace(audit, predictions=predictions, mean_confidence=confidence)
        )
        decision = replace(decision, correction=correction)
    if estimates:
        judges = replace(judges, shares=audited_shares(judges.shares, answers.counts))
    return replace(decision, judges=judges)


def _with_audit(decision: Decision, config: Config) -> Decision:
    """Let the audit give the estimate and the intervals, unless it is tiny and adds nothing new."""
    judges, audit = decision.judges, decision.judges.audit
    assert audit is not None
    alone = decision.verdict != AGREES or decision.coverage.is_partial or bool(decision.correction)
    decides = alone or len(audit.rows) >= _LEAST_AUDIT * len(judges.rows)
    judges = replace(judges, audit=replace(audit, decides=decides, alone=alone))
    target = decision.target.calibrated(judges, config.accept)
    # Other confidences would accept other rows than those that the audit proved.
    if decision.verdict == WORSE and decision.acceptance.threshold().confidence is None:
        target = target.humbled(judges.best_judges())
    return replace(decision, target=target, judges=judges)


def _overruled_by_taught_audit(
    decision: Decision, answers: Answers, job: Job
) -> tuple[Decision, Audit] | None:
    """Let audit answers that taught contradict the other labels, though they prove nothing."""
    judges, target = decision.judges, decision.target
    drawn = np.isin(judges.rows, answers.at_random)
    own = judges.take(np.flatnonzero(drawn)[np.unique(judges.rows[drawn], return_index=True)[1]])
    if verdict(target, judges.take(~drawn), own, job.seed) != WORSE:
        return None
    checked = replace(_checked(own, target), weights=np.ones(len(own.rows)))
    skipped = len(answers.skipped) + answers.deleted
    audit = Audit(own.rows, own.predictions, float(checked.confidence.mean()), skipped, 0)
    acceptance = replace(decision.acceptance, held_out=checked, needs_proof=True)
    return replace(decision, acceptance=acceptance, verdict=WORSE), audit


def open_rows(data: Dataset, target: Target) -> np.ndarray:
    """The rows that an audit is drawn from: with no label, and fit to be given one."""
    return np.flatnonzero(
        ~(target.complete | (False if data.unreadable is None else data.unreadable))
    )


def _checked(held_out: HeldOut, target: Target) -> Checked:
    values, confidence = target.decide(Scores(held_out.predictions, target.width))
    labels = target.take(held_out.rows)
    return Checked(confidence, labels.right(values), labels.weights(held_out.shares))
