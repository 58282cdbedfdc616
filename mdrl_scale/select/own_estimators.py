"""Add the user's own estimators to the candidates of the blend."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.embed.feature_set import MOST_UNREDUCED
from mdrl_scale.methods.own_estimator.building import build_estimator, estimator_key
from mdrl_scale.select.candidates import SearchSpace

_PRIOR_WEIGHT = 0.15  # of each estimator, as a share of that of all built-in candidates


class SearchWithEstimators(SearchSpace):
    def candidates(self, round: int) -> list[Candidate]:
        """Return the estimators first, so that one that fails does so soon."""
        built_in = super().candidates(round)
        if round > 1 or not self.can_weigh_estimators:
            return built_in
        weight = _PRIOR_WEIGHT * sum(one.prior_weight for one in built_in)
        return [replace(one, prior_weight=weight) for one in self.estimators] + built_in

    @property
    def can_weigh_estimators(self) -> bool:
        """Whether most classes have a label to hold out, which tags and numbers always do."""
        labels = self.labels
        return not labels.target.encoding.one_hot or bool(np.mean(labels.counts > 1) >= 0.5)

    @cached_property
    def estimators(self) -> list[Candidate]:
        """A candidate for each. It reads the features as they are, unless sparse or very wide."""
        rows, space = self.features.rows, SpaceChoice("raw", "none")
        named = named_estimators(self.config.estimators)
        if named and (sp.issparse(rows) or rows.shape[1] > MOST_UNREDUCED):
            space = self.features.raw_space(self.config.embed)
        keys = {name: estimator_key(build_estimator(name, one)) for name, one in named.items()}
        return [
            Candidate(space, None, PropagateSettings(name=name), estimator=key)
            for name, key in keys.items()
        ]
