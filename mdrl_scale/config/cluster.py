"""Settings of the `cluster` group."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class ClusterSettings:
    count: int | None = setting(
        None, "Number of clusters for `task=cluster`. Null chooses.", least=2
    )
