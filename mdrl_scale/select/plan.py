"""What selection decided, and its stored form."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdrl_scale.embed import Embedding, load_embedding
from mdrl_scale.labels.labels import CONFIDENT_SHARE
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut, Target


@dataclass(frozen=True)
class Plan:
    ensembles: list[Ensemble]  # one a round; the last labels the rows
    held_out: HeldOut
    left_out: np.ndarray  # rows whose given label is very likely wrong
    candidates: list[Bundle]  # how each scored
    rounds: list[Bundle]
    networks: dict[int, Embedding]  # by round; empty if the final run is to train its own
    confident_shares: list[float]  # of each round's guesses, that teach the next
    graph_rows: int | None  # unlabelled rows in the final graphs; None for all
    backbones: list[Bundle] = field(default_factory=list)  # see `TuningJudge.verdicts`
    tuned_teach: bool = False  # rows for the second round of tuning are picked on tuned vectors

    def state(self) -> Bundle:
        """With the names of format 1."""
        return {
            "recipes": [ensemble.state() for ensemble in self.ensembles],
            "rows": self.held_out.rows,
            "held_out": self.held_out.predictions,
            "shares": self.held_out.shares,
            "baseline": self.held_out.baseline,
            "tosses": self.held_out.pseudo_counts,
            "picked": self.held_out.picked,
            "distrusted": self.left_out,
            "candidates": self.candidates,
            "rounds": self.rounds,
            "networks": [network.state() for network in self.networks.values()],
            "confident_shares": self.confident_shares,
            "graph_rows": self.graph_rows,
            "tuning": [self.backbones, self.tuned_teach],
        }

    @classmethod
    def from_state(cls, state: Bundle, target: Target) -> "Plan":
        ensembles = [Ensemble.from_state(one, target) for one in state["recipes"]]
        later: Bundle = {name: state[name] for name in ("baseline", "picked") if name in state}
        later["pseudo_counts"] = state.get("tosses", 0)
        held_out = HeldOut(state["rows"], state["held_out"], state["shares"], **later)
        networks = dict(enumerate(map(load_embedding, state.get("networks", [])), start=1))
        tables, graph_rows = (state["candidates"], state["rounds"]), state.get("graph_rows")
        shares = state.get("confident_shares", [CONFIDENT_SHARE] * len(ensembles))
        rest: tuple[Any, ...] = networks, shares, graph_rows, *state.get("tuning", ())
        return cls(ensembles, held_out, state["distrusted"], *tables, *rest)
