"""From out-of-fold evidence to a blend, and an estimate of it that the choosing cannot flatter."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.select.blend import Blend, fit_blend, log_losses
from mdrl_scale.select.candidate import Candidate
from mdrl_scale.select.effort import Effort
from mdrl_scale.select.recipe import Recipe
from mdrl_scale.select.trials import Trials

_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Verdict:
    recipe: Recipe  # fitted on all held-out rows
    fold_recipes: list[Recipe]  # each fitted without its fold's
    probabilities: np.ndarray  # of the held-out rows, each by its fold's recipe
    losses: np.ndarray

    def with_shares(self, ratio: np.ndarray) -> "Verdict":
        return replace(
            self,
            recipe=replace(self.recipe, share_ratio=ratio),
            fold_recipes=[replace(recipe, share_ratio=ratio) for recipe in self.fold_recipes],
        )


@dataclass(frozen=True)
class Judge:
    trials: Trials
    blends: bool  # or picks one candidate
    budget: Effort | None  # None where all rows are the sample, and members cost little

    def verdict(self, pool: list[Candidate]) -> Verdict:
        trials = self.trials
        fold_recipes = [self._recipe(pool, trials.fold != fold) for fold in range(trials.count)]
        probabilities = np.empty((len(trials.rows), trials.classes), np.float32)
        for fold, recipe in enumerate(fold_recipes):
            rows = trials.fold == fold
            evidence = (trials.held_out[member][rows] for member in recipe.members)
            probabilities[rows] = recipe.blend.probabilities(evidence)
        recipe = self._recipe(pool, np.ones(len(trials.rows), bool))
        losses = log_losses(probabilities, trials.answers)
        return Verdict(recipe, fold_recipes, probabilities, losses)

    def alone(self, candidate: Candidate) -> np.ndarray:
        """A candidate's log loss on each held-out row, at its own best temperature."""
        return self._alone(candidate, np.ones(len(self.trials.rows), bool))[1]

    def _recipe(self, pool: list[Candidate], rows: np.ndarray) -> Recipe:
        members, blend = self._blend(pool, rows) if self.blends else self._pick(pool, rows)
        carried = self.blends and self.budget is not None
        leans = [self.trials.leans.get(one) if carried and one.graph else None for one in members]
        return Recipe(members, blend, np.ones(self.trials.classes), leans)

    def _fit(self, members: list[Candidate], rows: np.ndarray, biased: bool = True) -> Blend:
        evidence = np.stack([self.trials.held_out[member][rows] for member in members])
        trust = np.array([member.trust for member in members], np.float64)
        return fit_blend(evidence, self.trials.answers[rows], trust, biased=biased)

    def _alone(self, candidate: Candidate, rows: np.ndarray) -> tuple[Blend, np.ndarray]:
        blend = self._fit([candidate], rows, biased=False)
        probabilities = blend.probabilities([self.trials.held_out[candidate][rows]])
        return blend, log_losses(probabilities, self.trials.answers[rows])

    def _pick(self, pool: list[Candidate], rows: np.ndarray) -> tuple[list[Candidate], Blend]:
        fits = {one: self._alone(one, rows) for one in pool}
        best = min(pool, key=lambda one: fits[one][1].sum() - np.log(one.trust))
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
