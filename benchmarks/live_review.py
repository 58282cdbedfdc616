"""The live review through the real server: what its answers teach, and how soon it replies.

python -m benchmarks.live_review accuracy FILE.parquet [--labels 100] [--seeds 3]
python -m benchmarks.live_review latency FILE.parquet
python -m benchmarks.live_review latency sheets [--rows 1000000]

A file has a column `truth`. A run starts from the names of its classes, or from `--labels`
random labels. Any further KEY=VALUE goes to the command.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd

from benchmarks.jobs import data_settings
from benchmarks.raw import command
from benchmarks.timing import sheets_folder

_PASS = 100  # answers


@dataclass(frozen=True)
class Project:
    """The settings of a first run, and the truth by which its questions are answered."""

    settings: list[str]
    truth: np.ndarray  # as text

    def accuracy(self, run: Path) -> float:
        """Return the percentage of the rows with no label that the run got right."""
        found = pd.read_parquet(run / "predictions.parquet", columns=["label", "source"])
        return 100 * (found["label"].astype(str) == self.truth)[found["source"] != "given"].mean()


def project(arguments: argparse.Namespace, work: Path, seed: int) -> Project:
    """Write the input, which never holds the truth. All runs in `work` share their stages."""
    common = [f"seed={seed}", f"cache={work / 'stages'}", *arguments.settings]
    if arguments.file == "sheets":
        folder = sheets_folder(arguments.rows or 1_000_000)
        return Project([*data_settings(folder), *common], np.load(folder / "truth.npy").astype(str))
    table = pd.read_parquet(arguments.file)[: arguments.rows]
    truth = table.pop("truth").astype(str)
    if arguments.labels:
        table["label"] = truth.where(
            np.random.default_rng(seed).permutation(len(truth)) < arguments.labels
        )
        start = "data.label=label"
    else:
        pd.DataFrame({"name": sorted(set(truth))}).to_csv(work / "classes.csv", index=False)
        start = f"data.classes={work / 'classes.csv'}"
    table.to_parquet(path := work / "rows.parquet")
    return Project([f"data.path={path}", start, *common], truth.to_numpy())


class Reviewer:
    """A client that answers each question with the truth."""

    def __init__(self, client: httpx.Client, truth: np.ndarray) -> None:
        self._client, self._truth = client, truth
        self.state: dict[str, Any] = {}
        self._wait()

    def answer(self, count: int) -> list[float]:
        """Return the seconds from each answer to the next question."""
        question, seconds = self._post("next", audit=False)["question"], []
        while question and len(seconds) < count:
            said = {"ticket": question["ticket"], "label": self._truth[question["row"]]}
            started = time.perf_counter()
            question = self._post("answers", key=secrets.token_hex(8), **said)["question"]
            seconds.append(time.perf_counter() - started)
        return seconds

    def run(self) -> None:
        """Ask for a full run, and wait until its model is served."""
        self.state = self._client.post("/review/run", json={}).raise_for_status().json()["state"]
        self._wait()

    def _wait(self) -> None:
        self._post("state")
        while self.state["status"] == "loading" or self.state["run"]["running"]:
            time.sleep(0.2)
            self._post("state")
        if self.state["status"] != "ready" or self.state["run"]["error"]:
            raise SystemExit(f"The review failed: {self.state}")

    def _post(self, path: str, **body: Any) -> dict[str, Any]:
        reply = self._client.post(f"/review/{path}", json={"who": "benchmark", **body})
        content = reply.raise_for_status().json()
        self.state = content["state"]
        return content


@contextmanager
def reviewing(run: Path, truth: np.ndarray) -> Iterator[Reviewer]:
    """Serve a run folder on loopback, in a process of its own."""
    token, settings = secrets.token_hex(16), (f"model={run}", "serve.port=0", "wandb.mode=disabled")
    arguments = sys.executable, "-m", "mdrl_scale", "task=serve", *settings
    log, variables = run.with_suffix(".log"), os.environ | {"MDRL_SCALE_TOKEN": token}
    with (
        log.open("w") as printed,
        subprocess.Popen(arguments, env=variables, stdout=printed, stderr=printed) as server,
    ):
        try:
            while not (found := re.search(r"^Serving +(\S+)\s", log.read_text(), re.M)):
                if server.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.2)
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(
                base_url=found[1], headers=headers, timeout=600, trust_env=False
            ) as client:
                yield Reviewer(client, truth)
        finally:
            server.terminate()


def by_file(own: Project, run: Path, passes: int) -> float:
    """In each pass, answer the first questions of review.csv that are not the audit's."""
    files = []
    for number in range(passes):
        review = pd.read_csv(run / "review.csv", dtype=str, keep_default_na=False)
        asked = review.index[review["reason"] != "audit"][:_PASS]
        review.loc[asked, "label"] = own.truth[review["id"][asked].astype(int)]
        files.append(f"{run}-{number}.csv")
        review.to_csv(files[-1], index=False)
        command(run, *own.settings, f"data.labels=[{','.join(files)}]")
    return own.accuracy(run)


def live(own: Project, run: Path, passes: int, runs: int) -> float:
    """Give as many answers as the passes do, with so many full runs, evenly spaced."""
    with reviewing(run, own.truth) as reviewer:
        for _ in range(runs):
            reviewer.answer(passes * _PASS // runs)
            said = reviewer.state["progress"]
            reviewer.run()
            print(f"  the page said {said}; a run then got {own.accuracy(run):.2f}", flush=True)
    return own.accuracy(run)


def accuracy(arguments: argparse.Namespace, work: Path) -> None:
    """Neither way answers an audit row."""
    passes, found = arguments.answers // _PASS, []
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        own, figures = project(arguments, work, seed), {}
        for runs in arguments.runs:
            command(run := work / f"run-{seed}-{runs}", *own.settings)
            figures["at first"] = own.accuracy(run)
            if runs:
                figures[f"live, full runs: {runs}"] = live(own, run, passes, runs)
            else:
                figures[f"{passes} passes by file"] = by_file(own, run, passes)
        found.append(figures)
        print(f"seed {seed}:", "; ".join(f"{k} {v:.2f}" for k, v in figures.items()), flush=True)
    print(pd.DataFrame(found).agg(["mean", "std"]).T.round(2).to_string())


def latency(arguments: argparse.Namespace, work: Path) -> None:
    own = project(arguments, work, arguments.seed)
    command(run := work / "run", *own.settings)
    for start, count in ("start", arguments.answers), ("restart", _PASS):
        started = time.perf_counter()
        with reviewing(run, own.truth) as reviewer:
            ready, seconds = time.perf_counter() - started, reviewer.answer(count)
        middle, high, most = np.quantile(seconds, [0.5, 0.99, 1])
        print(
            f"{start}: ready in {ready:.1f} s; {len(seconds)} answers: median {middle:.3f} s, "
            f"99% {high:.3f} s, slowest {most:.3f} s",
            flush=True,
        )


def main(argv: Sequence[str] | None = None) -> None:
    studies = {study.__name__: study for study in (accuracy, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("file", help="a Parquet table, or the word sheets")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--rows", type=int, help="the first of the file")
    parser.add_argument("--labels", type=int, help="drawn at random, in place of the names")
    parser.add_argument("--answers", type=int, default=4 * _PASS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument(
        "--runs", type=int, nargs="+", default=[0, 1, 4], help="full runs of each way; 0 is by file"
    )
    arguments = parser.parse_intermixed_args(argv)
    with tempfile.TemporaryDirectory() as work:
        studies[arguments.study](arguments, Path(work))


if __name__ == "__main__":
    main()
