"""Time and peak memory of the command as rows, classes and ranks grow.

python -m benchmarks.growth rows classes ranks [--scale 0.1] [--set effort=fast ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import OUT, report, sheets_folder


def command(folder: Path, *settings: str) -> dict[str, Any]:
    """Run the job in a fresh process. The peak is that of its largest process, by the kernel."""
    files = {"path": "features.npy", "labels": "labels.npy", "truth": "truth.npy"}
    data = [f"data.{key}={folder / name}" for key, name in files.items()]
    with tempfile.TemporaryDirectory(dir=OUT) as output:
        started = time.perf_counter()
        arguments = [sys.executable, "-m", "mdrl_scale", *data, *settings, f"output={output}"]
        _, status, usage = os.wait4(subprocess.Popen(arguments).pid, 0)
        seconds = time.perf_counter() - started
        if status:
            raise SystemExit(f"The job failed: {' '.join(arguments)}")
        metrics = json.loads(Path(output, "metrics.json").read_text())
    return {
        "wall": round(seconds, 1),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
        "accuracy": round(metrics["accuracy"], 4),
        "stages": {stage: round(time, 1) for stage, time in metrics["seconds"].items()},
        "memory_mb": metrics["memory_mb"],
        "bytes_per_iteration": metrics["solver"].get("bytes_per_iteration"),
    }


def rows(million: int, settings: list[str]) -> None:
    large, small = (command(sheets_folder(n * million), *settings) for n in (10, 1))
    peers = {"a tenth of the rows": small["wall"]}
    report("ten times the rows", large["wall"], peers, "15x at most, 12 GB", **large, tenth=small)


def classes(million: int, settings: list[str]) -> None:
    found = command(sheets_folder(million, classes=1000, labels_per_class=10), *settings)
    report("1,000 classes", found["wall"], {}, "8 GB", **found)


def ranks(million: int, settings: list[str]) -> None:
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
    report("four ranks", found[4]["wall"], peers, "40% of the memory", share=share, runs=found)


def main() -> None:
    studies = {study.__name__: study for study in (rows, classes, ranks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--set", nargs="*", default=[], help="more settings for the command")
    options = parser.parse_args()
    for name in options.studies:
        studies[name](round(options.scale * 1_000_000), options.set)


if __name__ == "__main__":
    main()
