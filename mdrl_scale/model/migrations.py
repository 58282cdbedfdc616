"""Bring a model that an earlier release stored to today's form, one format at a time.

Only this module knows the older forms. To change what a model stores, raise `FORMAT_VERSION`, add
a step to `_STEPS`, and keep a model of the new format in tests/model.
"""

import numpy as np

from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import FORMAT_VERSION, Bundle
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.novelty import Novelty


def is_model(stored: Bundle) -> bool:
    """Return whether a bundle of any format holds a model, and not a stage's result."""
    return "predictors" in stored or "voices" in stored


def upgrade(stored: Bundle, format: int) -> Bundle:
    """Return the state that today's `Model.save` would write for a model stored in `format`."""
    if format == 2 and "acceptance" not in stored:
        format = 1  # the first models with checksums had no more parts than those without
    for version in range(format, FORMAT_VERSION):
        stored = _STEPS[version](stored)
    return stored


def _from_format_1(stored: Bundle) -> Bundle:
    """Add the parts that came with format 2: a student, acceptance, costs and novelty."""
    decision = {"mean_prediction": _shifted_shares(stored), "costs": None}
    about = {"unknown_rows_share": 0.0} | stored["about"]
    about["config"] = {"objective": None, "costs": None, "graph_rows": None} | about["config"]
    missing = {"student": None, "acceptance": None, "decision": decision}
    return missing | stored | {"about": about, "novelty": _with_usual_gap(stored["novelty"])}


def _shifted_shares(stored: Bundle) -> np.ndarray:
    """Estimate the share of each class in all rows, which stands in for the mean prediction."""
    counts = np.bincount(stored["examples"]["codes"], minlength=len(stored["classes"]))
    ratio = stored["share_ratio"]
    shares = counts.clip(1) * (1 if ratio is None else ratio)
    return shares / shares.sum()


def _with_usual_gap(novelty: Bundle) -> Bundle:
    """Measure the gaps between the stored rows, so that novelty can go by distance alone."""
    measured = Novelty.of(Scaling.from_state(novelty["scaling"]), novelty["points"], Job())
    return measured.state() | {"radius": novelty["radius"]}


def _from_format_2(stored: Bundle) -> Bundle:
    """Rename the parts of a multiclass model, and add those that came with format 3."""
    state = _renamed_multiclass(stored) if "voices" in stored else dict(stored)
    if state["featuriser"].get("kind") == "content":
        state["featuriser"] = _with_readings(state["featuriser"])
    if state["acceptance"] is not None:
        state["acceptance"] = {"needs_proof": False} | state["acceptance"]
    state["predictors"] = [_without_target(one) for one in state["predictors"]]
    return {"coverage": Coverage().state(), "correction": None} | state


def _with_readings(featuriser: Bundle) -> Bundle:
    """Give each backbone an empty `reading`, with which it prepares cells as format 2 did."""
    missing: Bundle = {"reading": {}, "probe": None}
    parts = [part | {"backbone": missing | part["backbone"]} for part in featuriser["parts"]]
    return featuriser | {"parts": parts}


def _renamed_multiclass(stored: Bundle) -> Bundle:
    """Give a multiclass model the names and the layout that the other targets already had."""
    state = _renamed(stored, encoding="featuriser", voices="predictors")
    examples = dict(state["examples"])
    labels = {"name": "multiclass", "values": examples.pop("codes")}
    labels |= {"classes": state.pop("classes"), **state.pop("decision")}
    predictors = [_renamed_predictor(one) for one in state["predictors"]]
    return state | {"examples": examples | {"labels": labels}, "predictors": predictors}


def _renamed_predictor(stored: Bundle) -> Bundle:
    state = _renamed(stored, evidence="scores", reading="scaler")
    if state["kind"] in ("boosted", "classifier"):
        scaler = _renamed(state["scaler"], lean="column_mean")
        state |= {"kind": "model", "scaler": scaler}
    return state


def _without_target(predictor: Bundle) -> Bundle:
    """Drop the target's name from a scaler, whose kind now follows from the model's target."""
    if "scaler" not in predictor:
        return predictor
    scaler = {name: value for name, value in predictor["scaler"].items() if name != "target"}
    return predictor | {"scaler": scaler}


def _renamed(stored: Bundle, **new_names: str) -> Bundle:
    return {new_names.get(name, name): value for name, value in stored.items()}


_STEPS = {1: _from_format_1, 2: _from_format_2}
