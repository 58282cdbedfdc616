"""report.html: one page with no script and no outside file. Also the learning curve's picture."""

import base64
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.report import actions, charts, quality, verdict, words
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.summary import best_first
from mdrl_scale.store.atomic import atomic_file, write_text


def template(name: str, **shared: Any) -> Any:
    """A page of `templates/`, which escapes all that it is given. Its macros see `shared`."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.ChainableUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        percent=words.percent, number=words.number, duration=words.duration, text=words.printable
    )
    templates.filters.update(sentence=words.sentence, breakable=_breakable)
    templates.filters.update(base64=lambda data: base64.b64encode(data).decode())
    templates.globals.update(
        colours=charts.COLOURS,
        left_out=words.left_out,
        backbone=words.backbone,
        named_rows=words.named_rows,
        actions=actions,
        quality=quality,
        verdict=verdict,
        measure_names=words.NAMES,
        **shared,
    )
    return templates.get_template(name)


def write_page(path: Path, outcome: Outcome) -> None:
    """Write the report. A section whose metrics are absent is left out."""
    metrics = words.known(outcome.metrics)
    measure, data = words.headline(metrics), metrics.get("data", {})
    shared = {"measure_name": words.NAMES[measure], "of_classes": measure == "accuracy"}
    page = template("page.html", measure=measure, **shared).render(
        m=metrics,
        step=outcome.step,
        predicted=words.predictions(metrics),
        predictions_file=words.predictions_file(metrics),
        names=data.get("groups") or data.get("classes", []),
        device=words.device(metrics) if "device_name" in metrics else None,
        spaces=_spaces(outcome),
        examples=[list(own) for _, own in groupby(outcome.examples, lambda one: one.label)],
        confusion=charts.confusion(metrics.get("confusion", [])),
        weakest_first=sorted(metrics.get("per_class", []), key=_strength),
        candidates=best_first(metrics.get("candidates", []), measure),
        **_curves(metrics),
    )
    write_text(Path(path), page)


def write_learning_curve(
    path: Path, points: Sequence[Mapping[str, Any]], measure: str = "accuracy"
) -> None:
    """Plot a measure against the number of labels: every draw, their mean and their spread."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    of_classes, name = measure == "accuracy", words.NAMES[measure]
    across, drawn = ("labels_per_class", "accuracies") if of_classes else ("labels", measure)
    points = sorted((p for p in points if len(p[drawn])), key=lambda p: p["labels"])
    counts = [point[across] for point in points]
    means = np.array([np.mean(point[drawn]) for point in points])
    spreads = np.array([np.std(point[drawn]) for point in points])

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    colour = charts.COLOURS[0]
    axes.plot(counts, means, "o-", color=colour, label="mean")
    upper = np.minimum(means + spreads, 1)
    axes.fill_between(counts, means - spreads, upper, color=colour, alpha=0.15, label="± spread")
    draws = [(p[across], score) for p in points for score in p[drawn]]
    axes.plot(*np.reshape(draws, (-1, 2)).T, ".", color="#6f7782", alpha=0.6, label="one draw")
    axes.set(xscale="log", title="How many labels are needed?")
    axes.set_xlabel("Labels a class (labels in all)" if of_classes else "Labelled rows")
    axes.set_ylabel(f"{name[0].upper()}{name[1:]} on the hidden labels")
    axes.set_xticks(
        counts, [f"{p[across]:,}" + f"\n({p['labels']:,})" * of_classes for p in points]
    )
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with atomic_file(Path(path)) as partial:
        figure.savefig(partial, dpi=130)


def _breakable(name: str) -> Any:
    """Return a name as markup in which a line may break after `_`, `/` or `.`."""
    from markupsafe import Markup

    return Markup("<wbr>").join(re.split(r"(?<=[_/.])(?=\w)", name))


def _strength(figures: Mapping[str, Any]) -> float:
    return min(figures.get("precision", 2), figures.get("recall", 2))


def _spaces(outcome: Outcome) -> dict[str, Any]:
    picture = outcome.picture
    if picture is None:
        return {}
    return {
        name: charts.dots(points, picture.codes, picture.given)
        for name, points in (("raw", picture.raw), ("learned", picture.learned))
        if points is not None
    }


def _curves(metrics: Mapping[str, Any]) -> dict[str, Any]:
    def pairs(rows: Sequence[Mapping[str, Any]], x: str, y: str) -> charts.Points:
        return [(row.get(x), row.get(y)) for row in rows]

    training = []
    for run in metrics.get("training", []):
        history = run.get("history", [])
        losses = {
            "training labels": pairs(history, "step", "loss"),
            "held-out labels": pairs(history, "step", "held_out_loss"),
        }
        if chart := charts.line_chart(losses):
            training.append((run.get("name", "network"), chart))

    residuals = list(enumerate(metrics.get("solver", {}).get("residuals", []), start=1))
    return {
        "training": training,
        "residuals": charts.line_chart({"": residuals}, logarithmic=True),
    }
