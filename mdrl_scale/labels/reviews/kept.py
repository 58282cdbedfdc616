"""Record which files of answers a run folder keeps, and which rows each of them is about.

Answers that are typed into `review.csv` move to a numbered file before the next run replaces it.
In `data.labels`, `review.csv` stands for those files too, so the same command finds them again.
"""

import json
import logging
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import yaml

from mdrl_scale.config.data import DataSettings
from mdrl_scale.config.schema import parse
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.subject import Likeness, Subject
from mdrl_scale.remote.paths import as_path
from mdrl_scale.store import content_key, file_key, write_json
from mdrl_scale.text import as_list

log = logging.getLogger("mdrl_scale")

REVIEW = "review.csv"
REMEMBERED = "remembered"  # the folder of live answers and of copies, in a run folder
RECORD = ".reviews.json"
SAVED = re.compile(r"(answers-[0-9a-f]{6})(?:-(\d+))?(\W.*)?\.csv")  # by the page, and how often
_KEPT = re.compile(r"review-answered-(?:(\d+)-)?[0-9a-f]+\.csv")
_LIVE = re.compile(rf"{REMEMBERED}/live-?([0-9a-f]*)\.jsonl")
_FORMAT = 1
_UNRECORDED = ""  # the name of the subject of a run that recorded none


@dataclass(eq=False)
class Kept:
    """A file of answers or of plain labels, or the live answers that were new to one run."""

    file: str | None  # within the run folder, or None if the `source` was too large to copy
    subjects: list[str]  # of the runs that asked its questions, or that were given it
    key: str = ""  # of its bytes, or of its last live answer, when a run last read it
    source: str = ""  # the whole path of the original, if that lies elsewhere
    name: str = ""  # of the original, as the user wrote it
    author: str = ""
    is_plain: bool = False
    is_replaced: bool = False

    @property
    def is_live(self) -> bool:
        return bool(_LIVE.fullmatch(self.file or ""))


@dataclass
class Record:
    """What a run folder remembers. Subjects are known by name, and files are oldest first."""

    folder: Path
    subjects: dict[str, Subject] = field(default_factory=dict)
    current: str = _UNRECORDED  # the subject of the folder's review
    # How the last run's rows compared with those of each subject
    likeness: dict[str, int] = field(default_factory=lambda: {_UNRECORDED: Likeness.SAME})
    pages: dict[str, str] = field(default_factory=dict)  # by the name that each saves under
    kept: list[Kept] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """Read the folder's record, with the files that have come or gone since it was written."""
        path = folder / RECORD
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else {}
            if stored.get("format", 0) > _FORMAT:
                raise InputError(f"A later release wrote {path}. Upgrade mdrl_scale.")
            record = cls._parsed(folder, stored) if "format" in stored else _older(folder, stored)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{path} is damaged, so it is not known which rows the folder's answers are about. "
                "Delete it, and name the files of answers in data.labels."
            ) from None
        record.kept = [one for one in record.kept if not one.file or record.path_of(one).exists()]
        known = {one.file for one in record.kept}
        record.kept += [one for one in record._found() if one.file not in known]
        return record

    @classmethod
    def _parsed(cls, folder: Path, stored: dict) -> "Record":
        subjects = {name: Subject(**one) for name, one in stored["subjects"].items()}
        kept = [Kept(**one) for one in stored["kept"] if one["file"] != REVIEW]
        return cls(folder, subjects, stored["current"], stored["likeness"], stored["pages"], kept)

    def write(self) -> None:
        stored = asdict(self)
        del stored["folder"]
        write_json(self.folder / RECORD, {"format": _FORMAT, **stored})

    @property
    def journal(self) -> Path:
        """The file for live answers about the rows of the folder's last run."""
        return self.folder / REMEMBERED / f"{'-'.join(filter(None, ['live', self.current]))}.jsonl"

    def path_of(self, kept: Kept) -> Path:
        return self.folder / kept.file if kept.file else as_path(kept.source)

    def last_likeness(self, kept: Kept) -> int:
        """Tell how the rows of the last run compared with those that a file is about."""
        return max((self.likeness.get(name, 0) for name in kept.subjects), default=0)

    def set_review_aside(self) -> Path | None:
        """Make room for a new `review.csv`. Return where the old one went, if it held answers."""
        path = self.folder / REVIEW
        kept = next((one for one in self.kept if one.file == REVIEW), None)
        if not (path.exists() and has_answers(path)):
            path.unlink(missing_ok=True)
            self.kept = [one for one in self.kept if one is not kept]
            return None
        if kept is None:  # it was filled in while the job ran
            self.kept.append(kept := Kept(REVIEW, [self.current]))
        kept.file = self.lasting_name(kept)
        return path.rename(self.folder / kept.file)

    def lasting_name(self, kept: Kept) -> str:
        """Return the name under which the user will find a file, once the run has ended."""
        if kept.file != REVIEW:
            return kept.file or kept.source
        number = max(map(_number, _kept(self.folder)), default=0) + 1
        return f"review-answered-{number}-{file_key(self.folder / REVIEW)[:6]}.csv"

    def _found(self) -> list[Kept]:
        """List the answers that lie in the folder, which are about the rows of their reviews."""
        found = [Kept(file.name, [self.current]) for file in _kept(self.folder)]
        for file in sorted(self.folder.glob("answers-*.csv"), key=_age):
            if saved := SAVED.fullmatch(file.name):
                found.append(Kept(file.name, as_list(self.pages.get(saved[1]))))
        if (self.folder / REVIEW).exists() and has_answers(self.folder / REVIEW):
            found.append(Kept(REVIEW, [self.current]))
        return found

    def journals(self) -> list[Kept]:
        """List the files of live answers, oldest first."""
        files = sorted((self.folder / REMEMBERED).glob("live*.jsonl"), key=_age)
        found = (_LIVE.fullmatch(f"{REMEMBERED}/{file.name}") for file in files)
        return [Kept(one[0], [one[1]]) for one in found if one]


def label_paths(settings: DataSettings) -> list[str]:
    """Return `data.labels`, with the answers that each `review.csv` held earlier put before it."""
    names = as_list(settings.labels)
    listed, paths = {_resolved(name) for name in names}, []
    for name in names:
        path = as_path(name)
        kept = _passes_in(path.parent) if path.name == REVIEW else []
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


def earlier_labels(folder: Path) -> tuple[list[str], list[str]]:
    """Return the copy of the last run's first plain labels, if any, and all files' originals."""
    record = Record.read(folder)
    plain = [one for one in record.kept if one.is_plain and not one.is_replaced]
    copies = [str(record.path_of(one)) for one in plain if record.last_likeness(one)]
    return copies[:1], [one.source for one in record.kept if one.source]


def author_of(path: Path) -> str:
    """Name who answered in a file. The passes of one folder's `review.csv` count as one person."""
    whole = path.resolve()
    return str(whole.with_name(REVIEW) if _KEPT.fullmatch(path.name) else whole)


def keep_answers(folder: Path, settings: DataSettings) -> Path | None:
    """Make room for the review of a job that remembers nothing, such as `task=predict`.

    Return where the answers in the old one went, if `data.labels` will not find them there.
    """
    if not (folder / REVIEW).exists():
        return None
    record = Record.read(folder)
    kept = record.set_review_aside()
    if not (is_named := (folder / REVIEW).resolve() in map(_resolved, as_list(settings.labels))):
        record.current = content_key(record.current)[:8]  # the new review may be of other rows
        record.likeness = {record.current: Likeness.SAME}
    record.write()
    return None if is_named else kept


def has_answers(path: Path) -> bool:
    try:
        table = Table([path], DataSettings(), hints=["label"])
        name = require_name("label", table.names, "data.labels", path)
        answers = table.read([name])[name].to_pylist()
    except InputError as error:
        log.debug("%s cannot be read: %s", path, error)
        return len(path.read_bytes().splitlines()) > 1  # it was edited, so it may hold answers
    return any(answer and answer.strip() for answer in answers)


def last_settings(folder: Path) -> DataSettings | None:
    """Return the `data` settings of a folder's last run, if they can be read."""
    try:
        return parse(DataSettings, yaml.safe_load((folder / "config.yaml").read_bytes())["data"])
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return None


def _older(folder: Path, stored: dict) -> Record:
    """Make the record of a folder that an earlier release wrote, from its last run's results."""
    record = Record(folder, kept=[Kept(name, []) for name in stored.get("retired", ())])
    with suppress(OSError, ValueError, LookupError, TypeError):
        key = json.loads((folder / "passes.json").read_bytes())["data_key"]
        if data := last_settings(folder):
            record.subjects[_UNRECORDED] = Subject(key, data.id, data.label_columns, data.target)
        page = (folder / "review.html").read_text("utf-8")
        record.pages = dict.fromkeys(re.findall(r'"file": "(answers-\w{6})', page), _UNRECORDED)
    return record


def _passes_in(folder: Path) -> list[Path]:
    """List the earlier contents of a folder's `review.csv` that are about its last run's rows."""
    record = Record.read(folder)
    kept = [one for one in record.kept if _KEPT.fullmatch(one.file or "") and not one.is_replaced]
    return [record.path_of(one) for one in kept if record.last_likeness(one)]


def _kept(folder: Path) -> list[Path]:
    """List the kept files, oldest first. Those of earlier releases have no number."""
    files = (file for file in folder.glob("review-answered-*") if _KEPT.fullmatch(file.name))
    return sorted(files, key=lambda file: (_number(file), _age(file)))


def _age(file: Path) -> tuple[int, str]:
    return file.stat().st_mtime_ns, file.name


def _number(file: Path) -> int:
    found = _KEPT.fullmatch(file.name)
    return int(found[1] or 0) if found else 0


def _resolved(name: str) -> Path:
    return as_path(name).resolve()
