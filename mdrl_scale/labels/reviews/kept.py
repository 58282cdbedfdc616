"""Keep the answers that are typed into a run's own `review.csv`, which the next run replaces.

They move to a numbered file beside it. In `data.labels`, `review.csv` stands for those files too,
so the same command finds the same answers.
"""

import json
import logging
import re
from pathlib import Path

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.store import content_key, file_key, write_json
from mdrl_scale.text import as_list

log = logging.getLogger("mdrl_scale")

REVIEW = "review.csv"
_RECORD = ".reviews.json"
_KEPT = re.compile(r"review-answered-(?:(\d+)-)?[0-9a-f]+\.csv")


def label_paths(settings: DataSettings) -> list[str]:
    """Return `data.labels`, with the answers that each `review.csv` held earlier put before it."""
    names = as_list(settings.labels)
    listed, paths = {_resolved(name) for name in names}, []
    for name in names:
        path = Path(name).expanduser()
        kept = _kept_for(path.parent, settings) if path.name == REVIEW else []
        if not kept:
            paths.append(name)
            continue
        # A new review with no answer is the last run's result, and must not sway its repeat.
        files = [*kept, path] if path.exists() and has_answers(path) else kept
        last_copies = {file_key(file): file for file in files}.values()
        paths += [
            str(file)
            for file in files
            if file in last_copies and (file == path or file.resolve() not in listed)
        ]
    return paths


def author_of(path: Path) -> str:
    """Name who answered in a file. The passes of one folder's `review.csv` count as one person."""
    whole = path.resolve()
    return str(whole.with_name(REVIEW) if _KEPT.fullmatch(path.name) else whole)


def names_review(settings: DataSettings, folder: Path) -> bool:
    """Tell whether `data.labels` has the `review.csv` of that folder."""
    return (folder / REVIEW).resolve() in map(_resolved, as_list(settings.labels))


def keep_answers(folder: Path, settings: DataSettings) -> Path | None:
    """Make room for a new `review.csv`. Return where the old one went, if it held answers."""
    path, kept = folder / REVIEW, None
    if path.exists() and has_answers(path):
        number = max(map(_number, _kept(folder)), default=0) + 1
        kept = path.rename(folder / f"review-answered-{number}-{file_key(path)[:6]}.csv")
    # If the folder now serves other data or labels, its answers so far must not follow.
    (was, retired), now = _record(folder), _subject(settings)
    if was not in (None, now) and not names_review(settings, folder):
        retired = {file.name: was for file in _kept(folder)} | retired
    retired = {name: subject for name, subject in retired.items() if subject != now}
    write_json(folder / _RECORD, {"subject": now, "retired": retired})
    return kept


def has_answers(path: Path) -> bool:
    try:
        table = Table([path], DataSettings(), hints=["label"])
        name = require_name("label", table.names, "data.labels", path)
        answers = table.read([name])[name].to_pylist()
    except InputError as error:
        log.debug("%s cannot be read: %s", path, error)
        return len(path.read_bytes().splitlines()) > 1  # it was edited, so it may hold answers
    return any(answer and answer.strip() for answer in answers)


def _kept_for(folder: Path, settings: DataSettings) -> list[Path]:
    retired, subject = _record(folder)[1], _subject(settings)
    return [file for file in _kept(folder) if retired.get(file.name, subject) == subject]


def _kept(folder: Path) -> list[Path]:
    """List the kept files, oldest first. Those of earlier releases have no number."""
    files = (file for file in folder.glob("review-answered-*") if _KEPT.fullmatch(file.name))
    return sorted(files, key=lambda file: (_number(file), file.stat().st_mtime_ns, file.name))


def _number(file: Path) -> int:
    found = _KEPT.fullmatch(file.name)
    return int(found[1] or 0) if found else 0


def _subject(settings: DataSettings) -> str:
    """Return a key of what a run labels: its data, its columns of labels and its target."""
    rows = settings.path or settings.edges
    return content_key(rows and str(_resolved(rows)), settings.label_columns, settings.target)


def _record(folder: Path) -> tuple[str | None, dict[str, str]]:
    """Return the `_subject` of the folder's review, and of each kept file where that differs."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        return record["subject"], dict(record["retired"])
    except (OSError, ValueError, LookupError, TypeError):
        return None, {}


def _resolved(name: str) -> Path:
    return Path(name).expanduser().resolve()
