"""The settings of one pass through the stages: a space, a graph over it, and a method."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.config.propagate import PropagateSettings


@dataclass(frozen=True)
class SpaceChoice:
    kind: Literal["raw", "learned", "joined", "smoothed", "denoised", "weighted", "tuned"]
    scaling: str
    components: int | None = None  # principal components kept of wide features
    round: int = 0  # the round whose network it uses; 0 for none
    # Of rows with several kinds of input: one text or image column, or "" for the ordinary ones.
    part: str | None = field(default=None, metadata={"added": True})

    @property
    def learned(self) -> "SpaceChoice":
        return replace(self, kind="learned")

    @property
    def sees_labels(self) -> bool:
        """Then each fold has its own."""
        return bool(self.round) or self.kind == "weighted"

    @property
    def uses_graph(self) -> bool:
        """Each row is mixed with its neighbours: far in `smoothed`, a little in `denoised`."""
        return self.kind in ("smoothed", "denoised")

    @property
    def without_graph(self) -> "SpaceChoice":
        """The nearest space that a row with no edges can be put in."""
        return replace(self, kind="raw") if self.uses_graph else self

    @property
    def name(self) -> str:
        if not self.round:
            part = "" if self.part is None else f" of {self.part or 'the other columns'}"
            scaling = "unscaled" if self.scaling == "none" else self.scaling
            return f"{self.kind} features{part} ({scaling})"
        return f"{self.kind} space" + (f" of round {self.round}" if self.round > 1 else "")


@dataclass(frozen=True)
class Candidate:
    space: SpaceChoice
    graph: GraphSettings | None
    method: PropagateSettings
    strength: float | None = None  # of a graph-free classifier
    prior_weight: float = field(default=1.0, compare=False)  # in a blend, before any label is seen

    def state(self) -> dict[str, Any]:
        state = asdict(self)
        state["trust"] = state.pop("prior_weight")  # as format 1 names it
        if self.space.part is None:
            del state["space"]["part"]  # it is part of stage keys
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Candidate":
        return cls(
            SpaceChoice(**state["space"]),
            state["graph"] and GraphSettings(**state["graph"]),
            PropagateSettings(**state["method"]),
            state["strength"],
            state["trust"],
        )
