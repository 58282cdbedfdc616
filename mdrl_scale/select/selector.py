"""Fit an ensemble to held-out scores, and judge it on rows that did not help to choose it."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config.candidate import Candidate
from mdrl_scale.methods import method_of
from mdrl_scale.select.candidates import name_of
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.effort import Effort
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Blend, LabelShift

LEAST_SHARE = 0.02  # of the weight, that a member must have


@dataclass(frozen=True)
class Selection:
    """The ensemble chosen from a pool of candidates, and how that way of choosing scored."""

    ensemble: Ensemble  # fitted on all held-out rows
    fold_ensembles: list[Ensemble]  # each fitted without the rows of its fold
    predictions: np.ndarray  # of the held-out rows, each by its fold's ensemble
    losses: np.ndarray
    shift: LabelShift | None = None  # that the ensembles apply, though not `predictions`

    @property
    def ensembles(self) -> list[Ensemble]:
        """The ensemble of each fold. The last is the final run's."""
        return [*self.fold_ensembles, self.ensemble]

    def shifted(self, shift: LabelShift) -> "Selection":
        *folds, final = (one.shifted(shift) for one in self.ensembles)
        return replace(self, ensemble=final, fold_ensembles=folds, shift=shift)


def gains(old: np.ndarray, new: np.ndarray, least: float, standard_errors: float) -> bool:
    """Return whether the rows' losses fell by a share of `least`, and by more than chance."""
    falls = old - new
    chance = standard_errors * falls.std() / np.sqrt(len(falls))
    return bool(falls.mean() > max(least * old.mean(), chance))


@dataclass(frozen=True)
class EnsembleSelector:
    """Weighs candidates by their held-out scores."""

    validation: CrossValidation
    blends: bool  # or picks one candidate
    budget: Effort | None  # None where all rows are the sample, and members cost little
    by_features: float = 0.0  # see `Coverage.evidence`

    def select(self, pool: list[Candidate]) -> Selection:
        """A collective: fit an ensemble of the pool without each fold, and one with all."""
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

    def alone(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """Return a candidate's held-out predictions at its best temperature, and their losses."""
        return self._alone(candidate, np.ones(len(self.validation.rows), bool))[1:]

    def metrics(self, predictions: np.ndarray, losses: np.ndarray) -> Bundle:
        """Return the main measure and the mean loss of held-out predictions, if there are any."""
        labels = self.validation.held_out
        measures = labels.target.measures
        return measures.of_candidate(labels, predictions, losses) if len(labels) else {}

    def table(self, chosen: Ensemble) -> list[Bundle]:
        """Return the name, the weight and the metrics of every candidate that was run."""
        weights = dict(zip(chosen.members, chosen.weight_shares.tolist(), strict=True))
        return [
            {"name": name_of(one), "weight": weights.get(one, 0.0)} | self.metrics(*self.alone(one))
            for one in self.validation.scores
        ]

    def _ensemble(self, pool: list[Candidate], rows: np.ndarray) -> Ensemble:
        members, blend = self._blend(pool, rows) if self.blends else self._pick(pool, rows)
        means = self.validation.column_means if self.blends and self.budget is not None else {}
        return Ensemble(members, blend, [means.get(one) if one.graph else None for one in members])

    def _fit(self, members: list[Candidate], rows: np.ndarray, biased: bool = True) -> Blend:
        scores = np.stack([self.validation.scores[member][rows] for member in members])
        held_out = self.validation.held_out
        prior_weights = np.array([member.prior_weight for member in members], np.float64)
        link = held_out.target.link
        blend = link.fit_blend(scores, held_out.values[rows], prior_weights, biased)
        # With no labels to fit it to, a blend is cautious, for which logits give no reason.
        if held_out.take(rows).is_one_class and any(method_of(one).calibrated for one in members):
            return replace(
                blend, weights=link.usual_sharpness * prior_weights / prior_weights.sum()
            )
        return blend

    def _alone(self, one: Candidate, rows: np.ndarray) -> tuple[Blend, np.ndarray, np.ndarray]:
        blend = self._fit([one], rows, biased=False)
        predictions = blend.predict([self.validation.scores[one][rows]])
        return blend, predictions, self.validation.held_out.take(rows).losses(predictions)

    def _pick(self, pool: list[Candidate], rows: np.ndarray) -> tuple[list[Candidate], Blend]:
        """Return the one candidate that is likeliest, by its prior weight and these rows."""
        blends, losses = {}, {}
        for one in pool:
            blends[one], _, losses[one] = self._alone(one, rows)
        log_loss = self.validation.held_out.target.link.log_loss
        best = min(pool, key=lambda one: log_loss(losses[one]) - np.log(one.prior_weight))
        return [best], blends[best]

    def _blend(self, pool: list[Candidate], rows: np.ndarray) -> tuple[list[Candidate], Blend]:
        """Fit the weights and drop weak members, in turn, until none is dropped."""
        while True:
            blend = self._fit(pool, rows)
            kept = self._pruned(pool, blend.weights)
            if len(kept) == len(pool):
                return pool, blend
            pool = kept

    def _pruned(self, members: list[Candidate], weights: np.ndarray) -> list[Candidate]:
        """Drop the members of next to no weight, or else the lightest that is over the budget.

        One member with a graph always stays, since it tells which rows no label reaches.
        """
        weight = dict(zip(members, weights, strict=True))
        anchor = max(members, key=lambda one: (one.graph is not None, weight[one]))
        least = LEAST_SHARE * weights.sum()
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
