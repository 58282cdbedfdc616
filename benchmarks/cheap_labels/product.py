"""Run the command on raw rows and whatever supervision they have, and score its predictions."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cheap_labels.sets import Rows
from benchmarks.raw import command

Figures = dict[str, float]


@dataclass
class Project:
    """A user's folder: the rows, the true labels so far, and the output of the last pass."""

    rows: Rows
    folder: Path
    cache: Path
    settings: Sequence[str]
    listed: bool = False  # whether the classes are given
    label_files: list[Path] = field(default_factory=list)
    labelled: list[int] = field(default_factory=list)
    seconds: np.ndarray = field(default_factory=lambda: np.zeros(2))  # CPU and wall, of all passes

    def label(self, chosen: np.ndarray) -> None:
        self._add(pd.DataFrame({"id": chosen, "label": self.rows.truth[chosen]}), chosen)

    def answer(self, count: int) -> None:
        """Fill in the review's first rows that have no label. Its audit stays blank."""
        review = pd.read_csv(self.folder / "run/review.csv", dtype=str, keep_default_na=False)
        ids = review["id"].astype(int)
        asked = ids[(review["reason"] != "audit") & ~ids.isin(self.labelled)].drop_duplicates()
        asked = asked[:count]
        review.loc[asked.index, "label"] = self.rows.truth[asked]
        self._add(review, asked)

    def run(self) -> Figures:
        """Return the figures of a pass, on the rows that have no true label."""
        stages, started = self.folder / "stages", time.perf_counter()
        _link_vectors(self.cache, stages)
        found, used = command(self.folder / "run", *self._data(), f"cache={stages}", *self.settings)
        self.seconds += used, time.perf_counter() - started
        _keep_vectors(stages, self.cache)
        others = ~np.isin(np.arange(len(self.rows)), self.labelled)
        right = (found["label"].to_numpy() == self.rows.truth)[others]
        accepted = found["accept"].to_numpy()[others]
        metrics = json.loads((self.folder / "run/metrics.json").read_text())
        figures = {"true labels": len(self.labelled), "accuracy": 100 * right.mean()}
        if interval := metrics.get("estimated_accuracy_interval"):
            low, high = interval
            figures |= {"estimate": 100 * metrics["estimated_accuracy"]}
            figures |= {"from": 100 * low, "to": 100 * high, "holds": low <= right.mean() <= high}
        figures["accepted"] = 100 * accepted.mean()
        if accepted.any():
            figures["their precision"] = 100 * right[accepted].mean()
        return figures | dict(zip(("CPU s", "wall s"), self.seconds, strict=True))

    def _add(self, table: pd.DataFrame, rows: Sequence[int]) -> None:
        self.label_files.append(self.folder / f"labels-{len(self.label_files)}.csv")
        table.to_csv(self.label_files[-1], index=False)
        self.labelled += list(rows)

    def _data(self) -> list[str]:
        """Write the input, which never holds the truth, and return the settings that name it."""
        rows, path = self.rows, self.folder / "rows.parquet"
        rows.weak.assign(**{rows.kind: rows.cells}).to_parquet(path)
        data = {"path": path, rows.kind: rows.kind}
        if self.listed:
            data["classes"] = self.folder / "classes.csv"
            classes = pd.DataFrame(rows.classes.items(), columns=["name", "description"])
            classes.to_csv(data["classes"], index=False)
        for key, values in ("weak", list(rows.weak)), ("labels", self.label_files):
            if values:
                data[key] = f"[{','.join(map(str, values))}]"
        return [f"data.{key}={value}" for key, value in data.items()]


# Runs share only the backbones' vectors. Each computes its other stages, and asks the LLM, afresh.


def _link_vectors(cache: Path, stages: Path) -> None:
    stages.mkdir(exist_ok=True)
    for folder in cache.glob("backbone-*"):
        if not (stages / folder.name).exists():
            (stages / folder.name).symlink_to(folder.absolute())


def _keep_vectors(stages: Path, cache: Path) -> None:
    for folder in stages.glob("backbone-*"):
        if not folder.is_symlink():
            shutil.copytree(folder, cache / folder.name, dirs_exist_ok=True)
