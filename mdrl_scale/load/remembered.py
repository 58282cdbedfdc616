"""Add the answers that a run folder remembers to those of `data.labels`, and remember the new."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config, DataSettings
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.labels.reviews.holdings import Holdings
from mdrl_scale.labels.reviews.kept import Kept, Record, label_paths
from mdrl_scale.labels.reviews.replacing import Source, in_order
from mdrl_scale.labels.reviews.subject import Likeness, Recogniser, Rows
from mdrl_scale.load.labels import open_label_files
from mdrl_scale.load.plain_labels import PlainLabels
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import atomic_file, content_key
from mdrl_scale.text import as_list


def remembering_folder(config: Config) -> Path:
    """Return the folder whose answers a job uses. Beside a model, it writes to a subfolder."""
    folder = Path(config.output)
    is_beside = folder.name == config.task != "label" and (folder.parent / "model").is_dir()
    return folder.parent if is_beside else folder


class Memory:
    """The files of labels of one run: those that it names, and those that its folder keeps.

    A run calls `open`, `recognise` and `read` as it loads its data, and `save` once it has
    succeeded. With no `holdings`, there are only the files that it names.
    """

    def __init__(
        self, settings: DataSettings, holdings: Holdings | None = None, is_on: bool = True
    ) -> None:
        self.notes: list[str] = []
        self.warnings: list[tuple[str, str]] = []
        self._typed = settings
        self._has_folder, self._is_on = bool(holdings), bool(holdings) and is_on
        self._held = holdings or Holdings(Record(Path()), {}, settings)
        self._record = self._held.record
        self._recogniser: Recogniser | None = None
        self._listed: list[Source] = []
        self._used: list[Source] = []
        self._missed: list[Kept] = []  # the copies of files that are named, and gone

    @classmethod
    def of(cls, config: Config, job: Job) -> "Memory":
        """A collective: give all ranks the same view of the output folder."""
        folder = remembering_folder(config)
        holdings = on_first_rank(lambda: Holdings.of(folder, config.data), job.ranks)
        return cls(config.data, holdings, config.review.remember)

    @property
    def has_any(self) -> bool:
        """Whether the folder keeps anything that may turn out to be about today's rows."""
        return bool(self._kept)

    @property
    def names(self) -> list[str]:
        """The files that hold labels or held them, and so are no part of the data."""
        return [*as_list(self._typed.labels), *(one.source for one in self._kept if one.source)]

    @property
    def named_files(self) -> list[LabelFile]:
        return [file for source in self._listed for file in source.files]

    def is_of(self, folder: Path) -> bool:
        return self._has_folder and folder == self._record.folder

    def open(self, settings: DataSettings, inputs: Sequence[str] = ()) -> list[LabelFile]:
        """Open the files of `data.labels`, and return them after any `plain_files`.

        `inputs` are the names of the data's columns.
        """
        self._held = held = replace(self._held, settings=settings, inputs=inputs)
        names = as_list(settings.labels)
        gone = {name: held.surviving_copy(name) for name in names if self._is_on}
        self._missed = [one for one in gone.values() if one]
        names = [name for name in names if not gone.get(name)]
        files = open_label_files(replace(settings, labels=names), inputs)
        if self._has_folder:
            self._listed = [*{one.kept: one for one in map(held.match, files)}.values()]
        else:
            self._listed = [Source(Kept(None, []), file.parts(), True) for file in files]
        return self.plain_files() + self.named_files

    def plain_files(self) -> list[LabelFile]:
        """Open the folder's files of plain labels, unless the command names some of its own."""
        if any(one.kept.is_plain for one in self._listed):
            return []
        sources = (self._applying(one) for one in self._kept if one.is_plain)
        return [file for source in sources if source for file in source.files]

    def recognise(self, rows: Rows) -> None:
        """Take note of today's rows. Until then, they are taken for those of the last run."""
        if self._has_folder:
            self._recogniser = Recogniser(rows, self._typed, self._record.subjects)

    def read(
        self,
        own: Iterable[RawLabels],
        index: RowIndex,
        follower: Follower | None = None,
        class_list: Listed | None = None,
        need_labels: bool = False,
    ) -> list[RawLabels]:
        """A collective: return the data's `own` labels, then those of each file that applies."""
        own, settings = list(own), self._held.settings
        given = {file: file.read(index, follower) for file in self.named_files}
        earlier = self._kept
        if self._recogniser and self._record.subjects:
            plain = [labels for file, labels in given.items() if file.sheet is None]
            reader = PlainLabels(index, settings, class_list, follower)
            self._find_question(self._recogniser, reader, own, plain)
        for source in self.choose():
            with self._held.advising(source.kept):
                given |= {f: f.read(index, follower) for f in source.files if f not in given}
        self._tell(earlier, given)
        if self._recogniser:
            self._recogniser.conclude(self._record.current, self._record.likeness)
        if need_labels and not (own or self._used or class_list or settings.weak):
            way_out = "Name their column in data.label, or their file in data.labels."
            raise InputError(" ".join(["There are no labels.", way_out, *self.notes]))
        return [*own, *(given[file] for source in self._used for file in source.files)]

    def choose(self) -> list[Source]:
        """Open all that applies, and return in their order the sources that nothing replaces."""
        named, known = {one.kept: one for one in self._listed}, []
        for kept in self._record.kept if self._is_on else ():
            if kept in named:
                known.append(named.pop(kept))
            elif source := self._applying(kept):
                source.stands_in = kept in self._missed
                known += filter(None, [source, self._held.edited_original(source)])
        self._used = in_order([*known, *named.values()], self._listed)
        return self._used

    def save(self, folder: Path, data: Dataset, page_file: str, job: Job) -> list[str] | None:
        """On the first rank, remember what the run was given, and what its review is about.

        Call it just before that review is written to `folder`. Its page saves as `page_file`.
        Return the files that the next command should name before that one, or None if the folder
        is not this memory's.
        """
        record, recogniser = self._record, self._recogniser
        if not (job.ranks.first and recogniser and self.is_of(folder)):
            return None
        name = recogniser.add_subject(data.labels.target.classes)
        for source in self._used:
            if source.is_listed and name not in source.kept.subjects:
                source.kept.subjects.append(name)
        worthy = [one for one in self._used if one.kept.is_plain or one.kept.is_live or one.said]
        for source in worthy if self._is_on else ():
            if source.content is not None:
                with atomic_file(record.path_of(source.kept)) as partial:
                    partial.write_bytes(source.content)
            record.kept = [one for one in record.kept if one is not source.kept] + [source.kept]
        moved = record.set_review_aside()
        if moved and not self._is_on and moved.name not in (one.kept.file for one in worthy):
            job.warn(
                f"review.csv held your answers, so it is now {moved.name}.",
                "To use them, name that file in data.labels, or set review.remember=true.",
            )
        record.current, record.likeness = name, recogniser.likeness
        record.pages[page_file.removesuffix(".csv")] = name
        record.write()
        if not self._is_on:
            return label_paths(self._typed)
        # Plain labels stay in the command, so that an edit of their file counts.
        named = [*self._missed, *(one.kept for one in self._listed)]
        return [one.name for one in named if one.is_plain]

    @property
    def _kept(self) -> list[Kept]:
        return [one for one in self._record.kept if self._is_on and not one.is_replaced]

    def _find_question(
        self, known: Recogniser, reader: PlainLabels, own: list[RawLabels], plain: list[RawLabels]
    ) -> None:
        """A collective: settle which earlier work on these rows today's labels go on with."""
        classes = reader.classes(own + plain)
        known.classes = classes if classes[1:] else []
        named = [one.kept for one in self._listed if one.kept.is_plain]
        named = [one for one in self._missed if named and one.is_plain] + named
        earlier = [one for one in reversed(self._kept) if named and one.is_plain]
        earlier = [one for one in dict.fromkeys(named + earlier) if known.best_of(one.subjects)]

        def goes_on(kept: Kept) -> bool:
            if kept in named:
                return True
            if source := self._applying(kept):
                return reader.continue_from(source.files[0], plain)
            # Its rows have moved, so it had to be written anew. Or it was too large to copy.
            return bool(kept.file) or kept.source in (one.source for one in named)

        if same := next(filter(goes_on, earlier), None):
            known.lineage, same.is_replaced = known.lineage_of(same.subjects), same not in named
        elif earlier:
            known.lineage = content_key([one.key for one in named])
            self.notes.append(
                f"The labels of data.labels are unlike {earlier[0].name}, so this is taken for "
                "other work. To keep that file and its answers, name it first in data.labels."
            )
        known.go_on({self._record.current, *(name for one in self._kept for name in one.subjects)})

    def _applying(self, kept: Kept) -> Source | None:
        """Open what the folder keeps, if it is about today's rows and nothing has replaced it."""
        if kept.is_replaced and kept.source:
            return None
        if self._recogniser:
            likeness: int = self._recogniser.best_of(kept.subjects)
        else:
            likeness = self._record.last_likeness(kept)
        if not likeness:
            return None
        is_new = self._held.note_changes(kept)
        kept.is_replaced &= not is_new
        if kept.is_replaced or not (source := self._held.open(kept)):
            return None
        source.is_new = is_new
        return source if likeness == Likeness.SAME or source.files[0].finds_its_rows else None

    def _tell(self, earlier: list[Kept], given: dict[LabelFile, RawLabels]) -> None:
        """Say what was used without being named, and what else was there `earlier`."""
        folder, used = self._record.folder, {one.kept for one in self._used}
        if recalled := [one for one in self._used if not one.is_listed]:
            count = sum(len(given[file].filled) for one in recalled for file in one.files)
            files = self._named(one.kept for one in recalled)
            self.notes.append(
                f"Used {count:,} labels that {folder} remembers, in {files}. To withdraw some, "
                "delete their file. review.remember=false uses none."
            )
        unused = [one for one in earlier if one not in used]
        named = {one.kept.source for one in self._listed if one.kept.is_plain}
        replaced = [one for one in unused if one.is_plain and one.is_replaced]
        if names := [one.name for one in replaced if one.source not in named]:
            self.notes.append(f"The plain labels of data.labels replace {', '.join(names)}.")
        passes = self._held.passes
        others = [one for one in unused if not (one.is_replaced or (one.is_plain and named))]
        if others := [one for one in others if one not in passes or passes[one].entries]:
            self.notes.append(
                f"Did not use {self._named(others)} in {folder}: the rows, or what their labels "
                "mean, are not evidently the same. A file that data.labels names is always used."
            )
        for kept in (one.kept for one in recalled if one.kept.is_plain):
            if self._held.is_edited(kept):
                message = f"{kept.source} has changed, and {folder} used its earlier copy."
                self.warnings.append((message, "To use it as it is now, name it in data.labels."))
        self.warnings += [warning for file in given for warning in file.warnings]

    def _named(self, kept: Iterable[Kept], most: int = 6) -> str:
        names = list(dict.fromkeys(map(self._record.lasting_name, kept)))
        more = f" and {len(names) - most:,} older files" * (len(names) > most)
        return ", ".join(names[-most:]) + more
