"""The default beside nine peers, on a folder of fully labelled Parquet or CSV tables.

python -m benchmarks.tables FOLDER --label truth
"""

import argparse
import json
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import calibration_error
from benchmarks.table_peers import peer_labels
from benchmarks.timing import OUT
from mdrl_scale import MDRLClassifier
from mdrl_scale.labels.splits import keep_labels
from mdrl_scale.store import content_key, write_json

MOST_ROWS, SMALLEST_CLASS = 3000, 8
AT_RANDOM, A_CLASS = 150, 10
WAYS = {"random": f"{AT_RANDOM} at random", "even": f"{A_CLASS} a class"}
_FORMATS = {
    "default": ".1f",
    "average": ".1f",
    "best peer": ".1f",
    "lead": "+.1f",
    "calibration error": ".3f",
    "estimate's error": "+.1f",
    "CPU s": ".1f",
}


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    truth: np.ndarray

    @classmethod
    def read(cls, path: Path, label: str, rows: int | None = None) -> "Table":
        frame = pd.read_csv(path) if path.suffix.lower() == ".csv" else pd.read_parquet(path)
        if label not in frame:
            raise SystemExit(f"{path} has no column {label!r}. Name the labels with --label.")
        frame = frame.dropna(subset=label)
        frame = frame.sample(min(len(frame), rows or MOST_ROWS), random_state=0)
        _, codes, sizes = np.unique(frame[label], return_inverse=True, return_counts=True)
        frame = frame[sizes[codes] >= SMALLEST_CLASS].reset_index(drop=True)
        classes, truth = np.unique(frame.pop(label), return_inverse=True)
        if len(classes) < 2:
            raise SystemExit(f"{path} needs two classes of {SMALLEST_CLASS} rows in {label!r}.")
        return cls(path.stem, frame, truth)

    def draw(self, way: str, seed: int) -> np.ndarray:
        """At most half of the rows, or of each class, so that some are left to score."""
        if way == "even":
            return keep_labels(self.truth, np.minimum(np.bincount(self.truth) // 2, A_CLASS), seed)
        y = np.full(len(self.truth), -1)
        rows = np.random.default_rng(seed).choice(len(y), min(AT_RANDOM, len(y) // 2), False)
        y[rows] = self.truth[rows]
        return y

    def result_file(self, way: str, seed: int, who: str) -> Path:
        """Named by the content too, as two folders may have tables of one name."""
        key = content_key(pd.util.hash_pandas_object(self.frame).to_numpy(), self.truth)[:8]
        return OUT / "tables" / f"{self.name}-{key}-{way}-{seed}-{who}.json"


def run_default(table: Table, y: np.ndarray, seed: int) -> dict[str, float | None]:
    started = time.process_time()
    model = MDRLClassifier(random_state=seed).fit(table.frame, y)
    seconds, estimate = time.process_time() - started, model.metrics_["estimated_accuracy"]
    right = (model.transduction_ == table.truth)[y < 0]
    return {
        "default": 100 * right.mean(),
        "calibration error": calibration_error(model.label_distributions_.max(1)[y < 0], right),
        "estimate's error": None if estimate is None else 100 * (estimate - right.mean()),
        "CPU s": seconds,
    }


def run_peers(table: Table, y: np.ndarray) -> dict[str, float]:
    found = peer_labels(table.frame, y)
    return {name: 100 * (labels == table.truth)[y < 0].mean() for name, labels in found.items()}


def measure(table: Table, seeds: range, who: Sequence[str]) -> None:
    """Each result is kept in `out/tables`, so a stopped benchmark goes on where it was."""
    for way in WAYS:
        for seed in seeds:
            y = table.draw(way, seed)
            if "peers" in who and not (file := table.result_file(way, seed, "peers")).exists():
                write_json(file, run_peers(table, y))
            if "default" in who and not (file := table.result_file(way, seed, "default")).exists():
                write_json(file, run_default(table, y, seed))


def task_row(table: Table, way: str, seeds: range) -> dict[str, float | str]:
    """Means over the draws. The best peer is picked in hindsight, by its mean."""

    def means(who: str) -> pd.Series:
        draws = [json.loads(table.result_file(way, seed, who).read_text()) for seed in seeds]
        return pd.DataFrame(draws, dtype=float).mean()

    ours, peers = means("default"), means("peers")
    return {
        "task": f"{table.name}, {WAYS[way]}",
        "way": way,
        **ours,
        "average": peers["average"],
        "best peer": peers.max(),
        "name": peers.idxmax(),
        "lead": ours["default"] - peers.max(),
    }


def show(rows: pd.DataFrame) -> None:
    def line(title: str, row: pd.Series) -> None:
        cells = {k: "–" if pd.isna(row[k]) else format(row[k], how) for k, how in _FORMATS.items()}
        cells["best peer"] += f" {row['name']}" if "name" in row else ""
        print(f"| {title} | " + " | ".join(cells.values()) + " |")

    print("| Table, labels | " + " | ".join(_FORMATS) + " |")
    print("|---" * (len(_FORMATS) + 1) + "|")
    for _, row in rows.iterrows():
        line(row["task"], row)
    for way, words in WAYS.items():
        line(f"**Mean, {words}**", rows[rows["way"] == way].mean(numeric_only=True))
    line("**Mean**", rows.mean(numeric_only=True))
    worst = rows.loc[rows["lead"].idxmin()]
    line(f"**Worst:** {worst['task']}", worst)
    over = rows["default"] - rows["average"]
    least = f"{over.min():+.2f} ({rows['task'][over.idxmin()]})"
    print(f"\nLead over the average: mean {over.mean():+.2f}, least {least}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--label", default="truth", help="the column of labels")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[""], help="tables whose name holds one")
    parser.add_argument(
        "--who", nargs="+", choices=["peers", "default"], default=["peers", "default"]
    )
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore")
    paths = [
        path
        for path in sorted(arguments.folder.glob("*"))
        if path.suffix.lower() in (".parquet", ".csv")
        and any(part in path.stem for part in arguments.only)
    ]
    if not paths:
        parser.error(f"{arguments.folder} has no such .parquet or .csv file")
    if arguments.draws < 1:
        parser.error("--draws must be at least 1")
    tables, seeds = [Table.read(path, arguments.label) for path in paths], range(arguments.draws)
    for table in tables:
        measure(table, seeds, arguments.who)
    if len(set(arguments.who)) == 2:
        show(pd.DataFrame([task_row(table, way, seeds) for table in tables for way in WAYS]))


if __name__ == "__main__":
    main()
