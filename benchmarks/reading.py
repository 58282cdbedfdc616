"""Load a CSV beside Arrow's bare reader. The default rows make a file of 1 GB."""

import argparse
import multiprocessing
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import median_seconds, report
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job

WIDTH = 64


def write_rows(path: Path, rows: int) -> None:
    """An id, numbers of six decimals, and a label on one row in a hundred."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 100_000):
            ids = np.arange(start, min(start + 100_000, rows))
            values = random.normal(size=(WIDTH, len(ids))).round(6)
            labels = pa.array(random.integers(0, 10, len(ids)), mask=ids % 100 > 0)
            columns = {f"x{number}": column for number, column in enumerate(values)}
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table({"id": ids, **columns, "label": labels}), file, options)


def load(path: Path) -> Dataset:
    """With no stage folder, so that the features end in memory as the bare reader's do."""
    return load_dataset(DataSettings(path=str(path), label="label", id="id"), Job())


def peak_bytes(path: Path, threads: int) -> int:
    """The resident memory of a fresh process that loads the file, its libraries included."""
    pa.set_cpu_count(threads)
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        load(path)
    finally:
        done.set()
        watcher.join()
    return max(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_650_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=pa.cpu_count())
    parser.add_argument("--device", default="cpu", help="Reading always runs on the CPU.")
    arguments = parser.parse_args()
    pa.set_cpu_count(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        write_rows(path, arguments.rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peak = pool.submit(peak_bytes, path, arguments.threads).result()
        bare, _ = median_seconds(lambda: len(pyarrow.csv.read_csv(path)), arguments.repeats)
        ours, shape = median_seconds(lambda: load(path).features.shape, arguments.repeats)
        report(
            "read CSV",
            ours,
            {"pyarrow.csv.read_csv": bare},
            rows=arguments.rows,
            threads=arguments.threads,
            file_mb=round(path.stat().st_size / 1e6),
            peak_mb=round(peak / 1e6),
            peak_over_array=round(peak / (4 * shape[0] * shape[1]), 2),
        )


if __name__ == "__main__":
    main()
