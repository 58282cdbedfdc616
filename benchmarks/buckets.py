"""The whole command on Parquet shards in an S3 server, beside the same shards on disk.

python -m benchmarks.buckets FILE.parquet            # with a column `truth`; needs `weed` on PATH

Each run is a fresh process with two ranks, a new output folder and an empty cache. The server is
SeaweedFS on loopback, so the figures show our own overhead, and not a network's. The file's rows
must be in random order.
"""

import argparse
import io
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.jobs import process
from benchmarks.s3_server import seaweed
from benchmarks.timing import report
from mdrl_scale.store.user_cache import VARIABLE


def write_shards(frame: pd.DataFrame, labels: int, count: int, folder: Path) -> None:
    """Write the rows as `count` files, with the truth of only the first `labels` rows."""
    frame = frame.assign(truth=frame["truth"].where(np.arange(len(frame)) < labels))
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        frame.iloc[rows].to_parquet(folder / f"part-{number}.parquet", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--shards", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--settings", nargs="*", default=[], help="further settings of each run")
    options = parser.parse_args()
    frame = pd.read_parquet(options.file).drop(columns="id", errors="ignore")
    shared = ["data.label=truth", "trainer.devices=2", "device=cpu", "wandb.mode=disabled"]
    with tempfile.TemporaryDirectory() as name, seaweed() as store:
        folder, bucket = Path(name), store.new_bucket()
        write_shards(frame, options.labels, options.shards, folder / "rows")
        store.files.put(str(folder / "rows"), f"{bucket}/rows", recursive=True)

        def run(rows: str, output: str) -> tuple[float, pd.Series]:
            os.environ[VARIABLE] = tempfile.mkdtemp(dir=folder)
            settings = [*shared, *options.settings, f"data.path={rows}", f"output={output}"]
            seconds, file = process(*settings)[0], f"{output}/predictions.parquet"
            is_remote = file.startswith(bucket)
            content = store.files.cat_file(file) if is_remote else Path(file).read_bytes()
            return seconds, pd.read_parquet(io.BytesIO(content))["label"]

        run(f"{folder}/rows/part-0.parquet", f"{folder}/warm")  # compiles the kernels
        places = {"local": (name, name), "read": (bucket, name), "read and written": (bucket,) * 2}
        results: dict[str, list[tuple[float, pd.Series]]] = {way: [] for way in places}
        for repeat in range(options.repeats):
            for way, (source, target) in places.items():
                results[way].append(run(f"{source}/rows", f"{target}/{way}-{repeat}"))
    seconds = {way: statistics.median(one for one, _ in runs) for way, runs in results.items()}
    expected = results.pop("local")[0][1]
    for way, runs in results.items():
        report(
            f"{options.file.stem}, {way} in a bucket",
            seconds[way],
            {"local": seconds["local"]},
            times_local=round(seconds[way] / seconds["local"], 2),
            other_labels=max(int((labels != expected).sum()) for _, labels in runs),
        )


if __name__ == "__main__":
    main()
