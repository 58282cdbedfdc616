"""The label model's place among the candidates."""

from mdrl_scale.config import Config, PropagateSettings
from mdrl_scale.config.candidate import LABEL_MODEL, Candidate
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.hints.hints import wide_space
from mdrl_scale.labels.labels import Labels

# Its prior weight is that of all other members together at so many labels a class, and never less
# than that share of theirs.
_EQUAL_AT, _LEAST = 6, 0.5


def label_model_candidate(
    config: Config, features: FeatureSet, labels: Labels, others: list[Candidate]
) -> Candidate:
    """Return the label model, which starts with more weight the fewer true labels there are."""
    true = max(int((labels.labelled & ~labels.seeded).sum()), 1)
    weight = max(_EQUAL_AT * labels.target.width / true, _LEAST)
    weight *= sum(one.prior_weight for one in others) or 1
    space, method = wide_space(features, config.embed), PropagateSettings(name=LABEL_MODEL)
    return Candidate(space, None, method, prior_weight=weight)
