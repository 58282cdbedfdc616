"""Whether a run folder knows its rows again, and never takes other rows of the same kind for them.

python -m benchmarks.remembering FILE.parquet ...      # tables, each with a column `truth`
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mdrl_scale.config import Config
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job

_ANSWERS, _OTHER = 50, "other rows, same ids"


def changes(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The answers are about the table's first half. Its ids are its row numbers."""
    half = len(table) // 2
    first, other = table[:half], table[half : 2 * half]
    yield "appended", table
    yield "appended and shuffled", table.sample(frac=1, random_state=0)
    yield "two thirds deleted", first.sample(frac=1 / 3, random_state=0).sort_index()
    yield _OTHER, other.assign(key=first["key"].to_numpy())


def labelled(table: pd.DataFrame, folder: Path, has_ids: bool, asks: bool) -> np.ndarray:
    """Read the labels as a run does, and return the index of the rows that have one."""
    table.drop(columns=["truth"] + ["key"] * (not has_ids)).to_parquet(
        path := folder / "t.parquet", index=False
    )
    data = {"path": str(path), "id": "key" if has_ids else None}
    config, job = (
        Config.from_dict({"output": str(folder / "run"), "data": data}),
        Job(logs_warnings=False),
    )
    memory = Memory.of(config, job)
    found = load_dataset(config.data, job, need_labels=False, memory=memory)
    if asks:
        rows = np.random.default_rng(0).choice(len(table), _ANSWERS, replace=False)
        review = Review.of(
            [Question(int(row), "label_next") for row in rows], found, config.data, job
        )
        memory.save(folder / "run", found, review.page.answers_file, job)
        review.write(folder / "run", job)
        asked = pd.read_csv(folder / "run/review.csv", dtype=str, keep_default_na=False)
        asked.assign(label="yes").to_csv(folder / "run/review.csv", index=False)
        return rows
    return table.index[found.labels.labelled].to_numpy()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    counts: dict[tuple[str, bool], Counter[str]] = {}
    for file in parser.parse_args(argv).files:
        table = pd.read_parquet(file)
        table = table.assign(key=table.index)
        for has_ids in True, False:
            with tempfile.TemporaryDirectory() as name:
                answered = labelled(table[: len(table) // 2], Path(name), has_ids, asks=True)
                for change, now in changes(table):
                    found = labelled(now, Path(name), has_ids, asks=False)
                    cells = table.drop(columns=["truth"] + ["key"] * (not has_ids)).astype(str)
                    kinds = pd.util.hash_pandas_object(cells, index=False)  # copies are one row
                    right = kinds[found].isin(kinds[answered]).sum() * (change != _OTHER)
                    own = counts.setdefault((change, has_ids), Counter())
                    own.update(
                        there=now.index.isin(answered).sum(), used=right, wrong=len(found) - right
                    )
    print("| The rows | ids | answers still there | used | on other rows |\n|---|---|---|---|---|")
    for (change, has_ids), own in counts.items():
        ids = "yes" if has_ids else "no"
        print(f"| {change} | {ids} | {own['there']:,} | {own['used']:,} | {own['wrong']:,} |")


if __name__ == "__main__":
    main()
