"""The members of the blend that the user brings as scikit-learn estimators."""

import numpy as np

from mdrl_scale.config import Config, PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.embed.feature_set import MOST_UNREDUCED, FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods.own_estimator.building import build_estimator, estimator_key

_PRIOR_WEIGHT = 0.15  # of each estimator, as a share of all the built-in members'


def estimator_candidates(
    config: Config, features: FeatureSet, labels: Labels, others: list[Candidate]
) -> list[Candidate]:
    """Return a candidate for each. It reads the features as they are, unless they are very wide."""
    if not (config.estimators and can_weigh_estimators(labels)):
        return []
    narrow = features.scalings.width(None) <= MOST_UNREDUCED
    space = SpaceChoice("raw", "none") if narrow else features.raw_space(config.embed)
    weight = _PRIOR_WEIGHT * sum(one.prior_weight for one in others)
    return [
        Candidate(space, None, PropagateSettings(name=name), None, weight, key)
        for name, key in estimator_keys(config)
    ]


def can_weigh_estimators(labels: Labels) -> bool:
    """Return whether most classes have a label to hold out. Tags and numbers have no classes."""
    return not labels.target.encoding.one_hot or bool(np.mean(labels.counts > 1) >= 0.5)


def estimator_keys(config: Config) -> list[tuple[str, str]]:
    """Return the name and the key of each estimator."""
    named = named_estimators(config.estimators)
    return [(name, estimator_key(build_estimator(name, one))) for name, one in named.items()]
