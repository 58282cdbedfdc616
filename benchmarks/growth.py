"""Time and peak memory of the command as rows and ranks grow, and of `task=predict`.

python -m benchmarks.growth rows two_ranks four_ranks predict [--scale 0.1] [--set effort=fast ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.jobs import command, data_settings, process
from benchmarks.timing import OUT, report, sheets_folder
from mdrl_scale.data.generators import sheets


def rows(million: int, settings: list[str]) -> None:
    large, small = (command(sheets_folder(n * million), *settings) for n in (10, 1))
    peers = {"a tenth of the rows": small["wall"]}
    report("ten times the rows", large["wall"], peers, **large, tenth=small)


def two_ranks(million: int, settings: list[str]) -> None:
    folder = sheets_folder(million)
    one, two = (command(folder, f"trainer.devices={n}", *settings, threads=1) for n in (1, 2))
    report("two ranks of one thread", two["wall"], {"one": one["wall"]}, **two, one=one)


def predict(million: int, settings: list[str]) -> None:
    """The new rows are the next million of the same sheets."""
    features, truth = (array[million:] for array in sheets(2 * million))
    with tempfile.TemporaryDirectory(dir=OUT) as name:
        new, run, output = (Path(name, part) for part in ("new.npy", "run", "output"))
        np.save(new, features)
        labelling = process(*data_settings(sheets_folder(million)), *settings, f"output={run}")[0]
        seconds = process("task=predict", f"model={run}", f"data.path={new}", f"output={output}")[0]
        labels = pq.read_table(output / "predictions.parquet")["label"].to_numpy()
    report("predict", seconds, {"labelling": labelling}, accuracy=np.mean(labels == truth))


def four_ranks(million: int, settings: list[str]) -> None:
    """A process's idle size is its peak in the same job on 2,000 rows."""
    named = "embed=mdrl embed.join=false graph=knn graph.k=10 propagate=harmonic effort=fast"
    above_idle, found = {}, {}
    for count in (1, 4):
        own = [*named.split(), f"trainer.devices={count}", *settings]
        idle = command(sheets_folder(2000), *own, "embed.steps=20")["peak_gb"]
        found[count] = command(sheets_folder(2 * million), *own) | {"idle_gb": idle}
        above_idle[count] = found[count]["peak_gb"] - idle
    share = round(above_idle[4] / above_idle[1], 3)
    peers = {"one process": found[1]["wall"]}
    report("four ranks", found[4]["wall"], peers, share=share, runs=found)


def main() -> None:
    studies = {study.__name__: study for study in (rows, two_ranks, four_ranks, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--set", nargs="*", default=[], help="more settings for the command")
    options = parser.parse_args()
    command(sheets_folder(20_000), "graph_rows=5000")  # compiles the kernels
    for name in options.studies:
        studies[name](round(options.scale * 1_000_000), options.set)


if __name__ == "__main__":
    main()
