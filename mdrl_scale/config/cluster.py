"""Settings of the `cluster` group."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class ClusterSettings:
    count: int | None = setting(None, "`cluster`: the number of clusters. Null finds it.", least=2)
