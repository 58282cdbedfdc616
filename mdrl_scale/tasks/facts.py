"""The content of `metrics.json`, and the warnings that follow from it."""

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.embed.guarantee import guarantee
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.pipeline import Labelling
from mdrl_scale.report.outcome import Picture
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.catalogue import raw_space
from mdrl_scale.select.estimate import estimate
from mdrl_scale.select.recipe import Recipe
from mdrl_scale.store import Bundle

_DIAGNOSED_ROWS = 1000
_PICTURED_ROWS = 3000


def describe(data: Dataset, result: Labelling, job: Job) -> Bundle:
    """A collective."""
    plan, bench, classes = result.plan, result.bench, len(data.classes)
    recipe = plan.recipes[-1]
    codes = result.probabilities.best()[0]
    predicted = job.ranks.sum(np.bincount(codes, minlength=classes))
    estimated = estimate(plan, data.y, predicted / predicted.sum())
    counts = {
        "labelled": np.bincount(data.y[data.y >= 0], minlength=classes).tolist(),
        "predicted": predicted.tolist(),
        "precision": estimated.pop("precision", [None] * classes),
        "recall": estimated.pop("recall", [None] * classes),
    }
    sources = job.ranks.sum(np.bincount(result.sources, minlength=3)).tolist()
    weights = recipe.blend.weights / max(recipe.blend.weights.sum(), 1e-12)
    facts = {member.name: bench.answer(member).facts for member in recipe.members}
    metrics = {
        "accuracy": accuracy(data, codes, job),
        **estimated,
        "data": data_facts(data),
        "chosen": {
            "summary": _summary(recipe, weights, len(plan.recipes)),
            "rounds": len(plan.recipes),
            "members": [
                {"name": member.name, "weight": float(weight), **facts[member.name]}
                for member, weight in zip(recipe.members, weights, strict=True)
            ],
            "class_shares": plan.shares.tolist(),
            "labels_left_out": len(plan.distrusted),
        },
        "candidates": plan.candidates,
        "rounds": plan.rounds,
        **facts[recipe.main.name],
        "embedding": _embedding_facts(data, result),
        "training": [
            {"name": f"round {round}", "history": network.history}
            for round, network in sorted(bench.networks.items())
        ],
        "per_class": [
            {"class": str(name), **{column: values[code] for column, values in counts.items()}}
            for code, name in enumerate(data.classes)
        ],
        "sources": dict(zip(("given", "predicted", "unreached"), sources, strict=True)),
    }
    _warn(metrics, job)
    return metrics


def data_facts(data: Dataset) -> Bundle:
    return {
        "rows": data.features.shape[0],
        "features": data.features.shape[1],
        "classes": [str(name) for name in data.classes],
        "labels_per_class": np.bincount(data.y[data.y >= 0]).tolist(),
        "notes": data.notes,
    }


def accuracy(data: Dataset, local_codes: np.ndarray, job: Job) -> float | None:
    """A collective: the score on unlabelled rows whose true label is known."""
    if data.truth is None:
        return None
    local = job.ranks.local_rows(len(data.y))
    scored = (data.y[local] < 0) & (data.truth[local] >= 0)
    right, total = job.ranks.sum([(local_codes == data.truth[local])[scored].sum(), scored.sum()])
    return float(right / total) if total else None


def picture(data: Dataset, result: Labelling, job: Job) -> Picture:
    """A collective: a sample of rows on the two main axes of the raw and the learned space."""
    labelled = np.flatnonzero(data.y >= 0)
    rows = np.union1d(
        draw_rows(len(data.y), _PICTURED_ROWS, job.seed),
        labelled[draw_rows(len(labelled), _PICTURED_ROWS // 10, job.seed)],
    )
    bench, members = result.bench, result.plan.recipes[-1].members
    learned = [member.space for member in members if member.space.round]
    return Picture(
        _flatten(bench.place(raw_space(bench.config, bench.source), rows)),
        _flatten(bench.place(learned[0].learned, rows)) if learned else None,
        job.ranks.take(result.probabilities.best()[0], rows, len(data.y)),
        data.y[rows] >= 0,
    )


def _flatten(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    left, lengths, _ = randomized_svd(points - points.mean(axis=0), 2, random_state=0)
    return np.pad(left * lengths, ((0, 0), (0, 2 - len(lengths))))


def _summary(recipe: Recipe, weights: np.ndarray, rounds: int) -> str:
    after = f", after {rounds} rounds" if rounds > 1 else ""
    if len(recipe.members) == 1:
        return recipe.members[0].name + after
    heaviest = np.argsort(-weights)[:3]
    shown = "; ".join(f"{weights[i]:.0%} {recipe.members[i].name}" for i in heaviest)
    return f"a blend of {len(weights)}{after}: {shown}" + ("; ..." if len(weights) > 3 else "")


def _embedding_facts(data: Dataset, result: Labelling) -> Bundle | None:
    """Measured on labelled rows, which the network has seen: a check of fit, not of accuracy."""
    bench = result.bench
    spaces = [member.space for member in result.plan.recipes[-1].members if member.space.round]
    if not spaces:
        return None
    labelled = np.flatnonzero(data.y >= 0)
    rows = np.union1d(
        labelled[draw_rows(len(labelled), _DIAGNOSED_ROWS, 0)],
        draw_rows(len(data.y), _DIAGNOSED_ROWS, 0),
    )
    bench.space(spaces[0])  # loads the network, if its stages were all reused
    network, scaled = bench.networks[spaces[0].round], bench.source.scaled(spaces[0])[rows]
    return {
        **embedding_quality(network.transform(scaled), data.y[rows]),
        "guarantee": guarantee(network, scaled, data.y[rows]),
    }


def _warn(metrics: Bundle, job: Job) -> None:
    if lost := metrics["sources"]["unreached"]:
        job.warn(
            f"No label reaches {lost:,} rows. Each has a guess, marked `unreached`.",
            "Label some of them: review.csv lists the most useful.",
        )
    if left_out := metrics["chosen"]["labels_left_out"]:
        job.warn(
            f"{left_out:,} given labels look wrong, and were not spread to other rows.",
            "Check the `suspect_label` rows of review.csv.",
        )
    if (interval := metrics["estimated_accuracy_interval"]) is None:
        job.warn(
            "With one label a class, none can be held out: accuracy is not estimated, and "
            "confidence is not calibrated.",
            "Label the `label_next` rows of review.csv.",
        )
    elif single := metrics["data"]["labels_per_class"].count(1):
        job.warn(
            f"The estimated accuracy leaves out the classes with one label ({single:,} of them).",
            "Give each class a second label.",
        )
    elif interval[1] - interval[0] > 0.25:
        job.warn(
            "There are too few labels to estimate the accuracy closely.",
            "Label more rows, drawn at random.",
        )
    elif interval[0] <= max(metrics["chosen"]["class_shares"]) < 0.8:
        job.warn(
            "The result may be no better than always guessing the commonest class.",
            "Check that the features can tell the classes apart, and that the labels line up.",
        )
