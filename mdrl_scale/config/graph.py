"""Settings of the `graph` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting

GraphName = Literal["auto", "knn", "mutual_knn", "epsilon", "complete", "given"]


@dataclass(frozen=True)
class GraphSettings:
    name: GraphName = setting("auto", "The kind of graph.")
    k: int | None = setting(None, "Neighbours of each row. Null chooses.", least=1)
    epsilon: float | None = setting(
        None, "Radius of the ε graph. Null derives it from `degree`.", above=0
    )
    degree: float | None = setting(None, "Mean degree of the ε graph. Null chooses.", above=0)
    recall: float = setting(0.95, "Share of true neighbours to be found.", above=0, most=1)
