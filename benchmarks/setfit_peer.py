"""SetFit as its paper runs it, on the draws of `benchmarks.raw`.

python -m benchmarks.setfit_peer FILE.parquet --per-class 5

It needs `pip install setfit`, which no extra brings.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet

from benchmarks.embeddings import draw

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
_PAIRS_A_LABEL = 20  # of each kind. The library's default takes all pairs, and far longer


def setfit_labels(texts: list[str], y: np.ndarray, seed: int) -> np.ndarray:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    known = np.flatnonzero(y >= 0)
    labelled = Dataset.from_dict({"text": [texts[row] for row in known], "label": y[known]})
    model = SetFitModel.from_pretrained(BACKBONE)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            output_dir=folder,
            num_iterations=_PAIRS_A_LABEL,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        Trainer(model, arguments, train_dataset=labelled).train()
    return np.asarray(model.predict(texts))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="with the columns text and truth")
    parser.add_argument("--per-class", type=int, required=True, help="labels of each class")
    parser.add_argument("--rows", type=int, help="take only the first so many")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2], help="their seeds")
    arguments = parser.parse_args(argv)
    table = pyarrow.parquet.read_table(arguments.file)[: arguments.rows]
    truth = np.unique(table["truth"].to_numpy(), return_inverse=True)[1]
    print("| Draw | SetFit | CPU s |\n|---|---|---|")
    for seed in arguments.draws:
        y, started = draw(truth, arguments.per_class, seed), time.process_time()
        right = (setfit_labels(table["text"].to_pylist(), y, seed) == truth)[y < 0]
        seconds = time.process_time() - started
        print(f"| {seed} | {100 * right.mean():.1f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
