"""The whole command on raw texts or images, from a few labels of each class.

python -m benchmarks.raw FILE.parquet --per-class 5        # with the columns text and truth
python -m benchmarks.raw FOLDER --per-class 4              # with a subfolder for each class

Any further KEY=VALUE goes to the command.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.accuracy import calibration_error
from benchmarks.embeddings import draw
from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.folders import open_folder


def command(folder: Path, *settings: str) -> tuple[pa.Table, float]:
    """Its predictions, and its CPU seconds."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, quiet = used(), ["wandb.mode=disabled", f"output={folder}"]
    done = subprocess.run(
        [sys.executable, "-m", "mdrl_scale", *quiet, *settings], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return pyarrow.parquet.read_table(folder / "predictions.parquet"), used() - before


def run(source: Path, arguments: argparse.Namespace, seed: int, work: Path) -> list[float]:
    pictures = open_folder(DataSettings(path=str(source)), (), ["folder"])
    if pictures is None:
        table = pyarrow.parquet.read_table(source)
        names, count = table["truth"], arguments.rows or len(table)
        pyarrow.parquet.write_table(table.select(["text"])[:count], work / "rows.parquet")
        ids, path = pa.array(range(count)), work / "rows.parquet"
    else:
        ids, names = pictures.read(["id", "folder"]).values()
        count, path = len(ids), source
    truth = names.to_numpy(zero_copy_only=False)
    y = draw(np.unique(truth, return_inverse=True)[1][:count], arguments.per_class, seed)
    labels = pa.table({"id": ids, "label": names[:count]}).filter(pa.array(y >= 0))
    pyarrow.parquet.write_table(labels, work / "labels.parquet")

    given = f"data.path={path}", f"data.labels={work / 'labels.parquet'}", f"seed={seed}"
    found, seconds = command(work / "run", *given, *arguments.settings)
    right = (found["label"].to_numpy() == truth[:count])[y < 0]
    error = calibration_error(found["confidence"].to_numpy()[y < 0], right)
    metrics = json.loads((work / "run/metrics.json").read_text())
    estimate, rounds = metrics["estimated_accuracy"] or np.nan, metrics["backbones"][0]["rounds"]

    new = np.nan
    if pictures is None and count < len(table):
        pyarrow.parquet.write_table(table.select(["text"])[count:], work / "new.parquet")
        predict = "task=predict", f"model={work / 'run'}", f"data.path={work / 'new.parquet'}"
        new = np.mean(command(work / "new", *predict)[0]["label"].to_numpy() == truth[count:])
    return [100 * right.mean(), 100 * estimate, 100 * new, error, rounds, seconds]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--per-class", type=int, required=True, help="labels of each class")
    parser.add_argument("--rows", type=int, help="texts to label; the rest go to task=predict")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2], help="their seeds")
    arguments = parser.parse_intermixed_args(argv)
    line = "| {} | {:.1f} | {:.1f} | {:.1f} | {:.3f} | {:.1f} | {:.0f} |"
    print("| Draw | default | its estimate | new rows | calibration error | rounds | CPU s |")
    print("|---" * 7 + "|")
    rows = []
    for seed in arguments.draws:
        with tempfile.TemporaryDirectory() as work:
            rows.append(run(arguments.source, arguments, seed, Path(work)))
        print(line.format(seed, *rows[-1]), flush=True)
    print(line.format("**Mean**", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
