"""Settings of the `graph` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting

GraphName = Literal["auto", "knn", "mutual_knn", "epsilon", "complete", "given"]
WeightsName = Literal["local", "gaussian", "binary"]


@dataclass(frozen=True)
class GraphSettings:
    name: GraphName = setting("auto", "The kind of graph.")
    k: int | None = setting(None, "Neighbours of each row. Null chooses.", least=1)
    epsilon: float | None = setting(
        None, "Radius of the ε graph. Null derives it from `degree`.", above=0
    )
    degree: float | None = setting(None, "Mean degree of the ε graph. Null chooses.", above=0)
    recall: float = setting(
        0.95, "Share of true neighbours to be found. 1 searches exactly.", above=0, most=1
    )
    weights: WeightsName = setting(
        "local",
        "Edge weights: scaled by the distances to each row's neighbours (`local`), exp(−d²/σ) "
        "(`gaussian`), or 1 (`binary`).",
    )
    sigma: float | None = setting(
        None,
        "σ of the Gaussian weights. Setting it selects them. Null derives it from the distances.",
        above=0,
    )
    max_edges: int = setting(
        100_000_000, "Most edges of an ε graph that one process may hold.", least=1
    )
    dense_gb: float = setting(
        1.0, "Largest exact complete graph, in GB. A larger one is approximated.", least=0
    )
    landmarks: int = setting(400, "Landmark rows that approximate a large complete graph.", least=2)
