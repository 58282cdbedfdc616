"""The picture that `task=evaluate` writes."""

from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.report.charts import COLOURS
from mdrl_scale.report.wording import Wording
from mdrl_scale.store.atomic import atomic_file


def write_learning_curve(path: Path, points: list[dict[str, Any]], words: Wording) -> None:
    """Plot a measure against the number of labels: every draw, their mean and their spread."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    of_classes, name, drawn = words.of_classes, words.name, words.draws
    across = "labels_per_class" if of_classes else "labels"
    points = sorted(points, key=lambda point: point["labels"])
    counts = [point[across] for point in points]
    means = np.array([np.mean(point[drawn]) for point in points])
    spreads = np.array([np.std(point[drawn]) for point in points])

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    colour = COLOURS[0]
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
    with atomic_file(path) as partial:
        figure.savefig(partial, dpi=130)
