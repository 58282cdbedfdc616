"""The default job beside an earlier commit's.

python -m benchmarks.default [sheets-100k sheets-1m fashion] [--beside ec23779] [--repeats 1]

Each side runs `benchmarks.whole_job.ours` of its own checkout, from the files, in a process that
two small jobs have warmed. It needs the repository's history.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import Case
from benchmarks.timing import OUT, arrays_folder, report, sheets_folder
from mdrl_scale.store import atomic_folder

ROOT = Path(__file__).parent.parent
_TIMED = """
import json, sys
from pathlib import Path
from benchmarks.timing import median_seconds
from benchmarks.whole_job import JOBS, ours

folder, medium, small = map(Path, sys.argv[1:4])
ours(medium, JOBS["pinned"][1], "cpu"), ours(small, {}, "cpu")
print(json.dumps(median_seconds(lambda: ours(folder, {}, "cpu"), int(sys.argv[4]))))
"""
WORK: dict[str, tuple[Callable[[], Path], str]] = {
    "sheets-100k": (lambda: sheets_folder(100_000), "5x, at 95% or more"),
    "sheets-1m": (lambda: sheets_folder(1_000_000), "5x, at 95.3% or more"),
    "fashion": (
        lambda: arrays_folder("fashion", lambda: Case("fashion_mnist", 100).draw(0)),
        "3x, at 84% or more",
    ),
}


def checkout(commit: str) -> Path:
    folder = OUT / f"commit-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with atomic_folder(folder) as partial, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(partial, filter="data")
    return folder


def timed(code: Path, folder: Path, repeats: int) -> tuple[float, dict[str, Any]]:
    inputs = folder, sheets_folder(20_000), sheets_folder(2000)
    arguments = [sys.executable, "-c", _TIMED, *map(str, inputs), str(repeats)]
    output = subprocess.check_output(
        arguments, cwd=code, env=os.environ | {"PYTHONPATH": str(code)}
    )
    seconds, found = json.loads(output.splitlines()[-1])
    return seconds, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"of {', '.join(WORK)}; by default all")
    parser.add_argument("--beside", default="ec23779", help="the commit to compare with")
    parser.add_argument("--repeats", type=int, default=1, help="of that commit; ours runs thrice")
    options = parser.parse_args()
    for name in options.work or WORK:
        make_folder, target = WORK[name]
        seconds, found = timed(ROOT, make_folder(), 3)
        earlier, theirs = timed(checkout(options.beside), make_folder(), options.repeats)
        peers = {options.beside: earlier}
        report(f"the default, {name}", seconds, peers, target, **found, earlier=theirs)


if __name__ == "__main__":
    main()
