"""A run folder at an address: whose it may be, what it keeps, and what a failure leaves."""

import itertools
import json
from contextlib import contextmanager
from pathlib import Path

import fsspec
import pytest

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.launch import output, remote_output
from mdrl_scale.remote import downloads, stores
from mdrl_scale.remote.paths import look_again
from mdrl_scale.remote.working_copy import LOCK, WorkingCopy

MARKED = {output.MARKER}
FIRST = {"metrics.json": "1", "review.csv": "filled", "model/a.npy": "1", "old.csv": "1"}
SECOND = {"metrics.json": "2", "review.csv": "2", "model/b.npy": "2", "answered.csv": "filled"}


@pytest.fixture
def job(bucket, tmp_path):
    """A function that holds the address as a job on some machine would, and yields its folder."""

    @contextmanager
    def run(machine="here"):
        look_again()
        config = Config(output=f"{bucket}/run", cache=str(tmp_path / machine))
        folder = Path(remote_output.working_locally(config).output)
        with remote_output.claim(folder, config.output) as copy:
            yield folder
            copy.push()

    return run


@pytest.fixture
def there(store, bucket):
    """A function that returns the files of the run at the address."""

    def files():
        start = f"{bucket}/run/".removeprefix("s3://")
        names = {name.removeprefix(start) for name in store.files.find(start)} - MARKED
        return {name: store.files.cat_file(start + name).decode() for name in names}

    return files


def held(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    named = {file.relative_to(folder).as_posix(): file.read_text() for file in files}
    return {name: text for name, text in named.items() if not name.startswith(output.MARKER)}


def fill(folder, files):
    for name in held(folder):
        (folder / name).unlink()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_another_machine_finds_the_run_and_what_was_filled_in_since(job, there, store, bucket):
    with job() as folder:
        fill(folder, FIRST | {"stages/big": "local", "wandb/log": "local"})
    assert there() == FIRST
    store.files.pipe_file(f"{bucket}/run/review.csv", b"FILLED")
    with job("elsewhere") as other:
        assert held(other) == FIRST | {"review.csv": "FILLED"}
        fill(other, SECOND)
    with job() as folder:
        assert held(folder) == SECOND | {"stages/big": "local", "wandb/log": "local"}
    assert there() == SECOND


def test_a_task_beside_a_run_sees_what_that_run_remembers(job, bucket, tmp_path):
    with job() as folder:
        fill(folder, FIRST | {"model/index.json": "1"})
    look_again()
    config = output.settle_output(Config("suggest", f"{bucket}/run", str(tmp_path / "elsewhere")))
    assert config.output == f"{bucket}/run/suggest"
    folder = Path(remote_output.working_locally(config).output)
    for text in ("first", "second"):
        with remote_output.claim(folder, config.output) as copy:
            assert (folder.parent / "review.csv").read_text() == "filled"
            fill(folder, {"metrics.json": text, "review.csv": text})
            copy.push()
    with job() as folder:
        assert held(folder) == FIRST | {"model/index.json": "1", "suggest/metrics.json": "second"}


def test_the_prefix_of_someone_else_is_refused_and_a_refused_job_leaves_nothing(job, store, bucket):
    store.files.pipe_file(f"{bucket}/run2/theirs.csv", b"x")
    with pytest.raises(InputError, match="bad setting"), job():
        raise InputError("bad setting")
    assert len(store.files.find(bucket)) == 1
    store.files.pipe_file(f"{bucket}/run/photos/theirs.png", b"x")
    with pytest.raises(InputError, match=f"{bucket}/run holds files that .* \\(photos\\)"), job():
        pass
    assert len(store.files.find(bucket)) == 2


def test_a_missing_bucket_is_not_made(store, tmp_path):
    with (
        pytest.raises(InputError, match="no bucket"),
        remote_output.claim(tmp_path, "s3://not/run"),
    ):
        pass
    assert not store.files.exists("not")


@pytest.mark.slow
def test_a_write_that_fails_at_any_request_never_mixes_runs(job, there, through, monkeypatch):
    monkeypatch.setattr(stores, "WAITS", ())
    monkeypatch.setattr(downloads, "_AT_ONCE", 1)
    left = [None]  # writes, until the network is gone

    def spoil(asked):
        if left[0] is not None and asked.method in ("PUT", "DELETE"):
            left[0] -= 1
            return 500 if left[0] < 0 else None

    through(spoil)
    seen = set()
    for allowed in itertools.count():
        with job() as folder:  # which also mends what the last failure left
            fill(folder, FIRST)
        assert there() == FIRST
        try:
            with job() as folder:
                fill(folder, SECOND)
                left[0] = allowed
            break
        except MDRLError as error:
            assert "Cannot write" in str(error)
        finally:
            left[0] = None
        shown = {name: text for name, text in there().items() if not name.startswith(".")}
        assert "filled" in shown.values()
        assert shown in (FIRST, SECOND) or "metrics.json" not in shown
        seen.add(shown.get("metrics.json"))
    assert seen == {"1", None}
    assert there().items() >= SECOND.items()


def test_answers_that_came_during_a_job_are_not_overwritten(job, there, store, bucket):
    with job() as folder:
        fill(folder, FIRST)
    with pytest.raises(MDRLError, match=r"review\.csv changed while the job ran"), job() as folder:
        fill(folder, SECOND | {"llm/answers": "paid for"})
        store.files.pipe_file(f"{bucket}/run/review.csv", b"late")
    assert there() == FIRST | {"review.csv": "late"}
    with job() as folder:
        assert held(folder) == FIRST | {"review.csv": "late", "llm/answers": "paid for"}
    assert "llm/answers" in there()


def test_two_machines_do_not_both_replace_the_results(job, there, store, bucket):
    with pytest.raises(MDRLError, match=r"metrics\.json changed"), job() as folder:
        fill(folder, FIRST)
        with job("elsewhere") as other:
            fill(other, SECOND)
    store.files.pipe_file(f"{bucket}/run/{LOCK}", b"theirs")
    with pytest.raises(MDRLError, match="Another job is writing"), job() as folder:
        fill(folder, FIRST)
    assert there() == SECOND | {LOCK: "theirs"}


def test_a_later_format_at_the_address_is_refused(job, store, bucket):
    store.files.pipe_file(f"{bucket}/run/{output.MARKER}", json.dumps({"format": 99}).encode())
    for _ in range(2):
        with pytest.raises(InputError, match="A later release"), job():
            pass


def test_keys_never_lead_out_of_the_local_folder(tmp_path):
    for key in ("../../x", "a/../../../x", "/x", "a\\..\\x", "fine"):
        fsspec.filesystem("memory").pipe_file(f"memory://escape/run/{key}", b"x")
    (folder := tmp_path / "a/b/run").mkdir(parents=True)
    WorkingCopy(folder, "memory://escape/run").pull()
    assert held(tmp_path).keys() == {"a/b/run/fine", "a/b/run/.mdrl-scale.synced"}
