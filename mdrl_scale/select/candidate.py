"""One way to label rows: a space, a graph over it, and a method."""

from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from mdrl_scale.config import GraphSettings, PropagateSettings
from mdrl_scale.store import Bundle

_GRAPH_NAMES = {"mutual_knn": "mutual {k}-nn", "knn": "{k}-nn", "epsilon": "ε"}
_STRENGTHS = ("alpha", "ratio", "e", "clamp", "eta", "a", "gamma")


@dataclass(frozen=True)
class SpaceChoice:
    kind: Literal["raw", "learned", "joined", "smoothed"]
    scaling: str
    components: int | None = None  # principal components kept of wide features
    round: int = 0  # the round whose network it uses; 0 for none

    @property
    def learned(self) -> "SpaceChoice":
        return replace(self, kind="learned")

    @property
    def without_graph(self) -> "SpaceChoice":
        """The nearest space that a row with no edges can be put in."""
        return replace(self, kind="raw") if self.kind == "smoothed" else self

    @property
    def name(self) -> str:
        if not self.round:
            return (
                f"{self.kind} features ({'unscaled' if self.scaling == 'none' else self.scaling})"
            )
        return f"{self.kind} space" + (f" of round {self.round}" if self.round > 1 else "")


@dataclass(frozen=True)
class Candidate:
    space: SpaceChoice
    graph: GraphSettings | None
    method: PropagateSettings
    strength: float | None = None  # of a graph-free classifier
    trust: float = field(default=1.0, compare=False)  # its share of a blend before any evidence

    @property
    def name(self) -> str:
        strengths = {name: getattr(self.method, name) for name in _STRENGTHS}
        strengths["strength"] = self.strength
        shown = " ".join(
            f"{key}={value:g}" for key, value in strengths.items() if value is not None
        )
        parts = [f"{self.method.name} {shown}".strip(), self.space.name]
        if self.graph is not None:
            kind = _GRAPH_NAMES.get(self.graph.name, self.graph.name).format(k=self.graph.k)
            degree = f" of degree {self.graph.degree:g}" if self.graph.degree else ""
            parts.insert(1, f"{kind} graph{degree}")
            if self.graph.name == "given" and self.method.name not in ("prior", "boosted"):
                parts.pop()
        return ", ".join(parts)

    def state(self) -> Bundle:
        return asdict(self)

    @classmethod
    def from_state(cls, state: Bundle) -> "Candidate":
        return cls(
            SpaceChoice(**state["space"]),
            state["graph"] and GraphSettings(**state["graph"]),
            PropagateSettings(**state["method"]),
            state["strength"],
            state["trust"],
        )
