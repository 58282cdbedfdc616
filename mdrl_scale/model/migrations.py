"""Translate between a model's state and format 1, which has older names and one kind of target.

A model of another target is stored as it is.
"""

import numpy as np

from mdrl_scale.store import Bundle

# Today's name: the stored one
_MODEL = {"featuriser": "encoding", "predictors": "voices"}
_PREDICTOR = {"scores": "evidence", "scaler": "reading"}
_SCALER = {"column_mean": "lean"}
_DECISION = "mean_prediction", "costs"
_TARGET = "multiclass"


def is_model(stored: Bundle) -> bool:
    return _MODEL["predictors"] in stored or "predictors" in stored


def to_stored(state: Bundle) -> Bundle:
    if state["examples"]["labels"]["name"] != _TARGET:
        return state
    examples = dict(state["examples"])
    labels = examples.pop("labels")
    state = state | {
        "classes": labels["classes"],
        "decision": {name: labels[name] for name in _DECISION},
        "examples": examples | {"codes": labels["values"]},
        "predictors": [_predictor_to_stored(one) for one in state["predictors"]],
    }
    return _renamed(state, _MODEL)


def from_stored(stored: Bundle) -> Bundle:
    if "predictors" in stored:
        return stored
    state = _restored(stored, _MODEL)
    labels = {"name": _TARGET, "values": state["examples"]["codes"], "classes": state["classes"]}
    labels |= state.get("decision") or {"mean_prediction": _shifted_shares(state), "costs": None}
    return state | {
        "examples": state["examples"] | {"labels": labels},
        "predictors": [_predictor_from_stored(one) for one in state["predictors"]],
    }


def _shifted_shares(state: Bundle) -> np.ndarray:
    """What stands in for the mean prediction in an older model."""
    ratio, counts = (
        state["share_ratio"],
        np.bincount(state["examples"]["codes"], minlength=len(state["classes"])),
    )
    shares = counts.clip(1) * (1 if ratio is None else ratio)
    return shares / shares.sum()


def _predictor_to_stored(state: Bundle) -> Bundle:
    if state["kind"] == "model":
        scaler = {name: value for name, value in state["scaler"].items() if name != "target"}
        kind = "boosted" if state["space"] is None else "classifier"
        state = state | {"kind": kind, "scaler": _renamed(scaler, _SCALER)}
    return _renamed(state, _PREDICTOR)


def _predictor_from_stored(stored: Bundle) -> Bundle:
    state = _restored(stored, _PREDICTOR)
    if state["kind"] in ("boosted", "classifier"):
        scaler = _restored(state["scaler"], _SCALER) | {"target": _TARGET}
        state |= {"kind": "model", "scaler": scaler}
    return state


def _renamed(state: Bundle, names: dict[str, str]) -> Bundle:
    return {names.get(name, name): value for name, value in state.items()}


def _restored(stored: Bundle, names: dict[str, str]) -> Bundle:
    return _renamed(stored, {old: new for new, old in names.items()})
