"""Tables and curves of means and spreads, printed and written to benchmarks/out."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import OUT
from mdrl_scale.store.atomic import write_text


def command_line(description: str | None, studies: Sequence[str], draws: int) -> Any:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", help="a folder laid out as in docs/reference/datasets.md; else downloads"
    )
    parser.add_argument("--only", nargs="+", choices=studies, default=studies)
    parser.add_argument("--draws", type=int, default=draws)
    parser.add_argument("--out", type=Path, default=OUT)
    return parser


def mean_and_spread(values: Any, digits: int = 1) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"


def write_table(path: Path, header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    write_text(path, text)
    print(f"{path}\n{text}", flush=True)


def write_curves(
    path: Path, across: str, places: Sequence[Any], curves: Mapping[str, np.ndarray]
) -> None:
    """Each curve holds accuracies in %, as (places, draws)."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes, steps = figure.subplots(), np.arange(len(places))
    for name, values in curves.items():
        mean, spread = values.mean(axis=1), values.std(axis=1)
        axes.plot(steps, mean, "o-", label=name)
        axes.fill_between(steps, mean - spread, mean + spread, alpha=0.15)
    axes.set_xticks(steps, [f"{place:,}" for place in places])
    axes.set(xlabel=across, ylabel="Accuracy on unlabelled rows, %")
    axes.grid(alpha=0.3)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
