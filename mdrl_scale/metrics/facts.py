"""The entries of `metrics.json`: the whole of a labelling job's, and those that tasks share."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.device import device_name
from mdrl_scale.data import Dataset
from mdrl_scale.metrics.decision import decision_facts
from mdrl_scale.metrics.labels import label_facts
from mdrl_scale.metrics.space import embedding_facts
from mdrl_scale.metrics.thresholds import threshold_facts
from mdrl_scale.metrics.weak import weak_facts
from mdrl_scale.model import Model
from mdrl_scale.model.importance import column_importance, rows_to_shuffle
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import PREDICTED, SOURCES, UNREACHED
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import name_of
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.store import Bundle


def describe(result: Labelling, job: Job) -> Bundle:
    """A collective: return the content of a job's `metrics.json`."""
    data, labels, found = result.data, result.labels, result.predictions
    plan, stages, target = result.plan, result.fit.stages, labels.target
    sources = job.ranks.sum(np.bincount(found.sources, minlength=len(SOURCES))).tolist()
    unreadable = 0 if data.unreadable is None else int((data.unreadable & ~labels.labelled).sum())
    _warn(sources[UNREACHED] - unreadable, len(plan.left_out), job)  # those have their own warning
    named = data.ids_of(result.seeds).to_pylist() if labels.labelled.any() else []
    quality = _quality(result, data.truth, job)
    if result.weak is not None:  # new rows have no votes, so the model alone is judged for them
        quiet = replace(job, warnings=[], logs_warnings=False)
        alone = _quality(replace(result, judgement=result.of_model), None, quiet)
        name = f"estimated_{target.measures.name}"
        quality[f"{name}_new_rows"] = alone[f"{name}_new_rows"] or alone[name]
    curves = [
        {"name": f"round {round}", "history": network.history}
        for round, network in sorted(stages.networks.items())
    ]
    return {
        **quality,
        **threshold_facts(result, quality, job),
        **decision_facts(result, job),
        **result.totals,
        "data": data_facts(data) | target.display.facts(labels),
        **({"agreement": data.answers.agreement} if data.answers.agreement else {}),
        **weak_facts(result),
        "chosen": _chosen(result),
        **({"backbones": plan.backbones} if plan.backbones else {}),
        **({"named_rows": list(map(str, named))} if named else {}),
        "candidates": plan.candidates,
        "rounds": plan.rounds,
        **stages.run(result.fit.ensemble.main).facts,
        "embedding": embedding_facts(result),
        "training": result.tuning + curves,
        "sources": dict(zip(SOURCES, sources, strict=True)),
    }


def model_facts(result: Labelling, metrics: Bundle) -> Bundle:
    """Return the estimated accuracy and the share of unknown rows that a stored model keeps."""
    # The model will label new rows, which have no weak labels to help it.
    estimate = "estimated_accuracy" if result.weak is None else "estimated_accuracy_new_rows"
    return {
        "estimated_accuracy": metrics.get(estimate),
        "unknown_rows_share": metrics["unknown"]["flagged_share"],
    }


def _quality(result: Labelling, truth: np.ndarray | None, job: Job) -> Bundle:
    """A collective: return the estimates by the result's judgement, and its scores on `truth`."""
    labels, found, judges = result.labels, result.predictions, result.judgement.judges
    unlabelled = {SOURCES[source]: found.sources == source for source in (PREDICTED, UNREACHED)}
    quality = labels.target.measures.of_run(labels, found.scores, unlabelled, judges, truth, job)
    return quality | label_facts(result, quality, job)


def column_facts(data: Dataset, model: Model, job: Job) -> list[Bundle] | None:
    """A collective: list a table's columns, by how far each moves the predictions."""
    rows = rows_to_shuffle(data, job.seed)
    if rows is None:
        return None
    found = job.ranks.agreed(column_importance(model, rows, job.alone()) if job.ranks.first else {})
    return [{"column": name, "importance": value} for name, value in found.items()]


def data_facts(data: Dataset) -> Bundle:
    rows, features = data.features.shape
    lost = {} if data.unreadable is None else {"unreadable": int(data.unreadable.sum())}
    return {
        "rows": rows,
        "features": features,
        **lost,
        **data.labels.target.display.facts(data.labels),
        **_class_facts(data),
        "notes": data.notes,
    }


def _class_facts(data: Dataset) -> Bundle:
    """Say whether the classes were listed, and name those that no true label has."""
    if data.class_list is None and data.votes is None:
        return {}
    classes = data.labels.target.classes
    counts = data.labels.target.display.tally(data.labels)[: len(classes)]
    lacking = list(map(str, classes[counts == 0]))
    return {"listed": data.class_list is not None, "classes_without_labels": lacking}


def device_facts(job: Job) -> Bundle:
    """A collective: name the job's devices. Its ranks may have GPUs of different models."""
    names = " and ".join(dict.fromkeys(job.ranks.gather(device_name(job.device))))
    return {"device": job.device, "device_name": names, "ranks": job.ranks.size}


def _chosen(result: Labelling) -> Bundle:
    ensemble, stages, student = result.fit.ensemble, result.fit.stages, result.model.student
    of_text = result.model.text_student
    rounds, shares = len(result.plan.ensembles), result.judgement.judges.shares
    return {
        "summary": _summary(ensemble, rounds),
        "rounds": rounds,
        "members": [
            {"name": name_of(member), "weight": float(weight), **stages.run(member).facts}
            for member, weight in zip(ensemble.members, ensemble.weight_shares, strict=True)
        ],
        "class_shares": shares.tolist() if "class_shares" in result.labels.target.steps else None,
        "labels_left_out": len(result.plan.left_out) + len(result.screening.wild),
        "rows_in_graphs": len(stages.labels),
        "student": student and student.facts,
        **({"text_student": of_text.student.facts} if of_text else {}),
    }


def _summary(ensemble: Ensemble, rounds: int) -> str:
    names, weights = [name_of(member) for member in ensemble.members], ensemble.weight_shares
    after = f", after {rounds} rounds" if rounds > 1 else ""
    if len(names) == 1:
        return names[0] + after
    shown = "; ".join(f"{weights[i]:.0%} {names[i]}" for i in np.argsort(-weights)[:3])
    return f"a blend of {len(names)}{after}: {shown}" + ("; ..." if len(names) > 3 else "")


def _warn(lost: int, left_out: int, job: Job) -> None:
    if lost:
        job.warn(
            f"No label reaches {lost:,} rows. Each has a guess, marked `unreached`.",
            "Label some of them: review.csv lists the most useful.",
        )
    if left_out:
        job.warn(
            f"{left_out:,} given labels look wrong, and were not spread to other rows.",
            "Check the `suspect_label` rows of review.csv.",
        )
