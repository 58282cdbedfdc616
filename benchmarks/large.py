"""The whole command on a large real set, beside what a user would pick instead.

python -m benchmarks.large FILE.parquet                              # with a column `truth`
python -m benchmarks.large FILE.parquet --runs backbone.tune=false "" --new-rows 50000
python -m benchmarks.large FILE.parquet --runs data.edges=EDGES.parquet --few-rows 0

The peer of a table is 200 extra trees. With a column `text`, it is sentence-transformers' `encode`
and a logistic regression, and its time is that of `encode` alone, with the model already loaded.
Our times are those of a fresh process with no cache. The file's rows must be in random order.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.jobs import process
from benchmarks.table_peers import encoded
from benchmarks.timing import report
from mdrl_scale.config.backbone import DEFAULTS


class Peer:
    """Featurises all rows once, and is then fitted to each draw of labels."""

    def __init__(self, frame: pd.DataFrame, new_rows: int, backbone: str) -> None:
        self.truth, self.is_text = frame["truth"].to_numpy(), "text" in frame
        self.name = "encode" if self.is_text else "extra trees"
        self.seconds = self.new_seconds = 0.0
        if not self.is_text:
            self.points = encoded(frame.drop(columns=["truth", "id"], errors="ignore"))
            return
        from sentence_transformers import SentenceTransformer

        model, parts = SentenceTransformer(backbone, device="cpu"), []
        for texts in np.split(frame["text"].to_numpy(), [len(frame) - new_rows]):
            started = time.perf_counter()
            parts += [model.encode(list(texts), normalize_embeddings=True)] if len(texts) else []
            self.new_seconds = time.perf_counter() - started
            self.seconds += self.new_seconds
        self.points = np.vstack(parts)

    def run(self, labelled: np.ndarray) -> tuple[float, float]:
        """Return its accuracy on the other rows, and its seconds."""
        model = LogisticRegression(C=10, max_iter=500)
        model = model if self.is_text else ExtraTreesClassifier(200, random_state=0, n_jobs=-1)
        started = time.perf_counter()
        found = model.fit(self.points[labelled], self.truth[labelled]).predict(self.points)
        seconds = self.seconds or time.perf_counter() - started
        return 100 * np.mean((found == self.truth)[~labelled]), seconds


def run_command(frame: pd.DataFrame, output: Path, *settings: str) -> tuple[np.ndarray, float]:
    """Return a mask of the rows that it labels rightly, and its seconds. It never sees `truth`."""
    path = output.with_suffix(".parquet")
    frame.drop(columns="truth").to_parquet(path, index=False)
    roles = ["data.text=text"] * ("text" in frame) + ["data.id=id"] * ("id" in frame)
    given = f"data.path={path}", *roles, f"output={output}", "wandb.mode=disabled", *settings
    seconds = process(*given)[0]
    labels = pd.read_parquet(output / "predictions.parquet")["label"].to_numpy()
    return labels == frame["truth"].to_numpy(), seconds


def label(
    frame: pd.DataFrame, labelled: np.ndarray, output: Path, *settings: str
) -> tuple[np.ndarray, float]:
    shown = frame.assign(label=frame["truth"].where(labelled))
    return run_command(shown, output, "data.label=label", *settings)


def draw_labels(rows: int, arguments: argparse.Namespace, seed: int) -> np.ndarray:
    order = np.arange(rows) if arguments.first else np.random.default_rng(seed).permutation(rows)
    return np.isin(np.arange(rows), order[: arguments.labels])


def whole_job(frame: pd.DataFrame, peer: Peer, run: str, arguments: argparse.Namespace) -> None:
    """Label all rows, and again only the labelled ones and the first few others."""
    results = []
    for seed in arguments.draws:
        labelled, settings = (
            draw_labels(len(frame), arguments, seed),
            [*run.split(), f"seed={seed}"],
        )
        with tempfile.TemporaryDirectory() as work:
            right, seconds = label(frame, labelled, Path(work, "all"), *settings)
            metrics = json.loads(Path(work, "all/metrics.json").read_text())
            accepted = pd.read_parquet(Path(work, "all/predictions.parquet"))["accept"] & ~labelled
            result = {
                "accuracy": 100 * right[~labelled].mean(),
                "estimate": 100 * metrics["estimated_accuracy"],
                "accepted": 100 * accepted[~labelled].mean(),
                "accepted_right": 100 * right[accepted].mean(),
                "seconds": seconds,
            }
            result["peer_accuracy"], result["peer_seconds"] = peer.run(labelled)
            if arguments.few_rows:
                few = labelled | (np.cumsum(~labelled) <= arguments.few_rows - arguments.labels)
                alone = label(frame[few], labelled[few], Path(work, "few"), *settings)[0]
                result["few_rows_alone"] = 100 * alone[~labelled[few]].mean()
                result["few_rows_with_all"] = 100 * right[few & ~labelled].mean()
        results.append(result)
        print(f"draw {seed}:", {name: round(float(one), 1) for name, one in result.items()})
    means = pd.DataFrame(results).mean().round(2).to_dict()
    ours, peers = means.pop("seconds"), {peer.name: means.pop("peer_seconds")}
    report(f"large {'texts' if peer.is_text else 'table'} {run}".strip(), ours, peers, **means)


def new_rows(frame: pd.DataFrame, peer: Peer, run: str, arguments: argparse.Namespace) -> None:
    """Predict the last rows with a model of the others, and again with no text student."""
    old, new = frame[: -arguments.new_rows], frame[-arguments.new_rows :]
    labelled = draw_labels(len(old), arguments, arguments.draws[0])
    with tempfile.TemporaryDirectory() as work:
        label(old, labelled, Path(work, "run"), *run.split())
        predict = "task=predict", f"model={work}/run"
        right, seconds = run_command(new, Path(work, "new"), *predict)
        by_backbone = run_command(new, Path(work, "all"), *predict, "backbone.student=false")
    report(
        f"new texts {run}".strip(),
        seconds,
        {peer.name: peer.new_seconds, "all through the backbone": by_backbone[1]},
        accuracy=round(100 * right.mean(), 2),
        through_the_backbone=round(100 * by_backbone[0].mean(), 2),
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--runs", nargs="+", default=[""], help="the settings of each, quoted")
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--first", action="store_true", help="label the first rows")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2], help="their seeds")
    parser.add_argument("--few-rows", type=int, default=5000, help="of a second job; 0 for none")
    parser.add_argument("--new-rows", type=int, default=0, help="texts for task=predict")
    parser.add_argument("--backbone", default=DEFAULTS["text"], help="of the peer")
    arguments = parser.parse_args(argv)
    frame = pd.read_parquet(arguments.file)
    peer = Peer(frame, arguments.new_rows, arguments.backbone)
    for run in arguments.runs:
        whole_job(frame, peer, run, arguments)
        if arguments.new_rows:
            new_rows(frame, peer, run, arguments)


if __name__ == "__main__":
    main()
