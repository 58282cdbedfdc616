"""Read `data.path`, a table or arrays, into features and the columns that are set aside."""

import io
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.features.encoding import Encoding
from mdrl_scale.data.features.fit import Features, TableFit, finished, fit_matrix
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.files import as_list, find_name, require_name
from mdrl_scale.data.formats.matrices import FileMatrix
from mdrl_scale.data.formats.memory import check_numeric, check_shape
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.data.labels import vector
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import FORMAT_VERSION, atomic_folder, content_key, load_bundle, save_bundle

# A table whose features pass this size goes to disk, where all ranks share it.
SPILL_BYTES = 1 << 30
SHARED_SPILL_BYTES = 1 << 27


@dataclass(frozen=True)
class Source:
    features: Features
    aside: dict[str, Any]  # by name: Arrow columns or numpy vectors


def read_arrays(
    files: ArrayFiles, aside: Sequence[str], settings: DataSettings, job: Job
) -> Source:
    columns = {
        name: vector(files.values(name), f"{files.origin}, array {name!r}") for name in aside
    }
    matrix = feature_array(files, aside, settings)
    features = fit_matrix(matrix, lambda row, column: f"{files.place(row)}, column {column}", job)
    return Source(features, columns)


def feature_array(files: ArrayFiles, aside: Sequence[str], settings: DataSettings) -> Any:
    for setting in ("features", "ignore", "categorical", "missing"):
        if getattr(settings, setting) is not None and (
            not files.names or setting in ("categorical", "missing")
        ):
            raise InputError(f"data.{setting} is for a table, and {files.origin} is an array.")
    chosen = [
        require_name(name, files.names, "data.features", files.origin)
        for name in as_list(settings.features)
    ]
    left_out = {*aside, *as_list(settings.ignore)}
    matrices = [name for name, shape in files.shapes.items() if len(shape) > 1]
    candidates = [name for name in chosen or matrices if name not in left_out]
    matrix = files.matrix(files.only(candidates, "features, a row each", "data.features"))
    check_shape(matrix, files.origin)
    check_numeric(matrix[:1].dtype, files.origin)
    return matrix


def read_rows(table: Table, aside: Sequence[str], settings: DataSettings, job: Job) -> Source:
    named = {
        setting: [
            require_name(name, table.names, f"data.{setting}", table.origin)
            for name in as_list(getattr(settings, setting))
        ]
        for setting in ("features", "ignore", "categorical")
    }
    left_out = {*aside, *named["ignore"]}
    names = [name for name in named["features"] or table.names if name not in left_out]
    notes = []
    if settings.features is None and names[:1] == table.names[:1] and names[0] in table.unnamed:
        notes.append(
            f"Dropped the first column, which has no name, as a row number. It is {names[0]!r} "
            "to data.id and data.features."
        )
        names = names[1:]
    if not names:
        raise InputError(f"{table.origin} has no column to learn from besides the label and id.")

    def stage(write: Callable[[Any], Any], check: Callable[[], None]) -> tuple[dict, pa.Table]:
        fit = TableFit(names, settings, write)
        parts: dict[str, list[pa.ChunkedArray]] = {name: [] for name in aside}
        with job.watcher.progress("Reading", None) as advance:
            for batch in table.batches([*names, *aside], [*aside, *named["categorical"]]):
                check()
                fit.add(batch)
                for name in aside:
                    parts[name].append(batch.table[name])
                advance(len(batch.table))
        encoding, key, found, has_gaps = fit.finish(table.origin, len(table.paths))
        facts = {"encoding": encoding.state(), "key": key, "rows": fit.rows, "gaps": has_gaps}
        columns = pa.table({name: joined(parts[name]) for name in aside})
        return {**facts, "notes": table.notes + notes + found}, columns

    staged: Any
    most = SPILL_BYTES if job.ranks.size == 1 else SHARED_SPILL_BYTES
    if job.cache is None or table.staged_bytes <= most:
        buffer = io.BytesIO()
        facts, columns = stage(buffer.write, job.stop_if_asked)
        staged = np.frombuffer(buffer.getbuffer(), np.float32).reshape(facts["rows"], -1)
    else:
        stamps = [
            (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
            for path in table.paths
        ]
        reading = replace(settings, path=None, labels=None, truth=None, edges=None, unlabelled=None)
        folder = job.cache / f"table-{content_key(FORMAT_VERSION, stamps, reading, aside)}"
        facts, columns, staged = _spilled(folder, stage, job)
    encoding = Encoding.from_state(facts["encoding"])
    features = Features(
        finished(staged, encoding, facts["gaps"]), encoding, facts["key"], facts["notes"]
    )
    return Source(features, {name: columns[name] for name in aside})


def _spilled(folder: Path, stage: Callable, job: Job) -> tuple[dict, pa.Table, FileMatrix]:
    """Whichever process comes first stages the table, for all ranks and for later jobs.

    The others wait on a file lock, since a collective would time out.
    """
    import filelock

    def check() -> None:
        if job.stop.is_set():
            raise Preempted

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
                        facts, columns = stage(file.write, check)
                    save_bundle(partial / "facts", facts)
                    with pa.ipc.new_file(str(partial / "aside.arrow"), columns.schema) as writer:
                        writer.write_table(columns)
        except (filelock.Timeout, Preempted):
            continue
    job.stop_if_asked()
    facts = load_bundle(whole / "facts")
    columns = pa.ipc.open_file(pa.memory_map(str(whole / "aside.arrow"))).read_all()
    shape = (facts["rows"], len(facts["encoding"]["offsets"]))
    return facts, columns, FileMatrix(whole / "values.f32", 0, np.dtype(np.float32), shape)


def find_aside(settings: DataSettings, names: Sequence[str], origin: object) -> dict[str, str]:
    """The columns named by data.label, data.id and data.truth, by setting.

    A label or id column that the data lacks may still be one of a label file.
    """
    found = {}
    for setting in ("label", "id", "truth"):
        wanted = getattr(settings, setting)
        if name := find_name(wanted, names):
            found[setting] = name
        elif wanted is not None and setting != "truth" and not settings.labels:
            if not names:
                raise InputError(
                    f"data.{setting} names a column, and {origin} is a plain array. Give a file "
                    "of labels with data.labels=FILE."
                )
            require_name(wanted, names, f"data.{setting}", origin)
    return found
