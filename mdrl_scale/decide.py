"""From probabilities to what can be acted on: a label, and whether it can be accepted."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import AcceptSettings, Config
from mdrl_scale.config.review import USUAL_PRECISION
from mdrl_scale.data import Dataset
from mdrl_scale.data.answers import Answers
from mdrl_scale.data.rows import draw_among, draw_rows
from mdrl_scale.model import Model
from mdrl_scale.model.acceptance import NEVER, Acceptance, Checked, Threshold
from mdrl_scale.model.label_mass import UnknownShare
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.finalise import GIVEN, PREDICTED, give_labels
from mdrl_scale.select.sample import atypical_rows
from mdrl_scale.targets import Audit, HeldOut, Scores, Target

FEWEST_AUDITED = 30  # fewer answers prove nothing, so they teach as any label does
_SAMPLED_ROWS, _SAMPLED_VALUES, _KEPT_CONFIDENCES = 200_000, 20_000_000, 10_000


@dataclass(frozen=True)
class Flags:
    """The columns beside the label, for some rows."""

    accept: np.ndarray
    unknown: np.ndarray
    novelty: np.ndarray

    @classmethod
    def of(
        cls,
        confidence: np.ndarray,
        sources: np.ndarray,
        novelty: np.ndarray,
        cut: float,
        threshold: Threshold,
    ) -> "Flags":
        unknown = (novelty > cut) & (sources != GIVEN)
        sure = threshold.passes(confidence) & (sources == PREDICTED) & ~unknown
        return cls(sure | (sources == GIVEN), unknown, novelty)


@dataclass(frozen=True)
class Decision:
    target: Target  # all the given labels, with the decision that the settings ask for
    judges: HeldOut  # that the estimates rest on
    acceptance: Acceptance
    unknown: UnknownShare
    barred: np.ndarray  # rows that are not accepted, however sure

    def applied_to(self, model: Model) -> Model:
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
    rows: tuple[Scores, np.ndarray, np.ndarray],
    unknown: UnknownShare,
    config: Config,
    job: Job,
) -> Decision:
    """A collective. `rows` has the local rows' predictions, sources and novelty.

    The `audited` rows judge their predictions here, and then get their given labels in place.
    """
    predictions, sources, novelty = rows
    total, answers = len(given), data.answers
    local = job.ranks.local_rows(total)

    def take(array: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return job.ranks.take(array, wanted, total)

    sample = draw_among(open_rows(data, given.hide(audited)), _SAMPLED_ROWS, job.seed)
    sampled = predictions.moved(lambda array: take(array, sample))
    few = draw_rows(len(sample), _SAMPLED_VALUES // given.width, job.seed)
    mean = sampled[few].mean(axis=0, dtype=np.float64) if len(sample) else held_out.shares
    # Rows that were picked for being hard would make the model look worse than it is.
    hard = np.flatnonzero(np.isin(held_out.rows, answers.suggested))
    judges = held_out.take(~atypical_rows(given.take(held_out.rows), hard))
    judges = replace(judges, unknown=(unknown.share, unknown.interval[1]))
    target = given.deciding(config.objective, config.costs, mean).calibrated(judges, config.accept)

    # The audit was drawn after the suggestions, so it does not speak for those.
    barred = np.setdiff1d(answers.unaudited, answers.skipped) if len(audited) else audited[:0]

    def standing(wanted: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        eligible = (take(sources, wanted) == PREDICTED) & ~(take(novelty, wanted) > unknown.cut)
        return np.where(eligible & ~np.isin(wanted, barred), confidence, NEVER)

    confidence = target.decide(sampled)[1]
    checked, proof = _checked(judges, target), None
    if len(audited):
        # A skipped row may have been a hard one, so it counts as wrong.
        drawn = np.concatenate([audited, answers.skipped])
        found = predictions.moved(lambda array: take(array, drawn))
        values, own = target.decide(found)
        lost = 0, answers.deleted  # which could have been any rows, even the surest
        answered = target.take(drawn)  # a row that is answered only in part counts as wrong
        right = np.pad(answered.right(values) & answered.complete, lost)
        own = np.pad(standing(drawn, own), lost, constant_values=1)
        checked = Checked(own, right, np.ones(len(right)))
        taught = len(answers.audit) - len(audited)
        proof = None if taught else checked  # the model then depends on the audit
        figures = float(confidence.mean()), len(answers.skipped) + answers.deleted, taught
        judges = replace(judges, audit=Audit(audited, found[: len(audited)], *figures))
        target = target.calibrated(judges, config.accept)

    surest = np.sort(standing(sample, confidence))[::-1]
    step = 1 + len(surest) // _KEPT_CONFIDENCES
    precision = config.accept.precision or USUAL_PRECISION
    acceptance = Acceptance(precision, surest[step - 1 :: step].copy(), checked, proof)

    # The known cells of a row that is partly given may have been blurred since they were set.
    own = np.union1d(audited, np.flatnonzero(given.labelled & ~given.complete))
    own = own[(own >= local.start) & (own < local.stop)]
    give_labels(predictions, sources, own - local.start, given.take(own))
    return Decision(target, judges, acceptance, unknown, barred)


def open_rows(data: Dataset, target: Target) -> np.ndarray:
    """The rows that an audit is drawn from: with no label, and fit to be given one."""
    return np.flatnonzero(
        ~(target.complete | (False if data.unreadable is None else data.unreadable))
    )


def _checked(held_out: HeldOut, target: Target) -> Checked:
    values, confidence = target.decide(Scores(held_out.predictions, target.width))
    labels = target.take(held_out.rows)
    return Checked(confidence, labels.right(values), labels.weights(held_out.shares))
