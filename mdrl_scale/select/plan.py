"""What selection decided, and its stored form."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.embed import Embedding, load_embedding
from mdrl_scale.embed.self_training import CONFIDENT_SHARE
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut, Target


@dataclass(frozen=True)
class Plan:
    """What the final run is to do, and how that scored in cross-validation."""

    ensembles: list[Ensemble]  # one a round; the last labels the rows
    held_out: HeldOut
    left_out: np.ndarray  # rows whose given label is very likely wrong
    candidates: list[Bundle]  # the metrics of each
    rounds: list[Bundle]  # likewise
    networks: dict[int, Embedding]  # by round; empty if the final run is to train its own
    confident_shares: list[float]  # of each round's predictions, that teach the next
    graph_rows: int | None  # unlabelled rows in the final graphs; None for all
    backbones: list[Bundle]  # the verdict on each text or image column
    tuned_teach: bool  # the tuned vectors pick the pseudo-labels for tuning's second round
    surrounds: bool = True  # rows around the labels of small classes join a draw

    def state(self) -> Bundle:
        """Return the result of the `choose` stage. Its names stay, so that stopped runs resume."""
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
            "surrounds": self.surrounds,
        }

    @classmethod
    def from_state(cls, state: Bundle, target: Target) -> "Plan":
        state = _older_defaults(len(state["recipes"])) | state
        held_out = HeldOut(
            state["rows"],
            state["held_out"],
            state["shares"],
            baseline=state["baseline"],
            pseudo_counts=state["tosses"],
            picked=state["picked"],
        )
        return cls(
            ensembles=[Ensemble.from_state(one, target) for one in state["recipes"]],
            held_out=held_out,
            left_out=state["distrusted"],
            candidates=state["candidates"],
            rounds=state["rounds"],
            networks=dict(enumerate(map(load_embedding, state["networks"]), start=1)),
            confident_shares=state["confident_shares"],
            graph_rows=state["graph_rows"],
            backbones=state["tuning"][0],
            tuned_teach=state["tuning"][1],
            surrounds=state["surrounds"],
        )


def _older_defaults(rounds: int) -> Bundle:
    """Return the entries that the stage files of earlier releases may lack."""
    held_out = {"baseline": None, "tosses": 0, "picked": False}
    training = {"networks": [], "confident_shares": [CONFIDENT_SHARE] * rounds}
    draw = {"graph_rows": None, "surrounds": False}  # other rows would need other networks
    return {**held_out, **training, **draw, "tuning": [[], False]}
