import json
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch.distributed as dist

from benchmarks import gpu_check, gpu_check_backbone
from benchmarks.gpu_check_group import check_collectives
from mdrl_scale.backend import resolve_device
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.runtime.job import Job

FOUR = ("hydra", "faiss", "wandb", "xgboost")


def python_without(folder, *packages):
    """A virtual environment with links to all that is installed here, but for `packages`."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.lower().startswith(packages) and "mdrl_scale" not in entry.name:
            (site / entry.name).symlink_to(entry)
    return folder / "bin/python"


def check(python, folder, options):
    command = [python, "-m", "benchmarks.gpu_check", "--json", folder / "figures.json"]
    done = subprocess.run(
        [*command, *options.split()], cwd=gpu_check.ROOT, capture_output=True, text=True
    )
    assert not done.stderr
    return done.returncode, done.stdout, json.loads((folder / "figures.json").read_text())


@pytest.mark.slow
def test_the_check_passes_on_the_cpu_without_the_four_packages(tmp_path):
    python = python_without(tmp_path / "venv", *FOUR, "omegaconf", "openpyxl", "polars")
    options = "--device cpu --small 1000 --rows 1500 --deadline 1800"
    code, text, figures = check(python, tmp_path, options)
    assert code == 0, text
    assert figures["missing"] == [*FOUR, "openpyxl"] and "pip install" not in text
    assert all(f"{name} is missing. Left out" in text for name in FOUR)
    parts = figures["parts"]
    assert parts["small"]["agreement"] == 1
    assert "tests/data/test_dataset.py" in parts["GPU tests"]["left_out"]["needs polars"]
    tuned = "wrong neighbours after tuning"
    assert tuned in parts["tuning"]["checks"] and f"  {tuned}: " in text
    assert "process group: a group of 2, by gloo" in text
    assert {"sum", "exchange", "DDP training", tuned} < set(parts["process group"]["checks"])
    for stage in ("read", "choose", "total"):
        assert f"{stage} {parts['1,500 rows']['seconds'][stage]:.1f}" in text


def test_a_package_that_is_needed_is_named_with_the_way_out(tmp_path):
    python = python_without(tmp_path / "venv", "xxhash")
    code, text, figures = check(python, tmp_path, "--device cpu")
    assert code == 1 and text.splitlines()[0].endswith("pip install xxhash")
    assert figures["faults"] == ["device: failed"] and list(figures["parts"]) == ["device"]


def test_cuda_with_no_gpu_fails_at_once_and_says_why(tmp_path):
    if resolve_device("auto") == "cuda":
        pytest.skip("there is a GPU")
    code, text, figures = check(sys.executable, tmp_path, "")
    assert code == 1 and "device=cuda needs a GPU" in text and list(figures["parts"]) == ["device"]


def test_a_deadline_that_is_too_short_fails_the_check(tmp_path):
    code, text, figures = check(sys.executable, tmp_path, "--device cpu --deadline 0.01")
    assert code == 1 and "DID NOT END" in text and figures["faults"] == ["device: cut off"]


@pytest.mark.slow
def test_a_backbone_that_learns_nothing_fails(tmp_path, monkeypatch):
    monkeypatch.setitem(gpu_check_backbone.TUNING, "learning_rate", 1e-12)
    monkeypatch.setitem(gpu_check_backbone.TUNING, "steps", 1)
    gpu_check_backbone.make_backbone(tmp_path)
    passed = {name: ok for name, _, ok in gpu_check_backbone.check_tuning(tmp_path, Job())}
    assert passed["wrong neighbours before tuning"] and not passed["wrong neighbours after tuning"]


@pytest.fixture
def group_of_one():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield Ranks()
    dist.destroy_process_group()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_group_of_one_still_sends_through_its_backend(
    emulated, group_of_one, device, monkeypatch
):
    def passed():
        return {name: passed for name, _, passed in check_collectives(device, group_of_one)}

    assert passed() == {"sum": True, "exchange": True}
    monkeypatch.setattr(dist, "all_reduce", lambda values: values.zero_())
    monkeypatch.setattr(dist, "all_to_all_single", lambda *_: None)
    assert passed() == {"sum": False, "exchange": False}


def wait_for(text, part):
    while text not in (part.folder / "facts.jsonl").read_text():
        assert part.process.poll() is None, (part.folder / "log").read_text()
        time.sleep(0.02)


def test_a_job_that_is_cut_off_gives_the_stages_that_it_finished(tmp_path):
    part = gpu_check.Part("job", tmp_path, "job", "cpu", 20_000)
    wait_for('"doing": "choose', part)
    figures = part.finish(time.monotonic())
    assert part.process.returncode < 0 and "accuracy" not in figures
    status, seconds, *_ = gpu_check.describe("job", figures)
    assert status.startswith("job: DID NOT END: cut off in choose")
    assert seconds.startswith("  seconds: read ") and figures["seconds"]["read"] > 0


def gpu_tests(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(f"import pytest\npytestmark = pytest.mark.gpu\n{text}")
    (folder / "pytest.ini").write_text("[pytest]\nmarkers = gpu")
    return gpu_check.Part("tests", folder, "tests", folder)


def test_only_an_absent_package_excuses_a_test(tmp_path):
    figures = gpu_tests(
        tmp_path,
        test_file="import absent_one",
        test_broken="import json.absent",
        test_some="def test_a(): import absent_two\ndef test_b(): pass\ndef test_c(): import os.no",
    ).finish(time.monotonic() + 600)
    assert figures["left_out"] == {
        "needs absent_one": ["test_file.py"],
        "needs absent_two": ["test_some.py::test_a"],
    }
    assert figures["tests"] == {"skipped": 1, "passed": 1, "failed": 1}
    assert figures["status"] == "failed" and "ERROR" in "".join(figures["log"])


def test_a_test_that_hangs_is_named_and_its_processes_are_killed(tmp_path):
    hang = "import subprocess\ndef test_hang(): subprocess.run(['sleep', '600'])"
    part = gpu_tests(tmp_path, test_it=hang)
    wait_for("test_hang", part)
    while not (children := psutil.Process(part.process.pid).children()):
        time.sleep(0.02)
    figures = part.finish(time.monotonic())
    assert (figures["status"], figures["doing"]) == ("cut off", "test_it.py::test_hang")
    _, alive = psutil.wait_procs(children, timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.parametrize("has_cuvs", [False, True])
def test_the_parts_share_one_deadline_even_if_each_takes_all_its_time(
    tmp_path, monkeypatch, has_cuvs
):
    now, ends = [0.0], {}

    class SlowPart:
        def __init__(self, name, *_):
            self.name, self.kill = name, lambda: None

        def finish(self, end):
            if self.name == "device":
                return {"status": "ended"}
            ends[self.name] = now[0] = end
            return {"status": "cut off"}

    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(gpu_check, "Part", SlowPart)
    monkeypatch.setattr(gpu_check, "find_spec", lambda name: has_cuvs)
    options = SimpleNamespace(device="cuda", rows=[100, 10], small=1)
    gpu_check.run_parts(options, tmp_path, 450)
    first = dict.fromkeys(["GPU tests", "small", "tuning", "process group"], 150)
    peer = {gpu_check.PEER: 450} if has_cuvs else {}
    assert ends == {**first, "10 rows": 300, "100 rows": 450, "small on the CPU": 450, **peer}


@pytest.mark.parametrize(("total", "verdict"), [(59.0, "met (59.0 s)"), (61.0, "MISSED (61.0 s)")])
def test_ten_million_rows_are_held_against_the_aim(total, verdict):
    figures = {"status": "ended", "rows": 10_000_000, "seconds": {"total": total}}
    assert gpu_check.describe("job", figures)[-1] == f"  the aim, 60 s on one H100: {verdict}"
    assert "aim" not in "".join(gpu_check.describe("job", figures | {"rows": 1_000_000}))


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("GPU tests", {"tests": {"skipped": 9}}, "no GPU test passed"),
        ("GPU tests", {"status": "failed"}, "GPU tests: failed"),
        ("small", {"agreement": 0.8}, "agreement with the CPU is under 94%"),
        ("tuning", {"checks": {"sum": {"value": 1, "passed": False}}}, "tuning: sum failed"),
        ("large", {"accuracy": 0.6}, "large: accuracy is under 88.0%"),
        ("large", {"status": "cut off"}, "large: cut off"),
    ],
)
def test_each_fault_fails_the_check(name, change, fault):
    found = {
        "GPU tests": {"status": "ended", "tests": {"passed": 1, "skipped": 8}},
        "small": {"status": "ended", "accuracy": 0.92, "agreement": 0.96},
        "small on the CPU": {"status": "ended", "accuracy": 0.93},
        "tuning": {"status": "ended", "checks": {"sum": {"value": 0, "passed": True}}},
        "large": {"status": "ended", "accuracy": 0.91},
        gpu_check.PEER: {"status": "cut off"},
    }
    assert gpu_check.faults(found, "cuda") == []
    found[name] |= change
    assert gpu_check.faults(found, "cuda") == [fault]
