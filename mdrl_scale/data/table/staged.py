"""Parse a large table once into the stage folder, where all ranks and later jobs share it."""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import filelock
import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.featuriser import Features
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.table.fit import table_features
from mdrl_scale.data.table.parsing import Ahead, TableParser, TableRoles
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import (
    FORMAT_VERSION,
    Bundle,
    atomic_folder,
    content_key,
    load_bundle,
    load_if_whole,
    save_bundle,
)
from mdrl_scale.store.atomic import PARTIAL_PREFIX
from mdrl_scale.store.keys import sampled_key, span_key

log = logging.getLogger("mdrl_scale")

_VALUES, _RESERVED = "values.f32", "aside.arrow"
_PIECE_BYTES = 1 << 25  # each has a checksum, so that the ranks can share the checking


def staged_table(
    table: Table, roles: TableRoles, advance: Callable[[int], None], job: Job
) -> tuple[Features, pa.Table]:
    """A collective: return the features and the reserved columns, which only one job parses."""

    def tick(rows: int) -> None:
        if job.stop.is_set():
            raise Preempted
        advance(rows)

    assert job.cache is not None
    # Labels are read after this stage, so their settings are no part of its key.
    unused: Bundle = dict.fromkeys(["path", "labels", "truth", "edges", "unlabelled", "separator"])
    unused |= dict.fromkeys(["classes", "weak", "keep"])
    reading = replace(roles, settings=replace(roles.settings, **unused, target="multiclass"))
    files = job.ranks.agreed(sampled_key(table.paths) if job.ranks.first else None)
    key = content_key(FORMAT_VERSION, files, reading, table.variant)
    folder = job.cache / f"table-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    whole, lock = folder / "staged", filelock.FileLock(folder / "lock")
    _remove_if_damaged(whole, lock, job)
    while job.ranks.any(not whole.exists()):
        job.stop_if_asked()
        with ExitStack() as stack:
            if job.ranks.any(job.ranks.first and _taken(lock, stack) and not whole.exists()):
                _write(whole, table, roles, tick, job.ranks)
    job.stop_if_asked()
    columns = pa.ipc.open_file(pa.memory_map(str(whole / _RESERVED))).read_all()
    return table_features(load_bundle(whole / "facts"), whole / _VALUES), columns


def _taken(lock: filelock.BaseFileLock, stack: ExitStack) -> bool:
    try:
        stack.enter_context(lock.acquire(timeout=0.5))
    except filelock.Timeout:
        return False
    return True


def _write(
    whole: Path, table: Table, roles: TableRoles, tick: Callable[[int], None], ranks: Ranks
) -> None:
    """A collective: each rank parses a run of shards, and the first joins them to its own."""
    runs, scratch = table.dealt(ranks.size), whole.with_name(f"{PARTIAL_PREFIX}parsing")
    with ExitStack() as stack:
        if ranks.first:
            for leftover in whole.parent.iterdir():  # of a killed job, and as large as the table
                shutil.rmtree(leftover, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            values = stack.enter_context((scratch / _VALUES).open("wb"))
        ranks.barrier()
        parser = TableParser(roles, values.write if ranks.first else lambda data: None, tick)

        def parse_own() -> Ahead | None:
            if ranks.first:
                parser.parse(runs[0])
            elif ranks.rank < len(runs):
                return parser.parse_ahead(runs[ranks.rank], scratch / f"rank-{ranks.rank}")
            return None

        def join() -> None:
            if ranks.first:
                for shards, done in zip(runs[1:], ahead[1:], strict=False):
                    parser.parse(shards, done)
                values.close()
                _store(whole, scratch / _VALUES, *parser.finish(table))

        ahead = gather_or_raise(parse_own, ranks)
        gather_or_raise(join, ranks)


def _store(whole: Path, values: Path, facts: Bundle, columns: pa.Table) -> None:
    with atomic_folder(whole) as partial:
        values.rename(partial / _VALUES)
        with pa.ipc.new_file(str(partial / _RESERVED), columns.schema) as writer:
            writer.write_table(columns)
        pieces = [
            (name, start, span_key(partial / name, start, _PIECE_BYTES))
            for name in (_VALUES, _RESERVED)
            for start in range(0, (partial / name).stat().st_size + 1, _PIECE_BYTES)
        ]
        save_bundle(partial / "facts", {**facts, "checksums": pieces})


def _remove_if_damaged(whole: Path, lock: filelock.BaseFileLock, job: Job) -> None:
    """A collective: delete the stored table if it fails its checksums."""
    ranks = job.ranks
    stamp = whole.stat().st_mtime_ns if whole.exists() else None
    if ranks.any(stamp is None):
        return
    facts = load_if_whole(whole / "facts")
    damaged = facts is None or not all(
        job.stop.is_set()
        or ((whole / name).exists() and span_key(whole / name, start, _PIECE_BYTES) == checksum)
        for name, start, checksum in facts["checksums"][ranks.rank :: ranks.size]
    )
    if not ranks.any(damaged):
        return
    if ranks.first:
        log.warning("%s is damaged, so the table is read again.", whole)
        with lock:
            if whole.exists() and whole.stat().st_mtime_ns == stamp:  # or another job has mended it
                shutil.rmtree(whole)
    ranks.barrier()
