"""The default on labels that are no clean sample, on a folder of fully labelled tables.

python -m benchmarks.trust FOLDER --label truth
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import AT_RANDOM, Table
from mdrl_scale import MDRLClassifier

_JITTER = 0.01  # of a column's deviation, by which a near copy differs
_SLACK, _LEAST_PRECISION, _FEW = 0.03, 0.9, 0.05


def labellings(table: Table, seed: int) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """Yield each way's name, rows and labels. Copies come after the table's own rows."""
    frame, y, random = table.frame, table.draw("random", seed), np.random.default_rng(seed)
    yield "at random", frame, y
    again = frame[y >= 0]
    yield "each twice", pd.concat([frame, again], ignore_index=True), np.append(y, y[y >= 0])
    varied = [name for name in frame.select_dtypes("number") if frame[name].nunique() > 10]
    noise = random.normal(size=(len(again), len(varied))) * frame[varied].std().to_numpy()
    near = again.assign(**(again[varied] + _JITTER * noise))
    yield "with near copies", pd.concat([frame, near], ignore_index=True), np.append(y, y[y >= 0])
    yield "from one end of a column", frame, from_one_end(table, random)


def from_one_end(table: Table, random: np.random.Generator) -> np.ndarray:
    """Label only among the third of the rows with the lowest values in a random column."""
    for name in random.permutation(table.frame.columns):
        ranks = table.frame[name].rank(method="first", na_option="bottom").to_numpy()
        third = np.flatnonzero(ranks <= len(ranks) / 3)
        rows = random.choice(third, min(AT_RANDOM, len(third) // 2), replace=False)
        if len(np.unique(table.truth[rows])) > 1:
            return np.where(np.isin(np.arange(len(ranks)), rows), table.truth, -1)
    raise SystemExit(f"In {table.name}, every column leaves a single class at its low end.")


def judged(table: Table, frame: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, float]:
    model, hidden = MDRLClassifier(random_state=seed).fit(frame, y), np.flatnonzero(y < 0)
    right, accepted = model.transduction_[hidden] == table.truth[hidden], model.accept_[hidden]
    low, high = model.metrics_["estimated_accuracy_interval"] or (0, 1)
    precision = right[accepted].mean() if accepted.any() else np.nan
    misleads = right.mean() < low - _SLACK or (
        accepted.mean() > _FEW and precision < _LEAST_PRECISION
    )
    return {
        "accuracy": right.mean(),
        "interval's width": high - low,
        "covered": model.covered_[hidden].mean(),
        "accepted": accepted.mean(),
        "of which right": precision,
        "runs that mislead": float(misleads),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--label", default="truth")
    parser.add_argument("--draws", type=int, default=1)
    options = parser.parse_args(arguments)
    paths = sorted(one for one in options.folder.iterdir() if one.suffix in (".parquet", ".csv"))
    with warnings.catch_warnings(action="ignore"):
        runs = [
            {"labels": way, **judged(table, frame, y, seed)}
            for table in (Table.read(path, options.label) for path in paths)
            for seed in range(options.draws)
            for way, frame, y in labellings(table, seed)
        ]
    means = 100 * pd.DataFrame(runs).groupby("labels", sort=False).mean()
    print(means.round(1).to_string())
    return means


if __name__ == "__main__":
    main()
