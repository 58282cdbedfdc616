"""The child processes of `gpu_check`. Each tells what it finds at once, as it may be killed."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.backbone.hub import require_extra
from mdrl_scale.backend import resolve_device
from mdrl_scale.config import Config, GraphSettings
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.doctor.checks import Check
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.clock import Clock
from mdrl_scale.runtime.job import Job

K, RECALL = 10, 0.95


def tell(folder: Path, **facts: Any) -> None:
    with (folder / "facts.jsonl").open("a") as file:
        print(json.dumps(facts), file=file)


class TellingClock(Clock):
    """Tells the seconds so far whenever a stage begins or ends."""

    def __init__(self, tell: Callable[..., None]) -> None:
        super().__init__()
        self._tell, self._stages = tell, []

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        with super().measure(stage):
            self._stages.append(stage)
            self._tell(seconds=self.seconds, doing=" > ".join(self._stages))
            yield
        self._stages.pop()
        self._tell(seconds=self.seconds, doing=" > ".join(self._stages))


class Sample:
    """Rows on which to measure a recall. `benchmarks.graphs.Task` would need faiss."""

    def __init__(self, points: np.ndarray) -> None:
        from mdrl_scale.graph.searcher import exact_nearest

        self.points, self.rows = points, draw_rows(len(points), 2000, 1)
        self.nearest = exact_nearest(points[self.rows], points, K + 1, Job("cuda"))[1]

    def recall(self, ids: np.ndarray) -> float:
        found = (self.nearest[:, :, None] == ids[:, None]).any(axis=2)
        return float(found[self.nearest != self.rows[:, None]].mean())


def device(folder: Path, wanted: str) -> None:
    """Fail at once where there is no GPU, or where the job cannot be imported."""
    import torch

    on_gpu = resolve_device(wanted) == "cuda"
    import_module("mdrl_scale.tasks.label")
    name = torch.cuda.get_device_name() if on_gpu else "the CPU"
    tell(folder, summary=f"{name}, with torch {torch.__version__}")


def job(folder: Path, device: str, rows: str, effort: str = "standard", labels: str = "") -> None:
    """Run the whole job, from files to the report. `labels` gets a byte a predicted row."""
    import pyarrow.parquet

    from benchmarks.jobs import data_files
    from mdrl_scale.data.generators import write_sheets
    from mdrl_scale.tasks import run_task

    tell(folder, rows=int(rows), doing="generating the rows")
    write_sheets(folder, int(rows), labels_per_class=min(100, int(rows) // 100))
    data, output = data_files(folder), folder / "run"
    config = Config.from_dict({"data": data, "device": device, "effort": effort, "output": output})
    clock = TellingClock(partial(tell, folder))
    metrics = run_task(config, Job(device, cache=output / "stages", clock=clock)).metrics
    if labels:
        predicted = [("source", "!=", "given")]
        table = pyarrow.parquet.read_table(output / "predictions.parquet", filters=predicted)
        Path(labels).write_bytes(bytes(table["label"].to_pylist()))
    chosen = metrics["chosen"]
    student = f"; {chosen['rows_in_graphs']:,} rows in the graphs, and a student for the rest"
    tell(
        folder,
        summary=f"{metrics['accuracy']:.2%} right, by {chosen['summary']}"
        + (student if chosen["student"] else ""),
        warnings=[warning["message"] for warning in metrics["warnings"]],
        **{key: metrics[key] for key in ("accuracy", "seconds", "memory_mb")},
    )


def tuning(folder: Path, device: str) -> None:
    """Tune a small backbone in one process."""
    from benchmarks.gpu_check_backbone import check_tuning

    if backbone := small_backbone(folder):
        job = Job(device, clock=TellingClock(partial(tell, folder)))
        tell_checks(folder, f"a small text backbone, on {device}", check_tuning(backbone, job))


def group(folder: Path, device: str) -> None:
    """Open a process group. With several ranks, also solve, train and tune across them."""
    from benchmarks.gpu_check_group import check_group, group_size

    size, backend = group_size(device), "NCCL" if device == "cuda" else "gloo"
    if size == 1:
        tell(folder, left_out={"needs two GPUs": ["solving, training and tuning across ranks"]})
    backbone = small_backbone(folder) if size > 1 else None
    tell(folder, doing=(summary := f"a group of {size}, by {backend}"))
    tell_checks(folder, summary, check_group(folder, device, size, backbone))


def small_backbone(folder: Path) -> Path | None:
    """Return the folder of a new backbone, or None where its libraries are not installed."""
    from benchmarks.gpu_check_backbone import make_backbone

    try:
        require_extra()
    except InputError:
        tell(folder, left_out={"needs mdrl-scale[backbones]": ["tuning a backbone"]})
        return None
    tell(folder, doing="making a backbone")
    make_backbone(folder / "backbone")
    return folder / "backbone"


def tell_checks(folder: Path, summary: str, checks: Iterable[Check]) -> None:
    results = {name: {"value": value, "passed": passed} for name, value, passed in checks}
    tell(folder, doing="", summary=summary, checks=results)


def cuvs(folder: Path, rows: str) -> None:
    """Time the k-nn graph of the sheets beside cuVS's lists. Both start and end on the host."""
    from benchmarks.cuvs_peer import cuvs_peers
    from benchmarks.timing import median_seconds
    from mdrl_scale.data.generators import sheets
    from mdrl_scale.graph import build_graph

    tell(folder, doing="our graph")
    task, settings = Sample(sheets(int(rows))[0]), GraphSettings("knn", k=K, recall=RECALL)
    build = partial(build_graph, settings=settings, job=Job("cuda"))
    ours, _ = median_seconds(partial(build, task.points), 1, partial(build, task.points[:20_000]))
    tell(folder, doing="cuVS", seconds={"ours": ours})
    peers = cuvs_peers(task, K, RECALL)
    if not peers:
        sys.exit("cuVS is installed, but cannot be imported.")
    (run,) = peers.values()
    theirs, facts = run()
    summary = f"{int(rows):,} rows at a recall of {RECALL}; cuVS reaches {facts['recall']}"
    tell(folder, summary=summary, seconds={"ours": ours, "cuVS": theirs}, **facts)


def tests(folder: Path, where: str = "tests") -> None:
    """Run `pytest -m gpu`, and skip a file or a test that imports an absent package."""
    import pytest

    counts: Counter[str] = Counter()
    left_out: dict[str, dict[str, None]] = {}

    class Module(pytest.Module):
        def collect(self) -> Any:
            with skipping_absent_packages():
                return super().collect()

    class Plugin:
        def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> Module:
            return Module.from_parent(parent, path=module_path)

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(self, item: pytest.Item) -> Any:
            tell(folder, doing=item.nodeid)
            with skipping_absent_packages():
                return (yield)

        pytest_runtest_setup = pytest_runtest_call

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.skipped and isinstance(report.longrepr, tuple):
                why = report.longrepr[2].removeprefix("Skipped: ")
                left_out.setdefault(why, {})[report.nodeid.partition("[")[0]] = None
            if report.when == "call" or (not report.passed and report.when != "collect"):
                counts[report.outcome] += 1
            tell(folder, doing="", tests=counts, left_out={k: [*v] for k, v in left_out.items()})

        def pytest_collectreport(self, report: Any) -> None:
            if report.skipped:
                self.pytest_runtest_logreport(report)

    tell(folder, doing="collecting")
    options = ["-q", "-rfE", "--tb=short", "--disable-warnings", "--continue-on-collection-errors"]
    sys.exit(pytest.main([where, "-m", "gpu", "-p", "no:cacheprovider", *options], [Plugin()]))


@contextmanager
def skipping_absent_packages() -> Iterator[None]:
    """A wrong import from a package that is there stays an error."""
    import pytest

    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        package = (cause.name or "") if isinstance(cause, ModuleNotFoundError) else ""
        if not package or "." in package:
            raise
        pytest.skip(f"needs {package}", allow_module_level=True)


if __name__ == "__main__":
    folder, part, *arguments = sys.argv[1:]
    try:
        parts = {one.__name__: one for one in (device, job, tuning, group, cuvs, tests)}
        parts[part](Path(folder), *arguments)
    except InputError as error:
        sys.exit(str(error))
