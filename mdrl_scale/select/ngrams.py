"""The members of the blend that read the n-grams of texts."""

from mdrl_scale.config import Config, PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.embed.feature_set import NGRAMS, WITH_NGRAMS
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.methods.ridge import Ridge
from mdrl_scale.targets import Target

# Of each space: the inverse penalty, and the prior weight as a share of all the other members'
_MEMBERS = {WITH_NGRAMS: (0.03, 0.3), NGRAMS: (0.03, 0.1)}


def uses_ngrams(config: Config) -> bool:
    """Return whether texts get n-grams, which only the default blend reads."""
    return config.propagate.name == "auto" and config.embed.name in ("auto", "identity")


def ngram_candidates(target: Target, others: list[Candidate]) -> list[Candidate]:
    """Return a linear model on the n-grams beside the backbone's vectors, and one on them alone."""
    method = PropagateSettings(name=Ridge.name if target.name in Ridge.targets else Logistic.name)
    total = sum(one.prior_weight for one in others)
    return [
        Candidate(SpaceChoice("raw", "common", part=part), None, method, strength, share * total)
        for part, (strength, share) in _MEMBERS.items()
    ]
