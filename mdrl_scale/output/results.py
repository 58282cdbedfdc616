"""Write the ranks' predictions and scores, as whole files or as folders of parts.

Each rank writes its own rows into one hidden folder, and the results then take their places by
renaming. So a failure leaves the earlier results as they were.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.output.tables import parquet_writer, write_rows
from mdrl_scale.store.atomic import PARTIAL_PREFIX

PREDICTIONS, SCORES, TEXT = "predictions.parquet", "scores.parquet", "predictions.csv"
EXPORTED = ("embedding.npy", "graph.npz", "graph_edge_index.npy", "graph_edge_weight.npy")

Results = Iterable[tuple[pa.Table, pa.Table]]  # predictions and scores, of the same rows


def write_results(
    folder: Path, results: Results, ranks: Ranks, *, also_csv: bool, parts: bool = False
) -> list[str]:
    """A collective: write each rank's run of the rows, and return the names of the files.

    Iterating over `results` must not call a collective.
    """
    names = [PREDICTIONS, *[TEXT] * also_csv, SCORES]
    staging = folder / ranks.agreed(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-results")
    staging.mkdir(parents=True, exist_ok=True)
    # Rows that are to be joined into one file wait as Arrow, which needs no decoding.
    spooled = ranks.size > 1 and not parts
    try:
        counts = gather_or_raise(lambda: _write_own(staging, results, ranks, names, spooled), ranks)
        writers = [rank for rank, count in enumerate(counts) if count]
        if not writers:
            raise ValueError(f"There are no rows to write to {folder}.")
        for name in names[ranks.rank :: ranks.size]:
            pieces = [_piece(staging, name, rank) for rank in writers]
            if name == TEXT:
                _join_text(pieces, staging / name)
            elif parts:
                _number_parts(pieces, staging / name)
            elif spooled:
                _join_tables(pieces, staging / name)
            else:
                pieces[0].rename(staging / name)
        ranks.barrier()
        if ranks.first:
            for name in names:
                _replace(folder / name, staging / name)
    finally:
        if ranks.first:
            shutil.rmtree(staging, ignore_errors=True)
    return names


def parquet_files(path: Path) -> list[Path]:
    """Return the files of a result, be it one file or a folder of parts, in the order of rows."""
    return sorted(path.glob("part-*.parquet")) if path.is_dir() else [path]


def _piece(staging: Path, name: str, rank: int) -> Path:
    return staging / f"{rank}-{name}"


def _write_own(
    staging: Path, results: Results, ranks: Ranks, names: Sequence[str], spooled: bool
) -> int:
    """Write this rank's pieces, and return its count of rows.

    Ranks work at their own pace, so one that fails tells the others through a file.
    """
    failed, rows = staging / "failed", 0
    paths = {name: _piece(staging, name, ranks.rank) for name in names}
    writer = _arrow_writer if spooled else parquet_writer
    try:
        with ExitStack() as stack:
            text = stack.enter_context(paths[TEXT].open("wb")) if TEXT in paths else None
            for predictions, scores in results:
                if not rows:
                    write_predictions, write_scores = (
                        stack.enter_context(writer(paths[name], table.schema))
                        for name, table in ((PREDICTIONS, predictions), (SCORES, scores))
                    )
                write_predictions(predictions)
                write_scores(scores)
                if text is not None:
                    write_rows(text, predictions, header=not rows)
                rows += len(predictions)
                if failed.exists():
                    break
    except BaseException:
        with suppress(OSError):
            failed.touch()
        raise
    return rows


@contextmanager
def _arrow_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    with pa.ipc.new_stream(str(path), schema) as writer:
        yield writer.write_table


def _join_tables(pieces: Sequence[Path], path: Path) -> None:
    with pa.OSFile(str(pieces[0])) as file:
        schema = pa.ipc.open_stream(file).schema
    with parquet_writer(path, schema) as write:
        for piece in pieces:
            with pa.OSFile(str(piece)) as file:
                for batch in pa.ipc.open_stream(file):
                    write(pa.table(batch))


def _join_text(pieces: Sequence[Path], path: Path) -> None:
    pieces[0].rename(path)
    with path.open("ab") as whole:
        for piece in pieces[1:]:
            with piece.open("rb") as file:
                file.readline()  # its header
                shutil.copyfileobj(file, whole)
        whole.flush()
        os.fsync(whole.fileno())


def _number_parts(pieces: Sequence[Path], folder: Path) -> None:
    folder.mkdir()
    for number, piece in enumerate(pieces):
        piece.rename(folder / f"part-{number:05}.parquet")


def _replace(path: Path, new: Path) -> None:
    """Move `new` to `path`. Unless both are files, the old one has to be moved away first."""
    if path.is_dir() or (new.is_dir() and os.path.lexists(path)):
        path.rename(new.with_name(f"outdated-{path.name}"))
    new.replace(path)
