"""Settings of the `propagate` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.methods import METHODS
from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class PropagateSettings:
    name: str = setting(
        "auto", "The method that labels the rows. Auto blends several.", options=METHODS
    )
    alpha: float | None = setting(
        None, "Strength α of `centred`, `spreading` or `boosted`. Null chooses.", least=0
    )
    ratio: float | None = setting(None, "`centred`: α divided by the top eigenvalue.", above=1)
    e: float | None = setting(None, "`centred`: root mean square of the scores.", above=0)
    clamp: float | None = setting(
        None,
        "`harmonic`: how firmly labelled rows are held to their labels. 1 fixes them.",
        above=0,
        most=1,
    )
    eta: float | None = setting(None, "`prior`: weight of the classifier.", least=0, most=1)
    classifier: Literal["extra_trees", "svm", "logistic"] = setting(
        "extra_trees", "`prior`: the classifier whose predictions are the prior."
    )
    a: float | None = setting(None, "`laplacian`: the normalisation exponent. Null chooses.")
    gamma: float | None = setting(None, "`tikhonov`: weight of smoothness. Null chooses.", above=0)
    tolerance: float = setting(1e-4, "Relative residual at which a solve stops.", above=0, below=1)
    max_iterations: int = setting(2000, "Most iterations of a solve.", least=1)
    trees: int = setting(200, "`boosted`: number of boosting rounds.", least=1)
    depth: int = setting(6, "`boosted`: depth of each tree.", least=1)
    learning_rate: float = setting(0.1, "`boosted`: step size of each round.", above=0, most=1)
    normalise: bool | None = setting(
        None,
        "`centred`: divide the weights by the degrees. Null does so unless the graph is complete.",
    )
