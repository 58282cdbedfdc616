"""From out-of-fold scores to an ensemble, and an estimate that the choosing cannot flatter."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config.candidate import Candidate
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.effort import Effort
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.targets import Blend, LabelShift

_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Selection:
    ensemble: Ensemble  # fitted on all held-out rows
    fold_ensembles: list[Ensemble]  # each fitted without its fold's
    predictions: np.ndarray  # of the held-out rows, each by its fold's ensemble
    losses: np.ndarray
    shift: LabelShift | None = None  # that the ensembles apply, though not `predictions`

    def shifted(self, shift: LabelShift) -> "Selection":
        final, *folds = (one.shifted(shift) for one in (self.ensemble, *self.fold_ensembles))
        return replace(self, ensemble=final, fold_ensembles=folds, shift=shift)


def gains(old: np.ndarray, new: np.ndarray, least: float, standard_errors: float) -> bool:
    """Whether the held-out rows' losses fell by a share of `least`, and by more than chance."""
    falls = old - new
    chance = standard_errors * falls.std() / np.sqrt(len(falls))
    return bool(falls.mean() > max(least * old.mean(), chance))


@dataclass(frozen=True)
class EnsembleSelector:
    validation: CrossValidation
    blends: bool  # or picks one candidate
    budget: Effort | None  # None where all rows are the sample, and members cost little
    by_features: float = 0.0  # see `Coverage.evidence`

    def select(self, pool: list[Candidate]) -> Selection:
        """A collective."""
        validation = self.validation
        labels, ranks = validation.held_out, validation.job.ranks
        own = range(ranks.rank, validation.count + 1, ranks.size)  # the last leaves out no fold
        fitted = {fold: self._ensemble(pool, validation.fold != fold) for fold in own}
        *folds, final = ranks.gather_by_key(fitted)
        predictions = np.empty((len(labels), labels.target.width), np.float32)
        for fold, ensemble in enumerate(folds):
            rows = validation.fold == fold
            scores = (validation.scores[member][rows] for member in ensemble.members)
            predictions[rows] = ensemble.blend.predict(scores)
        return Selection(final, folds, predictions, labels.losses(predictions))

    def losses_alone(self, candidate: Candidate) -> np.ndarray:
        """A candidate's loss on each held-out row, at its own best temperature."""
        return self.alone(candidate)[1]

    def alone(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """Return a candidate's predictions for the held-out rows, and their losses."""
        blend, losses = self._alone(candidate, np.ones(len(self.validation.rows), bool))
        scores = self.validation.scores[candidate]
        return blend.predict([scores]), losses

    def _ensemble(self, pool: list[Candidate], rows: np.ndarray) -> Ensemble:
        members, blend = self._blend(pool, rows) if self.blends else self._pick(pool, rows)
        means = self.validation.column_means if self.blends and self.budget is not None else {}
        return Ensemble(members, blend, [means.get(one) if one.graph else None for one in members])

    def _fit(self, members: list[Candidate], rows: np.ndarray, biased: bool = True) -> Blend:
        scores = np.stack([self.validation.scores[member][rows] for member in members])
        held_out = self.validation.held_out
        prior_weights = np.array([member.prior_weight for member in members], np.float64)
        return held_out.target.link.fit_blend(scores, held_out.values[rows], prior_weights, biased)

    def _alone(self, candidate: Candidate, rows: np.ndarray) -> tuple[Blend, np.ndarray]:
        blend = self._fit([candidate], rows, biased=False)
        predictions = blend.predict([self.validation.scores[candidate][rows]])
        return blend, self.validation.held_out.take(rows).losses(predictions)

    def _pick(self, pool: list[Candidate], rows: np.ndarray) -> tuple[list[Candidate], Blend]:
        fits = {one: self._alone(one, rows) for one in pool}
        log_loss = self.validation.held_out.target.link.log_loss
        best = min(pool, key=lambda one: log_loss(fits[one][1]) - np.log(one.prior_weight))
        return [best], fits[best][0]

    def _blend(self, pool: list[Candidate], rows: np.ndarray) -> tuple[list[Candidate], Blend]:
        members = pool
        while True:
            blend = self._fit(members, rows)
            fewer = self._without_the_weakest(members, blend.weights)
            if len(fewer) == len(members):
                return members, blend
            members = fewer

    def _without_the_weakest(
        self, members: list[Candidate], weights: np.ndarray
    ) -> list[Candidate]:
        """One member with a graph always stays: it tells which rows no label reaches."""
        weight = dict(zip(members, weights, strict=True))
        anchor = max(members, key=lambda one: (one.graph is not None, weight[one]))
        least = _LEAST_SHARE * weights.sum()
        kept = [one for one in members if weight[one] >= least or one == anchor]
        if len(kept) < len(members) or self.budget is None:
            return kept
        graphs: dict[object, float] = {}
        for one in members:
            if one.graph is not None:
                graphs[one.space, one.graph] = graphs.get((one.space, one.graph), 0) + weight[one]
        if len(graphs) > self.budget.graphs:
            lightest = min(graphs, key=graphs.__getitem__)
            return [one for one in members if (one.space, one.graph) != lightest]
        if len(members) > self.budget.members:
            weakest = min((one for one in members if one != anchor), key=weight.__getitem__)
            return [one for one in members if one != weakest]
        return members
