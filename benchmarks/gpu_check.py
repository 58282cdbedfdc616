"""Check a GPU in eight minutes: its tests, agreement with the CPU, and the default job's seconds.

python -m benchmarks.gpu_check [--device cuda] [--rows 1000000 10000000] [--json FILE]

It also tunes a small backbone, and opens an NCCL group. Where cuVS is installed, it times
the k-nn graph beside cuVS's.

Each part is a process of `gpu_check_parts`, killed when its share of the deadline is spent. This
one imports only the standard library, so that nothing can hold it up.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack, suppress
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# Training rounds differently on a GPU, so its labels differ from the CPU's as another seed's do.
# At the default size, four seeds on one CPU agree on 95.4% to 95.8% of the predicted rows.
LEAST_AGREEMENT = 0.94
MOST_ACCURACY_LOST = 0.05  # by any run, beside the CPU's small one
AIM_ROWS, AIM_SECONDS = 10_000_000, 60  # for the default on one H100
PEER, PEER_ROWS = "beside cuVS", 1_000_000
DISPENSABLE = {  # and what goes without each
    "hydra": "the command line; jobs start from Python",
    "faiss": "its search; torch finds the neighbours",
    "wandb": "tracking",
    "xgboost": "propagate=boosted, which the default does not use",
    "openpyxl": "workbooks",
}
_LOG_LINES = 40
Figures = dict[str, Any]


class Part:
    """A child process, which appends what it knows to a file as it goes."""

    def __init__(self, name: str, scratch: Path, *arguments: object) -> None:
        self.name, self.folder = name, Path(tempfile.mkdtemp(dir=scratch))
        (self.folder / "facts.jsonl").touch()
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "TMPDIR": str(self.folder)}
        command = [sys.executable, "-m", "benchmarks.gpu_check_parts", self.folder, *arguments]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=ROOT,
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ, **environment},
                process_group=0,  # so that its own children are killed with it
            )

    def finish(self, end: float) -> Figures:
        """Wait until `end` at most, and print the outcome."""
        try:
            code = self.process.wait(max(end - time.monotonic(), 0))
            figures: Figures = {"status": "failed" if code else "ended", "exit_code": code}
        except subprocess.TimeoutExpired:
            figures = {"status": "cut off"}
        self.kill()
        for line in (self.folder / "facts.jsonl").read_text().split("\n")[:-1]:  # whole lines
            figures |= json.loads(line)
        if figures["status"] != "ended":
            log = (self.folder / "log").read_text(errors="replace")
            figures["log"] = log.splitlines()[-_LOG_LINES:]
        shutil.rmtree(self.folder, ignore_errors=True)
        print("\n".join(describe(self.name, figures)))
        return figures

    def kill(self) -> None:
        if not self.folder.exists():  # it is finished, and its id may be another's by now
            return
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a zombie
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
            self.process.wait(1)


def run_parts(options: argparse.Namespace, scratch: Path, end: float) -> dict[str, Figures]:
    """The checks and each size get equal shares of the time that is left when they begin.

    cuVS comes last, and gets what they leave.
    """
    device, sizes = options.device, sorted(set(options.rows))
    labels = scratch / "small.labels", scratch / "cpu.labels"

    def end_of_share(shares_left: int) -> float:
        now = time.monotonic()
        return now + (end - now) / shares_left

    with ExitStack() as running:

        def start(name: str, *arguments: object) -> Part:
            part = Part(name, scratch, *arguments)
            running.callback(part.kill)
            return part

        first_end = end_of_share(1 + len(sizes))
        found = {"device": start("device", "device", device).finish(first_end)}
        if found["device"]["status"] != "ended":
            return found
        # These five run at once, so their seconds are no measurement. The default's choosing
        # is slow on a CPU at any size, so the small job has effort=fast.
        tests = start("GPU tests", "tests")
        small = start("small", "job", device, options.small, "fast", labels[0])
        cpu = start("small on the CPU", "job", "cpu", options.small, "fast", labels[1])
        tuning, group = start("tuning", "tuning", device), start("process group", "group", device)
        found |= {part.name: part.finish(first_end) for part in (tests, small, tuning, group)}
        for done, rows in enumerate(sizes):
            part = start(f"{rows:,} rows", "job", device, rows)
            found[part.name] = part.finish(end_of_share(len(sizes) - done))
        found[cpu.name] = cpu.finish(end)  # a slow CPU holds up none of the GPU's work
        if device == "cuda" and find_spec("cuvs"):
            found[PEER] = start(PEER, "cuvs", PEER_ROWS).finish(end)
        elif device == "cuda":
            print("cuvs is missing. Left out: the k-nn graph beside its all-neighbours build.")
    if found[small.name]["status"] == found[cpu.name]["status"] == "ended":
        same = [a == b for a, b in zip(*(path.read_bytes() for path in labels), strict=True)]
        found[small.name]["agreement"] = share = sum(same) / len(same)
        print(f"Agreement with the CPU: {share:.2%} of labels; {LEAST_AGREEMENT:.0%} are needed.")
    return found


def describe(name: str, figures: Figures) -> list[str]:
    doing = f" in {figures['doing']}" if figures.get("doing") else ""
    status = {
        "ended": figures.get("summary", "ended"),
        "failed": f"FAILED{doing}, with exit code {figures.get('exit_code')}",
        "cut off": f"DID NOT END: cut off{doing}",
    }[figures["status"]]
    lines = [f"{name}: {status}"]
    if seconds := figures.get("seconds"):
        lines.append("  seconds: " + ", ".join(f"{k} {v:.1f}" for k, v in seconds.items()))
    if figures.get("rows") == AIM_ROWS and figures["status"] == "ended":
        verdict = "met" if seconds["total"] <= AIM_SECONDS else "MISSED"
        lines.append(
            f"  the aim, {AIM_SECONDS} s on one H100: {verdict} ({seconds['total']:.1f} s)"
        )
    if tests := figures.get("tests"):
        lines.append("  tests: " + ", ".join(f"{count} {word}" for word, count in tests.items()))
    for check, result in figures.get("checks", {}).items():
        lines.append(f"  {check}: {result['value']:.2g}, {'ok' if result['passed'] else 'FAILED'}")
    for why, places in figures.get("left_out", {}).items():
        lines.append(f"  left out ({why}): {', '.join(places)}")
    lines += [f"  warning: {message}" for message in figures.get("warnings", [])]
    return lines + [f"  | {line[:200]}" for line in figures.get("log", [])]


def faults(found: dict[str, Figures], device: str) -> list[str]:
    """Neither a missed aim nor a peer that fails says that this GPU computes wrongly."""
    ours = {name: part["status"] for name, part in found.items() if name != PEER}
    wrong = [f"{name}: {status}" for name, status in ours.items() if status != "ended"]
    for name, part in found.items():
        checks = part.get("checks", {}).items()
        wrong += [f"{name}: {check} failed" for check, result in checks if not result["passed"]]
    if device == "cuda" and not found.get("GPU tests", {}).get("tests", {}).get("passed"):
        wrong.append("no GPU test passed")
    if found.get("small", {}).get("agreement", 1) < LEAST_AGREEMENT:
        wrong.append(f"agreement with the CPU is under {LEAST_AGREEMENT:.0%}")
    least = found.get("small on the CPU", {}).get("accuracy", 0) - MOST_ACCURACY_LOST
    return wrong + [
        f"{name}: accuracy is under {least:.1%}"
        for name, part in found.items()
        if part.get("accuracy", 1) < least
    ]


def missing_packages() -> tuple[dict[str, str], list[str]]:
    """Return the absent packages: those that the check can spare, and those that it needs."""
    left_out = {name: loss for name, loss in DISPENSABLE.items() if not find_spec(name)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [re.split(r"[^\w-]", line)[0] for line in [*project["dependencies"], "pytest"]]
    absent = [name for name in wanted if not any(distributions(name=name))]
    return left_out, [name for name in absent if not name.startswith(tuple(DISPENSABLE))]


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--small", type=int, default=20_000, help="rows to compare with the CPU")
    parser.add_argument("--deadline", type=float, default=480, help="seconds for all of it")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # and kill the parts

    left_out, needed = missing_packages()
    for name, loss in left_out.items():
        print(f"{name} is missing. Left out: {loss}.")
    if needed:
        print(f"Missing, and likely to be needed. To mend that: pip install {' '.join(needed)}")
    end = started + 0.97 * options.deadline  # the rest is for killing and clearing up
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        found = run_parts(options, Path(scratch), end)
    wrong, seconds = faults(found, options.device), time.monotonic() - started
    print(f"{'FAILED' if wrong else 'Passed'} on {options.device} in {seconds:.0f} s.")
    for fault in wrong:
        print(f"  {fault}")
    if options.json:
        figures = {"device": options.device, "seconds": seconds, "faults": wrong, "parts": found}
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps({**figures, "missing": [*left_out, *needed]}, indent=1))
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
