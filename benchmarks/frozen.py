"""Frozen embedding beside sentence-transformers' `encode`, and its memory as the texts grow.

python -m benchmarks.frozen speed FILE.parquet --rows 3000      # with a column `text`
python -m benchmarks.frozen memory --rows 20000 200000
python -m benchmarks.frozen cache FILE.parquet --rows 10000     # what the user's cache saves
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mdrl_scale.config import Config, DataSettings
from mdrl_scale.config.backbone import DEFAULTS
from mdrl_scale.load.reading import read_data
from mdrl_scale.runtime.job import Job

_WORDS = ["card", "loan", "bread", "goal", "rain", "train", "book", "door", "film", "song", "road"]
_WORDS += ["shop", "fish", "wine"]


def embed(texts: Path) -> tuple[float, float]:
    """From the file to stored vectors: CPU seconds, and the process's peak in MB."""
    with tempfile.TemporaryDirectory() as cache:
        config, started = Config(data=DataSettings(str(texts), text="text")), time.process_time()
        read_data(config, Job(cache=Path(cache)), need_labels=False)
        seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def speed(source: Path, rows: int, path: Path) -> None:
    """Both load the model inside their time. Copies are left out, as only we would skip them."""
    from sentence_transformers import SentenceTransformer

    texts = pyarrow.parquet.read_table(source)["text"].unique().to_pylist()[:rows]
    pyarrow.parquet.write_table(pa.table({"text": texts}), path)
    ours, peer = [], []
    for _ in range(2):
        ours.append(embed(path)[0])
        started = time.process_time()
        SentenceTransformer(DEFAULTS["text"], device="cpu", local_files_only=True).encode(texts)
        peer.append(time.process_time() - started)
    print("| Texts | ours, CPU s | `encode` | times as fast |\n|---|---|---|---|")
    print(f"| {len(texts):,} | {min(ours):.1f} | {min(peer):.1f} | {min(peer) / min(ours):.2f} |")


def memory(counts: list[int], path: Path) -> None:
    """Each count in a process of its own, on different texts of five words."""
    print("| Texts | CPU s | peak MB |\n|---|---|---|")
    for count in counts:
        numbers = np.random.default_rng(0).choice(len(_WORDS) ** 5, count, replace=False)
        digits = np.stack(np.unravel_index(numbers, [len(_WORDS)] * 5), axis=1)
        texts = [" ".join(_WORDS[digit] for digit in row) for row in digits.tolist()]
        pyarrow.parquet.write_table(pa.table({"text": texts}), path)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print("| {:,} | {:.0f} | {:.0f} |".format(count, *process.submit(embed, path).result()))


def cache(source: Path, rows: int, path: Path) -> None:
    """Each job has a new output folder. The last has a tenth more texts, and all are shuffled."""
    texts = pyarrow.parquet.read_table(source)["text"].unique()[: rows + rows // 10]
    shuffled = texts.take(np.random.default_rng(0).permutation(len(texts)))
    os.environ["MDRL_SCALE_CACHE"] = str(path.with_name("cache"))

    def job(texts: pa.Array, gigabytes: int) -> tuple[float, np.ndarray]:
        os.environ["MDRL_SCALE_VECTORS_GB"] = str(gigabytes)
        pyarrow.parquet.write_table(pa.table({"text": texts}), path)
        with tempfile.TemporaryDirectory() as stages:
            config, started = Config(data=DataSettings(str(path), text="text")), time.process_time()
            data = read_data(config, Job(cache=Path(stages)), need_labels=False)
            return time.process_time() - started, data.features[:]

    job(texts[:100], 0)  # imports and compiled kernels count for none of the lines
    plain, grown = job(texts[:rows], 0), job(shuffled, 0)
    print("| Texts | CPU s, no cache | with it | largest change of a vector |\n|---|---|---|---|")
    for name, own, (before, expected) in (
        (f"{rows:,}, first run", texts[:rows], plain),
        ("the same again", texts[:rows], plain),
        (f"{len(texts):,}, shuffled", shuffled, grown),
    ):
        seconds, found = job(own, 2)
        change = np.linalg.norm(found - expected, axis=1).max()
        print(f"| {name} | {before:.1f} | {seconds:.1f} | {change:.2g} |")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory", "cache"])
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, nargs="+", required=True)
    arguments = parser.parse_args(argv)
    if arguments.measure != "memory" and arguments.file is None:
        parser.error(f"{arguments.measure} needs a file of texts")
    with tempfile.TemporaryDirectory() as folder:
        if measure := {"speed": speed, "cache": cache}.get(arguments.measure):
            measure(arguments.file, arguments.rows[0], Path(folder, "texts.parquet"))
        else:
            memory(arguments.rows, Path(folder, "texts.parquet"))


if __name__ == "__main__":
    main()
