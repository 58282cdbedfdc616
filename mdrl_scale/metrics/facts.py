"""The content of `metrics.json`, and the warnings that follow from it."""

import numpy as np

from mdrl_scale.backend.device import device_name
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among, draw_rows
from mdrl_scale.embed.guarantee import guarantee
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.labels.labels import Labels
from mdrl_scale.model import Model
from mdrl_scale.model.importance import column_importance, rows_to_shuffle
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import PREDICTED, SOURCES, UNREACHED
from mdrl_scale.report.outcome import Picture
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import name_of
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.store import Bundle
from mdrl_scale.metrics.decision import decision_facts
from mdrl_scale.metrics.labels import label_facts
from mdrl_scale.metrics.thresholds import threshold_facts

_DIAGNOSED_ROWS = 1000
_PICTURED_ROWS = 3000


def describe(result: Labelling, job: Job) -> Bundle:
    """A collective: return the content of a job's `metrics.json`."""
    data = result.data
    plan, stages, ensemble, labels = (
        result.plan,
        result.fit.stages,
        result.fit.ensemble,
        result.labels,
    )
    sources = job.ranks.sum(
        np.bincount(result.predictions.sources, minlength=len(SOURCES))
    ).tolist()
    unreadable = 0 if data.unreadable is None else int((data.unreadable & ~labels.labelled).sum())
    _warn(sources[UNREACHED] - unreadable, len(plan.left_out), job)  # those have their own warning
    student, target = result.model.student, labels.target
    named = data.ids_of(result.named).to_pylist()
    unlabelled = {
        SOURCES[source]: result.predictions.sources == source for source in (PREDICTED, UNREACHED)
    }
    quality = target.measures.of_run(
        labels, result.predictions.scores, unlabelled, result.judgement.judges, data.truth, job
    )
    quality |= label_facts(data, result, quality, job)
    return {
        **quality,
        **threshold_facts(result, quality, job),
        **decision_facts(data, result, job),
        "data": data_facts(data) | target.display.facts(labels),
        "chosen": {
            "summary": _summary(ensemble, len(plan.ensembles)),
            "rounds": len(plan.ensembles),
            "members": [
                {"name": name_of(member), "weight": float(weight), **stages.run(member).facts}
                for member, weight in zip(ensemble.members, ensemble.weight_shares, strict=True)
            ],
            "class_shares": result.judgement.judges.shares.tolist()
            if "class_shares" in target.steps
            else None,
            "labels_left_out": len(plan.left_out) + len(result.screening.wild),
            "rows_in_graphs": len(stages.labels),
            "student": student and student.facts,
        },
        **({"backbones": plan.backbones} if plan.backbones else {}),
        **({"named_rows": list(map(str, named))} if named else {}),
        "candidates": plan.candidates,
        "rounds": plan.rounds,
        **stages.run(ensemble.main).facts,
        "embedding": _embedding_facts(result),
        "training": result.tuning
        + [
            {"name": f"round {round}", "history": network.history}
            for round, network in sorted(stages.networks.items())
        ],
        "sources": dict(zip(SOURCES, sources, strict=True)),
    }


def column_facts(data: Dataset, model: Model, job: Job) -> list[Bundle] | None:
    """A collective: a table's columns, those that move the predictions most first."""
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
        "notes": data.notes,
    }


def device_facts(job: Job) -> Bundle:
    """A collective. Ranks may have GPUs of different models."""
    names = " and ".join(dict.fromkeys(job.ranks.gather(device_name(job.device))))
    return {"device": job.device, "device_name": names, "ranks": job.ranks.size}


def picture(result: Labelling, job: Job) -> Picture:
    """A collective: a sample of rows on the two main axes of the raw and the learned space."""
    stages, labels = result.fit.all_rows, result.labels
    rows = _sample(labels, _PICTURED_ROWS, _PICTURED_ROWS // 10, job.seed)
    raw, learned = (
        stages.features.raw_space(stages.config.embed),
        _learned_space(result.fit.ensemble),
    )
    values = job.ranks.take(result.predictions.values, rows, len(labels))
    return Picture(
        _flatten(stages.rows_in(raw).take(rows)),
        _flatten(stages.rows_in(learned).take(rows)) if learned else None,
        labels.target.encoding.strata(values),
        labels.take(rows).labelled,
    )


def _sample(labels: Labels, rows: int, labelled: int, seed: int) -> np.ndarray:
    """Random rows, and some labelled ones besides."""
    with_label = draw_among(np.flatnonzero(labels.labelled), labelled, seed)
    return np.union1d(draw_rows(len(labels), rows, seed), with_label)


def _learned_space(ensemble: Ensemble) -> SpaceChoice | None:
    return next((one.space.learned for one in ensemble.members if one.space.round), None)


def _flatten(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    left, lengths, _ = randomized_svd(points - points.mean(axis=0), 2, random_state=0)
    return np.pad(left * lengths, ((0, 0), (0, 2 - len(lengths))))


def _summary(ensemble: Ensemble, rounds: int) -> str:
    names, weights = [name_of(member) for member in ensemble.members], ensemble.weight_shares
    after = f", after {rounds} rounds" if rounds > 1 else ""
    if len(names) == 1:
        return names[0] + after
    shown = "; ".join(f"{weights[i]:.0%} {names[i]}" for i in np.argsort(-weights)[:3])
    return f"a blend of {len(names)}{after}: {shown}" + ("; ..." if len(names) > 3 else "")


def _embedding_facts(result: Labelling) -> Bundle | None:
    """Measured on labelled rows, which the network has seen: a check of fit, not of accuracy."""
    space = _learned_space(result.fit.ensemble)
    if space is None or "embedding_check" not in result.labels.target.steps:
        return None
    rows = _sample(result.labels, _DIAGNOSED_ROWS, _DIAGNOSED_ROWS, seed=0)
    network = result.fit.all_rows.networks[space.round]
    scaled = result.fit.all_rows.features.scaled(space)[rows]
    groups = result.labels.take(rows).strata
    return {
        **embedding_quality(network.transform(scaled), groups),
        "guarantee": guarantee(network, scaled, groups),
    }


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
