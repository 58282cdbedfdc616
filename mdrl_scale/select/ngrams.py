"""The members of the blend that read the n-grams of texts."""

from mdrl_scale.config import Config, PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.embed.feature_set import COMPONENTS, NGRAMS, WITH_NGRAMS
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.methods.ridge import Ridge
from mdrl_scale.targets import Target

# Each has its inverse penalty, and its prior weight as a share of all the other members'.
_MEMBERS = [
    (SpaceChoice("raw", "common", part=WITH_NGRAMS), 0.03, 0.15),
    (SpaceChoice("raw", "common", part=NGRAMS), 0.03, 0.05),
    (SpaceChoice("smoothed", "common", COMPONENTS, part=WITH_NGRAMS), 0.25, 0.2),
]


def uses_ngrams(config: Config) -> bool:
    """Return whether texts get n-grams, which only the default blend reads."""
    return config.propagate.name == "auto" and config.embed.name in ("auto", "identity")


def ngram_candidates(target: Target, others: list[Candidate]) -> list[Candidate]:
    """Return linear models on the n-grams, alone and beside the backbone's vectors.

    Rows are smoothed over a graph only if they are for one of the `others`.
    """
    method = PropagateSettings(name=Ridge.name if target.name in Ridge.targets else Logistic.name)
    total = sum(one.prior_weight for one in others)
    smooths = any(one.space.uses_graph for one in others)
    return [
        Candidate(space, None, method, strength, share * total)
        for space, strength, share in _MEMBERS
        if smooths or not space.uses_graph
    ]
