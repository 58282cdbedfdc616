"""The settings of one pass through the stages: a space, a graph over it, and a method."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.config.propagate import PropagateSettings

WEIGHING_KINDS = "weighted", "selected"  # of spaces in which the labels weigh each column
LABEL_MODEL = "label_model"  # the method that learns from class names and votes


@dataclass(frozen=True)
class SpaceChoice:
    """Which space the rows are put in. Its fields are part of the keys of trained networks."""

    kind: Literal[
        "raw", "learned", "joined", "smoothed", "denoised", "weighted", "selected", "tuned"
    ]
    scaling: str
    components: int | None = None  # principal components kept of wide features
    round: int = 0  # the round whose network it uses; 0 for none
    # The one text or image column that it uses, "" for the ordinary columns, or None for all.
    part: str | None = field(default=None, metadata={"omit_default_from_key": True})

    @property
    def learned(self) -> "SpaceChoice":
        return replace(self, kind="learned")

    @property
    def sees_labels(self) -> bool:
        """Whether labels shape the space, so that each fold needs its own."""
        return bool(self.round) or self.kind in WEIGHING_KINDS

    @property
    def uses_graph(self) -> bool:
        """Whether rows are mixed with their neighbours: much if smoothed, a little if denoised."""
        return self.kind in ("smoothed", "denoised")

    @property
    def without_graph(self) -> "SpaceChoice":
        """The most similar space that needs no edges, for new rows."""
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
    """A possible member of the blend: a method, and the space and graph that it works on."""

    space: SpaceChoice
    graph: GraphSettings | None
    method: PropagateSettings
    strength: float | None = None  # of a graph-free classifier
    prior_weight: float = field(default=1.0, compare=False)  # in a blend, before any label is seen
    # The key of the user's own estimator, if `method.name` names one.
    estimator: str | None = field(default=None, metadata={"omit_default_from_key": True})

    def state(self) -> dict[str, Any]:
        """Return the form that `choose` stages hold, and that later stages' keys hash."""
        state = asdict(self)
        state["trust"] = state.pop("prior_weight")
        if self.space.part is None:
            del state["space"]["part"]
        if self.estimator is None:
            del state["estimator"]
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Candidate":
        return cls(
            SpaceChoice(**state["space"]),
            state["graph"] and GraphSettings(**state["graph"]),
            PropagateSettings(**state["method"]),
            state["strength"],
            state["trust"],
            state.get("estimator"),
        )
