"""Open what a run folder keeps, and match the files of `data.labels` with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdrl_scale.config.addresses import is_web
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reviews.journal import Entry, read_entries, standing
from mdrl_scale.labels.reviews.kept import REMEMBERED, Kept, Record
from mdrl_scale.labels.reviews.replacing import Source
from mdrl_scale.labels.reviews.sheets import of_entries
from mdrl_scale.remote.paths import as_path
from mdrl_scale.store import content_key, file_key
from mdrl_scale.store.keys import sampled_key
from mdrl_scale.text import as_list

_MOST_COPIED = 1 << 26  # bytes. A larger file of labels is used where it lies


@dataclass(frozen=True)
class Pass:
    """The live answers that were new to one run, less those that were undone or replaced since."""

    entries: list[Entry]
    last: str  # the key of the journal's last entry at that time


@dataclass(frozen=True)
class Holdings:
    """One view of a run folder, which stays as it is while a server takes more answers."""

    record: Record
    passes: dict[Kept, Pass]
    settings: DataSettings
    inputs: Sequence[str] = ()  # the names of the data's columns

    @classmethod
    def of(cls, folder: Path, settings: DataSettings) -> "Holdings":
        record, passes = Record.read(folder), {}
        for journal in record.journals():
            entries = read_entries(record.path_of(journal))
            ends = {one.key: one for one in record.kept if one.file == journal.file}
            stand, since = set(standing(entries)), []
            for entry in entries:
                since += [entry] * (entry in stand)
                if entry.key in ends or entry is entries[-1]:
                    passes[ends.get(entry.key, journal)], since = Pass(since, entry.key), []
            record.kept += [journal] * (journal in passes)
        record.kept = [one for one in record.kept if one in passes or not one.is_live]
        return cls(record, passes, settings)

    def match(self, file: LabelFile) -> Source:
        """Return a file of `data.labels` as what the folder knows it for, or else as a new one."""
        source = None
        for kept in self.record.kept:
            if kept.file and self.record.path_of(kept).resolve() == file.paths[0].resolve():
                source = Source(kept, file.parts(), is_new=self.note_changes(kept))
        if source is None:
            source = _newcomer(file)
            for kept in self.record.kept:
                if (kept.source, kept.key) == (source.kept.source, source.kept.key):
                    source = Source(kept, source.files, is_new=kept.is_replaced)
        source.is_listed, source.kept.is_replaced, source.kept.name = True, False, file.name
        return source

    def note_changes(self, kept: Kept) -> bool:
        """Tell whether answers that were given in the folder are new or edited since a run."""
        if kept.source:
            return False
        before = kept.key
        kept.key = self.passes[kept].last if kept.is_live else file_key(self.record.path_of(kept))
        return before != kept.key

    def open(self, kept: Kept) -> Source | None:
        """Open what the folder keeps, unless nothing is left of it."""
        path = self.record.path_of(kept)
        if kept.is_live:
            sheets = of_entries(self.passes[kept].entries)
            files = [LabelFile.of_sheet(one, self.settings, path, "live") for one in sheets]
            return Source(kept, files) if files else None
        if not kept.file and self.original_key(kept) != kept.key:
            return None
        with self.advising(kept):
            paths = [path] if kept.file else find_files(kept.source, "data.labels")
            file = LabelFile(paths, "data.labels", self.settings, self.inputs)
            if kept.source:
                file.name, file.author = kept.name, kept.author
            file.is_forgiving = True
            return Source(kept, file.parts())

    def edited_original(self, copy: Source) -> Source | None:
        """Return the original of a copy of answers, if the user has edited it since."""
        kept = copy.kept
        if kept.is_plain or not self.is_edited(kept):
            return None
        with suppress(InputError):  # the path may hold anything by now
            file = LabelFile([as_path(kept.source)], "data.labels", self.settings, self.inputs)
            file.is_forgiving, source = True, _newcomer(file)
            source.kept.subjects, source.kept.name = [*kept.subjects], kept.name
            return source if source.is_edit_of(copy) else None
        return None

    def is_edited(self, kept: Kept) -> bool:
        """Tell whether the original of a copy is still there, and differs from it.

        A web address is not asked, since its credentials are not kept.
        """
        if kept.file and kept.source and not is_web(kept.source):
            with suppress(MDRLError):  # the copy will do if a store cannot be reached
                return as_path(kept.source).is_file() and self.original_key(kept) != kept.key
        return False

    def original_key(self, kept: Kept) -> str | None:
        """Return the key that a file's original has now, or None if that is gone."""
        try:
            return _key_and_content(find_files(kept.source, "data.labels"))[0]
        except InputError:
            return None

    def surviving_copy(self, name: str) -> Kept | None:
        """Return the folder's last copy of a file of `data.labels`, if that file is gone."""
        kept = [one for one in self.record.kept if one.file and not one.is_replaced]
        copies = [one for one in kept if one.source == _whole(name)]
        return copies[-1] if copies and not self.original_key(copies[-1]) else None

    @contextmanager
    def advising(self, kept: Kept) -> Iterator[None]:
        """Add to a refusal that its file was not named by the command, and how to do without."""
        try:
            yield
        except InputError as error:
            raise InputError(
                f"{error} The output folder remembers {self.record.path_of(kept)}. Mend or delete "
                "that file, or set review.remember=false."
            ) from None


def _newcomer(file: LabelFile) -> Source:
    parts, (key, content) = file.parts(), _key_and_content(file.paths)
    copy = None if content is None else f"{REMEMBERED}/{key[:8]}-{file.paths[0].name[-50:]}"
    kept = Kept(copy, [], key, _whole(file.name), file.name, file.author, parts[0].sheet is None)
    return Source(kept, parts, is_new=True, content=content)


def _key_and_content(paths: Sequence[Path]) -> tuple[str, bytes | None]:
    """Return a key of the shards, and their bytes if they are one file that is worth a copy."""
    if paths[1:] or paths[0].stat().st_size > _MOST_COPIED:
        return sampled_key(paths), None
    content = paths[0].read_bytes()
    return content_key(np.frombuffer(content, np.uint8)), content


def _whole(name: str) -> str:
    return as_list(DataSettings(labels=name).absolute().labels)[0]
