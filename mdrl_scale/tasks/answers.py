"""`task=answers`: all the answers that a run folder remembers, as one file."""

import shutil
from dataclasses import replace
from pathlib import Path

from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config, DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reviews.holdings import Holdings
from mdrl_scale.labels.reviews.kept import RECORD, REVIEW, last_settings
from mdrl_scale.labels.reviews.sheets import Sheet, as_table
from mdrl_scale.load.arrivals import ARRIVALS
from mdrl_scale.load.remembered import Memory
from mdrl_scale.output.tables import write_csv
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.review.table import needs_mark
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import atomic_file

EXPORT = "answers.csv"


def run(config: Config, job: Job) -> Outcome:
    folder, path = Path(str(config.model)).expanduser(), Path(config.output, EXPORT)
    if folder.name == "model" and not (folder / RECORD).exists():
        folder = folder.parent
    count = on_first_rank(lambda: _export(folder, path), job.ranks)
    text = [f"Wrote {count:,} answers to {path}. Another run reads them with data.labels={path}."]
    return Outcome({"answers": count, "files": [EXPORT], "text": text})


def _export(folder: Path, path: Path) -> int:
    """Write the answers about the rows of the folder's last run, and return their number."""
    if not any((folder / name).exists() for name in (RECORD, REVIEW)):
        raise InputError(
            f"{folder} is no output folder of task=label or task=suggest, so it has no answers. "
            "Name such a folder in `model`."
        )
    settings = last_settings(folder) or DataSettings()
    sources = Memory(settings, Holdings.of(folder, settings)).choose()
    sheets = _signed([file for one in sources for file in one.files])
    if not (count := sum(bool(label) for one in sheets for _, label in one.lines)):
        raise InputError(f"{folder} remembers no answers yet. Answer its review.html first.")
    write_csv(path, as_table(sheets), ids=["id"], marked=needs_mark(settings.encoding))
    if (folder / ARRIVALS).exists():  # by which another run tells the audit's rows from added ones
        with atomic_file(path.with_name(ARRIVALS)) as partial:
            shutil.copyfile(folder / ARRIVALS, partial)
    return count


def _signed(files: list[LabelFile]) -> list[Sheet]:
    """Return the files' sheets, with one short name for each author and no two alike."""
    names: dict[str, str] = {}
    sheets = {file: file.sheet for file in files if file.sheet}
    for file, sheet in sheets.items():
        is_taken = sheet.who in names.values()
        names.setdefault(file.author, f"{sheet.who} ({len(names) + 1})" if is_taken else sheet.who)
    return [replace(sheet, who=names[file.author]) for file, sheet in sheets.items()]
