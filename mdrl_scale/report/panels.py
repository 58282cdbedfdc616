"""What a W&B run shows of an outcome: figures about rows, never the rows, their ids or notes."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdrl_scale.report import charts
from mdrl_scale.report.outcome import Outcome, Picture
from mdrl_scale.report.summary import best_first
from mdrl_scale.report.wording import NAMES, Wording, wording
from mdrl_scale.report.words import headline, known
from mdrl_scale.text import printable

# The entries of metrics.json whose numbers are logged
_LOGGED = (
    *("partial_estimate", "baselines", "data", "sources", "graph", "solver", "embedding", "chosen"),
    *("seconds", "memory_mb", "accept", "unknown", "audit", "label_coverage", "tolerance"),
    *("clustering", "verdict", "held_out_accuracy", "llm"),
    *(kind + name for name in NAMES for kind in ("", "estimated_")),
)
_THRESHOLDS = ["threshold", "share", "precision", "recall", "precision_low", "precision_high"]
_MOST_CURVE_POINTS = 200
_SIDE = 480


def figures(metrics: dict[str, Any]) -> dict[str, float]:
    """Return the single numbers, under names such as `estimated_accuracy` and `seconds/graph`."""

    def numbers(value: Any, name: str) -> Iterator[tuple[str, float]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from numbers(item, f"{name}/{key}")
        elif isinstance(value, int | float):
            yield name, value + 0  # true and false plot as 1 and 0

    metrics = known(metrics)
    found = {"warnings": float(len(metrics.get("warnings", [])))}
    for name in _LOGGED:
        found.update(numbers(metrics.get(name), name))
    if partial := metrics.get("partial_estimate"):
        found["partial_estimate/classes_left_out"] = len(partial["classes_left_out"])
    name = f"estimated_{headline(metrics)}_interval"
    found.update(numbers(dict(zip(("low", "high"), metrics.get(name, []), strict=False)), name))
    return found


def curves(metrics: dict[str, Any]) -> dict[str, list[dict[str, float]]]:
    """Return the last training's curve and the solver's, as `Watcher.record` takes them."""
    metrics = known(metrics)
    residuals = enumerate(metrics.get("solver", {}).get("residuals", []), start=1)
    found = {
        "train": (metrics.get("training") or [{}])[-1].get("history", []),
        "solve": [{"iteration": i, "residual": r} for i, r in residuals if r is not None],
    }
    return {
        name: points[::-1][:: 1 + len(points) // _MOST_CURVE_POINTS][::-1]
        for name, points in found.items()
    }


def media(outcome: Outcome) -> dict[str, Any]:
    """Return the tables and plots, by their names in W&B."""
    import wandb

    metrics = known(outcome.metrics)
    data, words = metrics.get("data", {}), wording(metrics)
    metrics["candidates"] = best_first(metrics.get("candidates", []), words.measure)
    metrics["by_threshold"] = metrics.get("by_threshold", {}).get("points")
    names = [printable(name, 60) for name in data.get("groups") or data.get("classes", [])]
    found: dict[str, Any] = {
        name: _table(columns, [[row.get(c) for c in columns] for row in metrics[name]])
        for name, columns in _tables(words).items()
        if metrics.get(name)
    }
    if seconds := metrics.get("seconds"):
        memory = metrics.get("memory_mb", {})
        stages = [[stage, time, memory.get(stage)] for stage, time in seconds.items()]
        found["stages"] = _table(["stage", "seconds", "memory_mb"], stages)
    if metrics.get("confusion"):
        found["confusion"] = _confusion_chart(charts.confusion(metrics["confusion"]), names)
    if outcome.picture is not None:
        caption = "The features as given, and the learned space if there is one"
        found["embedding_plot"] = wandb.Image(_spaces(outcome.picture, names), caption=caption)
    return found


def examples(outcome: Outcome) -> dict[str, Any]:
    """Return the one panel that shows rows, which only `wandb.log_rows` sends."""
    import wandb
    from PIL import Image

    if not outcome.examples:
        return {}
    rows = []
    for one in outcome.examples:
        image = wandb.Image(Image.open(io.BytesIO(one.thumbnails[0]))) if one.thumbnails else None
        rows.append([one.label, one.id, one.confidence, "\n".join(one.texts), image])
    return {"examples": _table(["class", "id", "confidence", "text", "image"], rows)}


def _tables(words: Wording) -> dict[str, list[str]]:
    """Return the columns of each list in the metrics that is shown as a table."""
    loss, threshold = ("log_loss", []) if words.of_classes else ("loss", ["threshold"])
    return {
        "clusters": ["cluster", "rows"],
        "candidates": ["name", words.measure, loss, "weight"],
        "per_class": ["class", "labelled", "predicted", "precision", "recall", *threshold],
        "per_range": ["range", "rows", "held_out", "mae", "interval_coverage"],
        "coverage": ["kept", "confidence", "accuracy", "rows", "accepted", "guaranteed"],
        "evaluation": ["labels_per_class", "labels", words.draws],
        "by_threshold": _THRESHOLDS,
        "passes": ["labels", f"estimated_{words.measure}", "accepted", "unknown", "changed"],
        "weak_sources": ["name", "votes", "coverage", "estimated_precision", "ignored"],
        "agreement": ["rows", "agreement", "kappa"],
        "rounds": ["round", words.measure, loss, "kept"],
    }


def _table(columns: list[str], rows: list[list[Any]]) -> Any:
    import wandb

    table = wandb.Table(list(columns))  # given its rows at once, it would import pandas
    for row in rows:
        table.add_data(*row)
    return table


def _confusion_chart(matrix: charts.Confusion, names: list[str]) -> Any:
    import wandb

    labels = [names[code] if 0 <= code < len(names) else str(code) for code in matrix.classes]
    columns = ["Actual", "Predicted", "nPredictions"]  # the names that W&B's own chart reads
    cells = [
        [actual, predicted, count]
        for actual, counts in zip(labels, matrix.counts, strict=True)
        for predicted, count in zip(labels, counts, strict=True)
    ]
    return wandb.plot_table(
        "wandb/confusion_matrix/v1",
        _table(columns, cells),
        fields={column: column for column in columns},
        string_fields={"title": "Held-out labels"},
    )


def _spaces(picture: Picture, names: list[str]) -> Any:
    """Draw the spaces side by side with Pillow, as importing matplotlib would slow small jobs."""
    from PIL import Image, ImageDraw

    spaces: list[np.ndarray] = [p for p in (picture.raw, picture.learned) if p is not None]
    image = Image.new("RGB", (_SIDE * len(spaces) + 160, _SIDE), "white")
    pen = ImageDraw.Draw(image)
    for index, points in enumerate(spaces):
        left = index * _SIDE
        pen.rectangle((left, 0, left + _SIDE, _SIDE - 1), outline="#dfe3e9")
        for x, y, colour, given in charts.dots(points, picture.codes, picture.given, _SIDE):
            radius = 3 if given else 2
            box = (left + x - radius, y - radius, left + x + radius, y + radius)
            pen.ellipse(box, fill=charts.COLOURS[colour], outline="black" if given else None)
    if len(names) <= len(charts.COLOURS):
        for code, name in enumerate(names):
            place = (_SIDE * len(spaces) + 10, 10 + 20 * code)
            pen.text(place, printable(name, 20), fill=charts.COLOURS[code], font_size=13)
    return image
