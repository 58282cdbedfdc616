"""Start a new output folder with what the run that it repeats remembers.

A run's `config.yaml` does not list its answers, so its settings alone would repeat it without them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import by_address
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.kept import RECORD, REMEMBERED, REVIEW, has_answers
from mdrl_scale.load.arrivals import ARRIVALS
from mdrl_scale.load.remembered import remembering_folder
from mdrl_scale.remote.paths import as_path
from mdrl_scale.runtime.job import log
from mdrl_scale.store import atomic_file

_REMEMBERING = ("label", "suggest", "evaluate")  # tasks
_ANSWERS = ("review-answered-*", "answers-*.csv", f"{REMEMBERED}/[!.]*")


@contextmanager
def inheriting(config: Config, origin: str | None) -> Iterator[None]:
    """Wrap a job, and first copy the answers of the run folder `origin`, unless it has its own."""
    folder, copies = Path(config.output), []
    is_heir = config.task in _REMEMBERING and remembering_folder(config) == folder
    if origin and is_heir and config.review.remember:
        copies = _inherit(as_path(origin), folder)
    try:
        yield
    except InputError:  # a refused job leaves nothing
        for copy in copies:
            copy.unlink(missing_ok=True)
        if copies:
            with suppress(OSError):
                (folder / REMEMBERED).rmdir()
        raise


def _inherit(origin: Path, folder: Path) -> list[Path]:
    """Copy the files by which `origin` remembers, and return the copies."""
    is_itself = str(origin.resolve()) == by_address(str(folder.resolve()))
    if is_itself or not (origin / RECORD).is_file() or not (files := _answers(origin)):
        return []
    if (own := _answers(folder)) or (folder / RECORD).exists():
        if _keys(files) - _keys(own):
            log.warning(
                "%s remembers labels that %s does not. To use them, name a new output folder.",
                origin,
                folder,
            )
        return []
    log.info("%s starts with a copy of the labels that %s remembers.", folder, origin)
    files += [file for name in (ARRIVALS, RECORD) if (file := origin / name).is_file()]
    copies = [folder / file.relative_to(origin) for file in files]
    for file, copy in zip(files, copies, strict=True):
        with atomic_file(copy) as partial:
            partial.write_bytes(file.read_bytes())
        os.utime(copy, ns=(file.stat().st_mtime_ns,) * 2)  # which orders the answers
    return copies


def _answers(folder: Path) -> list[Path]:
    files = [file for pattern in _ANSWERS for file in folder.glob(pattern)]
    return files + [file for file in [folder / REVIEW] if file.is_file() and has_answers(file)]


def _keys(files: list[Path]) -> set[int]:
    return {hash(file.read_bytes()) for file in files}
