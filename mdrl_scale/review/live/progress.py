"""Say where the result stands after the live answers, starting from the run's own figures."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.labels.answers import FEWEST_AUDITED
from mdrl_scale.labels.labels import Labels
from mdrl_scale.model import Model
from mdrl_scale.predictions import NEVER
from mdrl_scale.review.live.light_model import LightModel
from mdrl_scale.review.live.pool import Pool
from mdrl_scale.targets import Scores
from mdrl_scale.trust.acceptance import Acceptance, Checked
from mdrl_scale.trust.worth import is_worth_more

_COMPARED_ROWS, _RESAMPLES = 2000, 50
_FEWEST, _LATEST = 50, 100  # answers, from which and over which their gain is measured
_BELIEVED = 0.5  # of a gain, since the new probabilities side with the new answers

_Estimate = tuple[float, float, float]  # with the ends of its interval


@dataclass(frozen=True)
class Progress:
    """Where the result stands after the answers so far."""

    estimate: float | None  # of the target's main measure
    interval: tuple[float, float] | None
    accepted: float | None  # the share of the rows
    worth_it: bool | None  # whether more answers are; None while it is too early to say


@dataclass(frozen=True)
class Revision:
    """The light model after some live answers. Rows are given by their places in the pool."""

    pool: Pool
    light: LightModel
    labels: Labels  # of the whole pool, with the answers
    taught: np.ndarray  # the answered rows that teach, oldest first
    audited: np.ndarray  # those of the audit
    skipped: int  # audit rows

    @cached_property
    def weights(self) -> np.ndarray:
        return self._fit(self.taught)

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.light.predict(self.weights)

    def progress(self, model: Model) -> Progress:
        found = _combined(self._carried(), self._by_audit())
        estimate, interval = (found[0], found[1:]) if found else (None, None)
        return Progress(estimate, interval, self._accepted(model), self._worth_it(estimate))

    def _fit(self, places: np.ndarray) -> np.ndarray:
        return self.light.fit(places, self.labels.values[places])

    @cached_property
    def _drawn(self) -> np.ndarray:
        return draw_among(np.flatnonzero(self.pool.fair), _COMPARED_ROWS, 0)

    @cached_property
    def _compared(self) -> np.ndarray:
        """Random rows that are still to be predicted."""
        return np.setdiff1d(self._drawn, self.taught)

    @property
    def _has_audit(self) -> bool:
        return len(self.audited) >= FEWEST_AUDITED and self.pool.audits_all

    @property
    def _has_gains(self) -> bool:
        return "compare_passes" in self.light.target.steps and len(self._compared) > 0

    def _gain(self, before: np.ndarray) -> float:
        """Return the accuracy gained since the `before` predictions for the compared rows."""
        now = self.predictions[self._compared]
        old = now[np.arange(len(now)), before.argmax(axis=1)]
        return _BELIEVED * float(np.mean(now.max(axis=1) - old))

    def _carried(self) -> _Estimate | None:
        """Move the run's estimate by the gain, and by the loss of the answered rows."""
        pool = self.pool
        if pool.estimate is None or pool.interval is None:
            return None
        found = np.array([pool.estimate, *pool.interval])
        if self._has_gains:
            gone = self.taught[pool.fair[self.taught]]
            right = self.labels.take(gone).predicted_right(self.light.prior[gone]).sum()
            found = (found * pool.unlabelled - right) / (pool.unlabelled - len(gone))
            # The gain is itself a guess: it may be none, or twice as large.
            found += self._gain(self.light.prior[self._compared]) * np.array([1, 0, 2])
            found = found.clip(0, 1)
        return tuple(found.tolist())

    def _by_audit(self) -> _Estimate | None:
        """Score the present predictions on the audit. Its skipped rows could go either way."""
        if not self._has_audit:
            return None
        count = len(self.audited)
        answers, predictions = self.labels.take(self.audited), self.predictions[self.audited]
        draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
        spread = np.std([answers.take(rows).score(predictions[rows]) for rows in draws])
        score = answers.score(predictions)
        if self._has_gains:  # the audit was drawn after the run's hard rows, so it may be easier
            sure, right = predictions.max(axis=1), answers.predicted_right(predictions)
            slope = np.clip(np.cov(sure, right, bias=True)[0, 1] / max(sure.var(), 1e-9), 0, 1)
            gap = self.predictions[self._compared].max(axis=1).mean() - sure.mean()
            score = float(np.clip(score + slope * gap, 0, 1))
        # Even with no mistake among n answers, 3 rows in n may be wrong.
        reach = float(np.hypot(2 * spread, 3 / count))
        lowest, share = self.light.target.measures.lowest, self.skipped / (count + self.skipped)
        low, high = max(score - reach, min(lowest, score)), min(score + reach, 1)
        return score, low + share * min(lowest - low, 0), high + share * (1 - high)

    def _accepted(self, model: Model) -> float:
        """Move the run's share by what its rule of acceptance makes of the new confidences."""
        rule, rows = model.acceptance, self._compared
        if rule is None or not len(rows):
            return self.pool.accepted

        def share(rule: Acceptance, standing: np.ndarray) -> float:
            bar = replace(rule, confidence=np.sort(standing)[::-1]).threshold(model.precision)
            return float(bar.passes(standing).mean())

        before = share(rule, self._standing(self._drawn, 0))
        if self._has_audit:
            answers, skips = self.labels.take(self.audited), (0, self.skipped)
            # A skipped row counts as a sure mistake.
            right = np.pad(answers.predicted_right(self.predictions[self.audited]), skips)
            confidence = np.pad(self._standing(self.audited), skips, constant_values=1)
            checked = Checked(confidence, right, np.ones(len(right)))
            rule = replace(rule, held_out=checked, audit=checked)
        return float(np.clip(self.pool.accepted + share(rule, self._standing(rows)) - before, 0, 1))

    def _standing(self, places: np.ndarray, believed: float = _BELIEVED) -> np.ndarray:
        """Return the confidence by which rows are accepted, with that share of each revision."""
        prior = self.light.prior[places]
        scores = Scores.dense(prior + believed * (self.predictions[places] - prior))
        confidence = self.light.target.decision.decide(scores)[1]
        return np.where(self.pool.acceptable[places], confidence, NEVER)

    def _worth_it(self, estimate: float | None) -> bool | None:
        if len(self.taught) < _FEWEST or not self._has_gains:
            return self.pool.worth_it
        earlier = self.taught[:-_LATEST]
        # A full run makes more of the answers, so only the most that they gained says to stop.
        gain = self._gain(self.light.predict(self._fit(earlier), self._compared)) / _BELIEVED
        return is_worth_more(estimate, gain / (len(self.taught) - len(earlier)))


def _combined(carried: _Estimate | None, audited: _Estimate | None) -> _Estimate | None:
    """Weigh two estimates by their precision. An audit that contradicts the other stands alone."""
    if carried is None or audited is None:
        return audited or carried
    if not audited[1] <= carried[0] <= audited[2]:
        return audited
    both = np.array([carried, audited])
    weights = 1 / np.square(both[:, 2] - both[:, 1]).clip(1e-12)
    return tuple((weights @ both / weights.sum()).tolist())
