"""A large table, parsed once into the stage folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace

import filelock
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featurisers.tabular.fit import Features, table_features
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import FORMAT_VERSION, atomic_folder, content_key, load_bundle, save_bundle


def staged_table(
    table: Table, settings: DataSettings, reserved: Sequence[str], parse: Callable, job: Job
) -> tuple[Features, pa.Table]:
    """Whichever process comes first parses the table, for all ranks and for later jobs.

    The others wait on a file lock, since a collective would time out.
    """

    def check() -> None:
        if job.stop.is_set():
            raise Preempted

    assert job.cache is not None
    stamps = [
        (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in table.paths
    ]
    reading = replace(settings, path=None, labels=None, truth=None, edges=None, unlabelled=None)
    folder = job.cache / f"table-{content_key(FORMAT_VERSION, stamps, reading, reserved)}"
    folder.mkdir(parents=True, exist_ok=True)
    whole, lock = folder / "staged", filelock.FileLock(folder / "lock")
    while not whole.exists() and not job.stop.is_set():
        try:
            with lock.acquire(timeout=0.5):
                if whole.exists():
                    break
                for leftover in folder.iterdir():  # of a killed job, and as large as the table
                    shutil.rmtree(leftover, ignore_errors=True)
                with atomic_folder(whole) as partial:
                    with (partial / "values.f32").open("wb") as file:
                        facts, columns = parse(file.write, check)
                    save_bundle(partial / "facts", facts)
                    with pa.ipc.new_file(str(partial / "aside.arrow"), columns.schema) as writer:
                        writer.write_table(columns)
        except (filelock.Timeout, Preempted):
            continue
    job.stop_if_asked()
    columns = pa.ipc.open_file(pa.memory_map(str(whole / "aside.arrow"))).read_all()
    return table_features(load_bundle(whole / "facts"), whole / "values.f32"), columns
